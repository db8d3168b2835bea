#include <smelt/io/output_file.hpp>

#include "commands.hpp"
#include "model.hpp"
#include "output.hpp"

namespace smelt::command {

void profile_model(const ModelOptions& model, Device device, const ReportOptions& report,
                   const std::optional<std::string>& trace_path) {
  // A path that cannot be written is reported before anything is compiled.
  std::optional<io::OutputFile> trace;
  if (trace_path) trace.emplace(*trace_path);
  const BoundModel bound(model, device);
  const Profile result = profile({.runs = report.repeat}, bound.outputs());
  if (trace) {
    trace->write(to_chrome_trace(result));
    trace->commit();
  }
  say("{}", report.json ? to_json(result) : to_string(result));
}

}  // namespace smelt::command

#include <smelt/core/clock.hpp>
#include <smelt/io/npy.hpp>

#include "commands.hpp"
#include "conversion.hpp"
#include "model.hpp"
#include "numbered_files.hpp"
#include "output.hpp"
#include "runner.hpp"

namespace smelt::command {
namespace {

/// The seconds of each, until the device has finished it.
std::vector<double> time_warm_runs(const Runner& runner, Device device, int repeat) {
  constexpr int usual_runs = 10;
  const double deadline = core::now() + 1;
  std::vector<double> seconds;
  do {
    const double start = core::now();
    runner.run();
    synchronize(device);
    seconds.push_back(core::now() - start);
  } while (repeat > 0 ? std::ssize(seconds) < repeat : seconds.size() < usual_runs && core::now() < deadline);
  return seconds;
}

void save_results(const std::vector<AnyTensor>& results, NumberedFiles& files) {
  for (const AnyTensor& result : results) {
    const AnyTensor saved = result.dtype() == DType::bf16 ? converted(result, DType::f32) : result;
    io::OutputFile& file = files.add();
    io::write_npy_header(file, saved.dtype(), saved.shape());
    io::write_array(file, core::Access::array(saved));
  }
  files.commit();
}

}  // namespace

void run_model(const ModelOptions& model, const std::string& folder, Device device, const ReportOptions& report) {
  NumberedFiles files(folder, "npy");
  const BoundModel bound(model, device);

  const double start = core::now();
  const Runner runner(bound.outputs());
  synchronize(device);
  const double first_ms = 1e3 * (core::now() - start);
  // A model that draws random numbers gives the same files however often it is timed.
  const std::vector<AnyTensor> results = runner.results();

  const std::int64_t launched = stats().kernels_launched;
  const std::vector<double> seconds = time_warm_runs(runner, device, report.repeat);
  const std::int64_t kernels = (stats().kernels_launched - launched) / std::ssize(seconds);
  const double median_ms = 1e3 * median(seconds);
  save_results(results, files);

  if (report.json) {
    return say(R"({{"kernels": {}, "compiled": {}, "first_ms": {:.6f}, "median_ms": {:.6f}}})", kernels,
               stats().kernels_compiled, first_ms, median_ms);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    say("{}: '{}' {} {}", files.path_of(i), bound.model().outputs()[i].name, results[i].dtype(), results[i].shape());
  }
  say("{} a run on {}; {} compiled", count_of(kernels, "kernel"), device, stats().kernels_compiled);
  say("first run {:.1f} ms; median of {} {:.3f} ms", first_ms, count_of(seconds.size(), "warm run"), median_ms);
}

}  // namespace smelt::command

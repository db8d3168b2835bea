#include <algorithm>
#include <smelt/backend/backend.hpp>

#include "bench/cases.hpp"
#include "bench/json_file.hpp"
#include "bench/measurement.hpp"
#include "commands.hpp"
#include "output.hpp"

namespace smelt::command {
namespace {

/// In 10^9 a second. A clock may see no time pass.
double rate(double amount, double seconds) { return 1e-9 * amount / std::max(seconds, 1e-9); }

Json as_json(const Case& one, const Measurement& measured) {
  Json row;
  row["name"] = one.name;
  row["median_ms"] = 1e3 * measured.seconds;
  row["gb_per_s"] = rate(measured.bytes, measured.seconds);
  row["copy_gb_per_s"] = rate(measured.bytes, measured.copy_seconds);
  if (one.flops) row["gflop_per_s"] = rate(*one.flops, measured.seconds);
  row["kernels"] = measured.kernels;
  row["checked"] = measured.checked;
  return row;
}

class Table {
 public:
  explicit Table(const std::vector<Case>& cases) {
    for (const Case& one : cases) width_ = std::max(width_, one.name.size());
  }

  void print_heading() const {
    say("{:<{}}  {:>10} {:>8} {:>10} {:>8} {:>8} {:>8}", "case", width_, "median ms", "GB/s", "copy GB/s", "GFLOP/s",
        "kernels", "checked");
  }

  void print_row(const Case& one, const Measurement& measured) const {
    say("{:<{}}  {:10.4f} {:8.2f} {:10.2f} {:>8} {:8} {:8}", one.name, width_, 1e3 * measured.seconds,
        rate(measured.bytes, measured.seconds), rate(measured.bytes, measured.copy_seconds),
        one.flops ? core::format("{:.1f}", rate(*one.flops, measured.seconds)) : "-", measured.kernels,
        measured.checked);
    std::fflush(stdout);
  }

 private:
  std::size_t width_ = 4;
};

/// The cases that have one of the `wanted` labels, or all if none is wanted.
void keep_only(std::vector<Case>& cases, const std::vector<std::string>& wanted, const std::string& what,
               core::FunctionRef<std::vector<std::string>(const Case&)> labels_of) {
  if (wanted.empty()) return;
  std::vector<std::string> known;
  std::erase_if(cases, [&](const Case& one) {
    bool is_wanted = false;
    for (const std::string& label : labels_of(one)) {
      if (std::ranges::find(known, label) == known.end()) known.push_back(label);
      is_wanted = is_wanted || std::ranges::find(wanted, label) != wanted.end();
    }
    return !is_wanted;
  });
  for (const std::string& label : wanted) {
    if (std::ranges::find(known, label) != known.end()) continue;
    core::fail("{} '{}'; there {}", what, label, known.empty() ? "is none" : "are " + joined(known));
  }
}

}  // namespace

void run_cases(const BenchOptions& options, Device device, const ReportOptions& report) {
  std::vector<Case> cases = read_cases(options.path);
  keep_only(cases, options.presets, core::format("'{}' has no preset", options.path),
            [](const Case& one) { return one.presets; });
  keep_only(cases, options.names, core::format("'{}' has no case", options.path),
            [](const Case& one) { return std::vector{one.name}; });
  note("{} on {}, {}", count_of(cases.size(), "case"), device, backend::backend_of(device).description().model);

  const Table table(cases);
  if (!report.json) table.print_heading();
  Json rows = Json::array();
  std::size_t failures = 0;
  for (const Case& one : cases) {
    try {
      const Measurement measured = measure(one, device, report.repeat);
      if (measured.checked == 0) note("{}: not checked: it is empty, random, or too much to interpret", one.place);
      if (!report.json) table.print_row(one, measured);
      rows.push_back(as_json(one, measured));
    } catch (const Error& error) {
      ++failures;
      note("{}: {}", one.place, error.what());
      rows.push_back({{"name", one.name}, {"error", error.what()}});
    }
  }
  if (report.json) say("{}", rows.dump(1, ' ', false, Json::error_handler_t::replace));
  if (failures > 0) core::fail("{} of {} failed", failures, count_of(cases.size(), "case"));
}

}  // namespace smelt::command

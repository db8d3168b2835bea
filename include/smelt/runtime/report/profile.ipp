#pragma once

#include "smelt/runtime/report/profile.hpp"
#include "smelt/runtime/report/text.hpp"

namespace smelt {
namespace runtime {

inline std::string describe_peak(const PeakRates& peak) {
  if (peak.flops_per_s <= 0 || peak.bytes_per_s <= 0) return "unknown: " + peak.method;
  std::string text = with_prefix(peak.flops_per_s, "FLOP/s in f32, ");
  if (peak.tensor_core_flops_per_s > 0) text += with_prefix(peak.tensor_core_flops_per_s, "FLOP/s on tensor cores, ");
  return text + with_prefix(peak.bytes_per_s, "B/s; ") + peak.method;
}

/// The limit that it comes nearer to.
inline std::string describe_share(const KernelProfile& kernel) {
  const double share = std::max(kernel.compute_share, kernel.memory_share);
  if (share <= 0) return "-";
  return core::format("{:.0f}% {:7}", 100 * share, kernel.compute_share > kernel.memory_share ? "compute" : "memory");
}

}  // namespace runtime

SMELT_INLINE std::string to_string(const Profile& profile) {
  using namespace runtime;
  constexpr std::size_t most_labels = 4;
  double total = 0;
  for (const KernelProfile& kernel : profile.kernels) total += kernel.ms;
  const std::size_t count = profile.timeline.size();
  std::string text = core::format(
      "{} kernel{} on {} ({}): {:.4f} ms in all, and {:.4f} ms for a whole run\npeak: {}\n\n", count,
      count == 1 ? "" : "s", profile.device, profile.device_model, total, profile.run_ms, describe_peak(profile.peak));
  text += "        ms    time   calls       FLOPs    bytes        of peak  kernel";
  for (const KernelProfile& kernel : profile.kernels) {
    text += core::format("\n{:10.4f} {:6.1f}% {:7} {:>11} {:>8} {:>14}  {}", kernel.ms,
                         total > 0 ? 100 * kernel.ms / total : 0.0, kernel.calls, with_prefix(kernel.flops, "FLOP"),
                         with_prefix(kernel.bytes, "B"), describe_share(kernel), escaped(kernel.name));
    if (!kernel.labels.empty()) text += "  from " + escaped(listed(kernel.labels, ", ", most_labels));
  }
  return text;
}

SMELT_INLINE std::string to_json(const Profile& profile) {
  using namespace runtime;
  std::string text = "[";
  for (const KernelProfile& kernel : profile.kernels) {
    text += core::format(R"({}{{"name": {}, "ms": {:.6f}, "flops": {:.0f}, "bytes": {:.0f}, "calls": {}, )",
                         text.size() > 1 ? ",\n " : "", json_string(kernel.name), kernel.ms, kernel.flops, kernel.bytes,
                         kernel.calls);
    text += core::format(R"("compute_share": {:.4g}, "memory_share": {:.4g}, "family": {}, )", kernel.compute_share,
                         kernel.memory_share, json_string(kernel.family));
    text += core::format(R"("labels": {}, "symbols": {}, "schedule": {}}})", json_list(kernel.labels),
                         json_list(kernel.symbols), json_string(kernel.schedule));
  }
  return text + ']';
}

SMELT_INLINE std::string to_chrome_trace(const Profile& profile) {
  using namespace runtime;
  std::string text =
      core::format(R"({{"traceEvents": [{{"name": "process_name", "ph": "M", "pid": 1, "args": {{"name": {}}}}})",
                   json_string(core::format("{} ({})", profile.device, profile.device_model)));
  // Whole nanoseconds, since a viewer would nest events that overlap by a rounding error.
  std::int64_t start = 0;
  for (const ProfileEvent& event : profile.timeline) {
    const KernelProfile& kernel = profile.kernels.at(event.kernel);
    const auto duration = static_cast<std::int64_t>(1e6 * event.ms);
    const double part = static_cast<double>(event.calls) / static_cast<double>(std::max<std::int64_t>(kernel.calls, 1));
    const std::string name = event.labels.empty() ? kernel.name : listed(event.labels, ", ", 2) + " | " + kernel.name;
    text += ",\n";
    text += core::format(R"({{"name": {}, "cat": {}, "ph": "X", "pid": 1, "tid": 1, "ts": {}.{:03}, "dur": {}.{:03}, )",
                         json_string(name), json_string(kernel.family), start / 1000, start % 1000, duration / 1000,
                         duration % 1000);
    text += core::format(R"("args": {{"labels": {}, "calls": {}, "flops": {:.0f}, "bytes": {:.0f}, )",
                         json_list(event.labels), event.calls, part * kernel.flops, part * kernel.bytes);
    text +=
        core::format(R"("symbols": {}, "schedule": {}}}}})", json_list(kernel.symbols), json_string(kernel.schedule));
    start += duration;
  }
  return text + "]}\n";
}

}  // namespace smelt

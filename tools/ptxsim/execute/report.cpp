#include "execute/report.hpp"

#include <fmt/format.h>

#include <atomic>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>

#include "report_api.hpp"

namespace ptxsim {
namespace {

struct Report {
  std::atomic<bool> is_wanted = false;
  std::mutex mutex;
  std::vector<std::string> launches;
  std::map<std::string_view, U64> calls;
};

// Never destroyed, since the destructors of a client's statics may still launch.
Report& report() {
  static auto* const instance = new Report;
  return *instance;
}

/// Bytes beyond ASCII, which a comment may hold in any encoding, are taken for Latin-1.
std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char character : text) {
    if (character == '\n') {
      result += "\\n";
    } else if (character < ' ' || character > '~' || character == '"' || character == '\\') {
      result += fmt::format("\\u{:04x}", static_cast<U8>(character));
    } else {
      result += character;
    }
  }
  return result + '"';
}

std::string json_shape(Dim3 shape) { return fmt::format("[{}, {}, {}]", shape.x, shape.y, shape.z); }

std::string json_traffic(const Traffic& traffic, std::string_view participle, std::string_view noun) {
  const auto& bytes = traffic.bytes;
  return fmt::format(R"("sectors_{0}": {1}, "sectors_{0}_requested": {2}, )"
                     R"("global_{3}_bytes": {{"1": {4}, "2": {5}, "4": {6}, "8": {7}, "16": {8}}})",
                     participle, traffic.distinct_sectors, traffic.requested_sectors, noun, bytes[0], bytes[1],
                     bytes[2], bytes[3], bytes[4]);
}

/// How often a warp came to each step, whatever its guard then said.
std::vector<U64> visits_of_steps(const Kernel& kernel, const Counts& counts) {
  std::vector<U64> visits = counts.path_starts;
  for (std::size_t index = 1; index < visits.size(); ++index) {
    if (kernel.steps[index - 1].flow == Flow::next) visits[index] += visits[index - 1];
  }
  return visits;
}

std::string json_instructions(const Kernel& kernel, const Counts& counts) {
  const std::vector<U64> visits = visits_of_steps(kernel, counts);
  U64 all_conflicts = 0;
  U64 all_instructions = 0;
  U64 matrix_instructions = 0;
  std::vector<std::string> lines;
  for (std::size_t index = 0; index < kernel.instructions.size(); ++index) {
    const auto& [line, form, first_step] = kernel.instructions[index];
    const U64 executed = visits[first_step];
    if (executed == 0) continue;
    const bool is_last = index + 1 == kernel.instructions.size();
    const std::size_t end_step = is_last ? kernel.steps.size() : kernel.instructions[index + 1].first_step;
    const auto by_step = counts.bank_conflicts.begin();
    const U64 conflicts = std::accumulate(by_step + first_step, by_step + end_step, U64{0});
    all_conflicts += conflicts;
    all_instructions += executed;
    if (form.starts_with("mma.") || form.starts_with("wgmma.mma_async.")) matrix_instructions += executed;
    lines.push_back(fmt::format(R"({{"line": {}, "form": {}, "executed": {}, "bank_conflicts": {}}})", line,
                                json_string(form), executed, conflicts));
  }
  return fmt::format(R"("blocks_run": {}, "bank_conflicts": {}, "warp_instructions": {}, "matrix_instructions": {}, )"
                     R"("lines": [{}])",
                     counts.blocks, all_conflicts, all_instructions, matrix_instructions, fmt::join(lines, ", "));
}

std::string take_report() {
  const std::scoped_lock lock(report().mutex);
  report().is_wanted = true;
  const auto launches = std::exchange(report().launches, {});
  std::vector<std::string> calls;
  for (const auto& [name, count] : std::exchange(report().calls, {})) {
    calls.push_back(fmt::format("{}: {}", json_string(name), count));
  }
  return fmt::format(R"({{"launches": [{}], "calls": {{{}}}}})", fmt::join(launches, ",\n"), fmt::join(calls, ", "));
}

}  // namespace

bool is_reporting() { return report().is_wanted; }

void report_call(const char* entry_point) {
  if (!is_reporting()) return;
  const std::scoped_lock lock(report().mutex);
  ++report().calls[entry_point];
}

void report_launch(const Launch& launch, const Counts& counts) {
  const Kernel& kernel = launch.kernel;
  std::string text =
      fmt::format(R"({{"kernel": {}, "grid": {}, "block": {}, "shared_bytes": {}, {}, {}, {}, "ptx": {}}})",
                  json_string(kernel.name), json_shape(launch.grid_shape), json_shape(launch.block_shape),
                  kernel.static_shared_bytes + launch.dynamic_shared_bytes, json_traffic(counts.loads, "read", "load"),
                  json_traffic(counts.stores, "written", "store"), json_instructions(kernel, counts),
                  json_string(*kernel.module_text));
  const std::scoped_lock lock(report().mutex);
  report().launches.push_back(std::move(text));
}

}  // namespace ptxsim

const char* ptxsimTakeReport() {
  thread_local std::string text;
  text = ptxsim::take_report();
  return text.c_str();
}

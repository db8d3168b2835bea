#include <ctime>
#include <smelt/runtime/targets.hpp>

#include "cache_summary.hpp"
#include "commands.hpp"
#include "model.hpp"

namespace smelt::command {
namespace {

std::string as_date(std::time_t seconds) {
  std::tm parts{};
  char text[32] = {};
  if (localtime_r(&seconds, &parts) != nullptr) std::strftime(text, sizeof text, "%Y-%m-%d %H:%M", &parts);
  return text;
}

}  // namespace

void show_cache() {
  constexpr const char* kinds[] = {"code", "tuning", "damaged"};
  const std::vector<CacheEntry> entries = list_cache();
  std::multimap<std::string, std::string> lines;
  for (const auto& [kind, name, architecture, bytes, last_use] : entries) {
    const std::string group = core::format("{:<7} {:<9}", kinds[static_cast<int>(kind)], architecture);
    lines.emplace(group + name, core::format("{} {:>10}  {}  {}", group, as_size(bytes), as_date(last_use), name));
  }
  for (const auto& [order, line] : lines) say("{}", line);
  note("'{}' holds {}", cache_folder(), summary_of(entries));
}

void empty_cache() {
  const std::vector<CacheEntry> entries = list_cache();
  clear_cache();
  say("Removed {} from '{}'.", summary_of(entries), cache_folder());
}

void write_export(const std::string& folder) {
  export_cache(folder);
  set_cache_folder(folder);
  say("Exported {}. Run with SMELT_CACHE_DIR={}", summary_of(list_cache()), folder);
}

void warm_model(const ModelOptions& model, const std::vector<std::string>& architectures, int processors) {
  const std::vector<AnyExpression> outputs = described_outputs(model, Device::cpu());
  for (const std::string& architecture : architectures) {
    const std::int64_t before = stats().kernels_compiled;
    warm_cache({.architecture = architecture, .processors = processors}, outputs);
    // Only an export serves a machine with another number of threads, and this one may well run from the cache itself.
    const target::Target own = runtime::target_of(Device::cpu());
    if (processors == 0 && (own.architecture == architecture || own.name() == architecture)) {
      warm_cache({.architecture = own.name(), .processors = own.processors}, outputs);
    }
    say("Warmed '{}' for {}: {} compiled.", cache_folder(), architecture,
        count_of(stats().kernels_compiled - before, "kernel"));
  }
}

}  // namespace smelt::command

// Which numbers became arguments in the kernels for sizes that vary. That follows from the order in which a process met
// its sizes, so an export lists the outcomes, and a process that runs from it tries each.
//
// An entry has only a key: the hash of a function's form, and then the argument of each of its numbers, or -1.
#pragma once

#include "smelt/core/text.hpp"
#include "smelt/runtime/cache/disk_cache.hpp"
#include "smelt/runtime/cache/disk_space.hpp"
#include "smelt/schedule/patterns.hpp"

namespace smelt::runtime {

inline void store_pattern(const schedule::Generalization& pattern) {
  std::string key = std::to_string(static_cast<std::int64_t>(pattern.form));
  for (const int argument : pattern.arguments) key += ' ' + std::to_string(argument);
  const DiskCache disk = DiskCache::shelf(pattern_shelf);
  if (!disk.find(key)) disk.store(key, "");
}

inline core::Vector<schedule::Generalization> stored_patterns() {
  core::Vector<schedule::Generalization> patterns;
  DiskCache::shelf(pattern_shelf).for_each([&](const DiskEntry& entry) {
    std::string_view words = entry.key;
    const auto next = [&] { return core::parse_integer(core::take_until(words, " ")).value_or(-1); };
    schedule::Generalization& pattern = patterns.emplace_back();
    pattern.form = static_cast<std::uint64_t>(next());
    while (!words.empty()) pattern.arguments.push_back(static_cast<int>(next()));
  });
  return patterns;
}

}  // namespace smelt::runtime

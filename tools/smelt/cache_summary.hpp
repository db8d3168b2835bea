#pragma once

#include <smelt/runtime/cache/contents.hpp>

#include "output.hpp"

namespace smelt::command {

inline std::string summary_of(const std::vector<CacheEntry>& entries) {
  std::size_t counts[3] = {};
  std::int64_t bytes = 0;
  for (const CacheEntry& entry : entries) {
    ++counts[static_cast<int>(entry.kind)];
    bytes += entry.bytes;
  }
  const auto [code, tuning, damaged] = counts;
  return core::format("{} and {} ({}{})", count_of(code, "kernel"), count_of(tuning, "tuning result"), as_size(bytes),
                      damaged > 0 ? ", with " + count_of(damaged, "damaged file") : "");
}

}  // namespace smelt::command

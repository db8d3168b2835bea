#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "smelt/core/config.hpp"

namespace smelt {

struct CacheEntry {
  enum class Kind { code, tuning, damaged };

  Kind kind = Kind::code;
  std::string name = {};          ///< A kernel's name, an autotune key, or the path of what is damaged.
  std::string architecture = {};  ///< Of code.
  std::int64_t bytes = 0;
  std::int64_t last_use = 0;  ///< In seconds since 1970.
};

/// What `cache_folder()` holds, in no order.
std::vector<CacheEntry> list_cache();

/// Removes all code and tuning results from the disk, and no other file. An export is refused.
void clear_cache();

/// Copies the cache into `folder`, which must be new or empty. With that as its `cache_folder()`, a process needs no
/// LLVM, tunes nothing and writes nothing, on any machine that has one of the architectures in it.
void export_cache(const std::string& folder);

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/runtime/cache/contents.ipp"
#endif

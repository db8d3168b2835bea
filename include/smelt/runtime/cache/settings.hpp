#pragma once

#include <cstdint>
#include <string>

#include "smelt/core/config.hpp"

namespace smelt {

/// Beyond these, what was used least recently goes, when something is next added.
struct CacheLimits {
  /// The cache on disk.
  std::int64_t disk_bytes = std::int64_t{1} << 30;
  /// Loaded code. That of a plan stays as long as the plan does.
  std::int64_t code_bytes = std::int64_t{256} << 20;
  /// What the plans of evaluated expressions hold, beyond one copy of each constant that they read.
  std::int64_t plan_bytes = std::int64_t{1} << 30;
  /// The number of those plans.
  std::int64_t plans = 1024;
};

/// They start as the SMELT_CACHE_* variables say.
CacheLimits cache_limits();
void set_cache_limits(const CacheLimits& limits);

/// The cache on disk, or an export to run from. Empty if there is none. It starts as SMELT_CACHE_DIR says.
std::string cache_folder();
void set_cache_folder(const std::string& folder);

namespace runtime {

/// Has the process forget what it found in the cache, which is now empty or another, so that the cache gets all that is
/// evaluated from here on. It counts as a new epoch.
void begin_cache_epoch();
int cache_epoch();

}  // namespace runtime

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/runtime/cache/settings.ipp"
#endif

#pragma once

#include <cstdlib>

#include "smelt/core/buffer.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/runtime/cache/settings.hpp"

namespace smelt {
namespace runtime {

inline void read_limit(const char* variable, std::int64_t& limit) {
  const auto text = core::environment(variable);
  if (!text) return;
  char* end = nullptr;
  const std::int64_t number = std::strtoll(text->c_str(), &end, 10);
  const std::size_t unit = *end == '\0' ? 0 : end[1] == '\0' ? std::string_view("KMGT").find(*end) + 1 : 0;
  if (end == text->c_str() || (*end != '\0' && unit == 0) || number < 0 || number > INT64_MAX >> (10 * unit)) {
    core::fail("{} is '{}', but must be a whole number, which may end in K, M, G or T", variable, *text);
  }
  limit = number << (10 * unit);
}

inline std::string default_cache_folder() {
  if (const auto folder = core::environment("SMELT_CACHE_DIR")) return *folder;
  if (const auto caches = core::environment("XDG_CACHE_HOME")) return *caches + "/smelt";
  if (const auto home = core::environment("HOME")) return *home + "/.cache/smelt";
  return "";
}

struct CacheSettings {
  CacheSettings() {
    read_limit("SMELT_CACHE_DISK_BYTES", limits.disk_bytes);
    read_limit("SMELT_CACHE_CODE_BYTES", limits.code_bytes);
    read_limit("SMELT_CACHE_PLAN_BYTES", limits.plan_bytes);
    read_limit("SMELT_CACHE_PLANS", limits.plans);
  }

  static CacheSettings& instance() {
    static auto* const settings = new CacheSettings;
    return *settings;
  }

  core::Mutex mutex;
  CacheLimits limits;
  std::string folder = default_cache_folder();
  std::atomic<int> epoch = 0;
};

SMELT_INLINE void begin_cache_epoch() {
  ++CacheSettings::instance().epoch;
  if (const auto drop_plans = core::shed_cache.load()) drop_plans();
}

SMELT_INLINE int cache_epoch() { return CacheSettings::instance().epoch; }

}  // namespace runtime

SMELT_INLINE CacheLimits cache_limits() {
  const std::lock_guard lock(runtime::CacheSettings::instance().mutex);
  return runtime::CacheSettings::instance().limits;
}

SMELT_INLINE void set_cache_limits(const CacheLimits& limits) {
  for (const std::int64_t limit : {limits.disk_bytes, limits.code_bytes, limits.plan_bytes, limits.plans}) {
    if (limit < 0) core::fail("set_cache_limits: the limit {} is negative", limit);
  }
  const std::lock_guard lock(runtime::CacheSettings::instance().mutex);
  runtime::CacheSettings::instance().limits = limits;
}

SMELT_INLINE std::string cache_folder() {
  const std::lock_guard lock(runtime::CacheSettings::instance().mutex);
  return runtime::CacheSettings::instance().folder;
}

SMELT_INLINE void set_cache_folder(const std::string& folder) {
  {
    const std::lock_guard lock(runtime::CacheSettings::instance().mutex);
    if (std::exchange(runtime::CacheSettings::instance().folder, folder) == folder) return;
  }
  runtime::begin_cache_epoch();
}

}  // namespace smelt

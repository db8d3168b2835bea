#pragma once

#include "smelt/core/files.hpp"
#include "smelt/core/hash.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/runtime/disk_cache.hpp"

namespace smelt::runtime {

inline std::string format_entry(const std::string& key, const std::string& value) {
  const std::string body = key + value;
  return core::format("smelt-cache 1 {} {} {:016x}\n{}", key.size(), value.size(), core::hash_bytes(body), body);
}

SMELT_INLINE DiskCache DiskCache::shelf(const char* name) {
  if (const auto root = core::environment("SMELT_CACHE_DIR")) return DiskCache(core::format("{}/{}", *root, name));
  if (const auto root = core::environment("XDG_CACHE_HOME")) return DiskCache(core::format("{}/smelt/{}", *root, name));
  if (const auto home = core::environment("HOME")) return DiskCache(core::format("{}/.cache/smelt/{}", *home, name));
  return DiskCache("");
}

SMELT_INLINE DiskCache::DiskCache(std::string folder) : folder_(std::move(folder)) {
  if (folder_.empty() || core::make_private_folder(folder_)) return;
  core::log(core::LogLevel::info, "not using the cache {}: it cannot be made, or other users can write to it", folder_);
  folder_.clear();
}

SMELT_INLINE std::string DiskCache::path_of(const std::string& key) const {
  return core::format("{}/{:016x}", folder_, core::hash_bytes(key));
}

SMELT_INLINE std::optional<std::string> DiskCache::find(const std::string& key) const {
  const auto entry = folder_.empty() ? std::nullopt : core::read_file(path_of(key));
  if (!entry) return std::nullopt;
  std::string value = entry->substr(std::min(entry->find('\n') + 1 + key.size(), entry->size()));
  if (*entry == format_entry(key, value)) return value;
  core::log(core::LogLevel::info, "ignoring the damaged cache entry {}", path_of(key));
  return std::nullopt;
}

SMELT_INLINE void DiskCache::store(const std::string& key, const std::string& value) const {
  if (folder_.empty() || core::write_file_atomically(path_of(key), format_entry(key, value))) return;
  core::log(core::LogLevel::info, "cannot write the cache entry {}", path_of(key));
}

}  // namespace smelt::runtime

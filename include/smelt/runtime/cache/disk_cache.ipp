#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "smelt/core/files.hpp"
#include "smelt/core/hash.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/core/text.hpp"
#include "smelt/runtime/cache/disk_cache.hpp"
#include "smelt/runtime/cache/disk_space.hpp"
#include "smelt/runtime/cache/settings.hpp"

namespace smelt::runtime {

inline constexpr std::string_view entry_format = "smelt-cache 1 ";

inline std::string entry_header(std::size_t key_bytes, std::string_view body) {
  return core::format("{}{} {} {:016x}\n", entry_format, key_bytes, body.size() - key_bytes, core::hash_bytes(body));
}

SMELT_INLINE std::optional<DiskEntry> DiskEntry::parse(std::string_view contents) {
  const std::string_view header = contents.substr(0, contents.find('\n') + 1);
  if (!header.starts_with(entry_format)) return std::nullopt;
  const std::string_view body = contents.substr(header.size());
  std::string_view numbers = header.substr(entry_format.size());
  const std::size_t key_bytes = core::parse_integer(core::take_until(numbers, " ")).value_or(-1);
  if (key_bytes > body.size() || header != entry_header(key_bytes, body)) return std::nullopt;
  return DiskEntry{body.substr(0, key_bytes), body.substr(key_bytes)};
}

SMELT_INLINE std::string manifest_of(const std::string& root) { return root + "/smelt-export"; }

SMELT_INLINE bool is_export(const std::string& root) {
  return !root.empty() && access(manifest_of(root).c_str(), F_OK) == 0;
}

SMELT_INLINE std::string DiskCache::path_of(const std::string& root, const std::string& key) const {
  return core::format("{}/{}/{:016x}", root, name_, core::hash_bytes(key));
}

SMELT_INLINE bool DiskCache::is_usable(const std::string& root) const {
  return core::is_trusted(root) && core::is_trusted(core::format("{}/{}", root, name_));
}

SMELT_INLINE std::optional<std::string> DiskCache::find(const std::string& key) const {
  const std::string root = cache_folder();
  if (!is_usable(root)) return std::nullopt;
  const std::string path = path_of(root, key);
  const auto contents = core::read_trusted_file(path);
  if (!contents) return std::nullopt;
  const auto entry = DiskEntry::parse(*contents);
  if (!entry || entry->key != key) {
    core::log(core::LogLevel::info, "ignoring the damaged cache entry {}", path);
    return std::nullopt;
  }
  if (!is_export(root)) utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return std::string(entry->value);
}

SMELT_INLINE bool DiskCache::has(const std::string& key) const {
  const std::string root = cache_folder();
  return is_usable(root) && core::is_trusted(path_of(root, key));
}

SMELT_INLINE bool DiskCache::is_in_use() const { return core::is_trusted(cache_folder()); }

SMELT_INLINE void DiskCache::for_each(core::FunctionRef<void(const DiskEntry&)> visit) const {
  const std::string root = cache_folder();
  if (!is_usable(root)) return;
  for (const core::FileInfo& file : cache_files(root, name_)) {
    const std::string contents = core::read_trusted_file(file.path).value_or("");
    if (const auto entry = DiskEntry::parse(contents)) visit(*entry);
  }
}

SMELT_INLINE bool DiskCache::make_folders(const std::string& root) const {
  if (root.empty() || is_export(root)) return false;
  for (const std::string& folder : {root, core::format("{}/{}", root, name_), DiskSpace(root, 0).drafts()}) {
    if (core::make_trusted_folder(folder, core::Readers::owner)) continue;
    core::log(core::LogLevel::info, "not using the cache {}: it cannot be made, or other users can write to it",
              folder);
    return false;
  }
  return true;
}

SMELT_INLINE bool DiskCache::store(const std::string& key, const std::string& value) const {
  const std::string root = cache_folder();
  if (!make_folders(root)) return false;
  const std::string path = path_of(root, key);
  const std::string body = key + value;
  if (DiskSpace(root, cache_limits().disk_bytes).add(path, entry_header(key.size(), body) + body)) return true;
  core::log(core::LogLevel::info, "cannot write the cache entry {}", path);
  return false;
}

/// A lock between processes. It is given up after two seconds, so that a holder that was stopped stops no one else.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder) : file_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    constexpr int most_waits = 2000;
    for (int waits = 0; waits < most_waits && flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++waits) {
      usleep(1000);
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (file_ < 0) return;
    flock(file_, LOCK_UN);  // which closing would not do while a child has the file too
    close(file_);
  }

 private:
  int file_;
};

SMELT_INLINE std::optional<std::string> DiskCache::store_unless(
    const std::string& key, const std::string& value, core::FunctionRef<bool(std::string_view)> stands) const {
  const std::string root = cache_folder();
  if (auto found = find(key); found && stands(*found)) return found;
  std::optional<FolderLock> lock;
  if (make_folders(root)) lock.emplace(core::format("{}/{}", root, name_));
  if (auto found = find(key); found && stands(*found)) return found;
  return store(key, value) ? std::optional(value) : std::nullopt;
}

}  // namespace smelt::runtime

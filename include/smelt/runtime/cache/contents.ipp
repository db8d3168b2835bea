#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "smelt/runtime/cache/contents.hpp"
#include "smelt/runtime/cache/disk_cache.hpp"
#include "smelt/runtime/cache/disk_space.hpp"
#include "smelt/runtime/cache/settings.hpp"
#include "smelt/runtime/targets.hpp"

namespace smelt {
namespace runtime {

/// The cache's folder, which need not exist yet.
inline std::string usable_root(const char* caller) {
  std::string root = cache_folder();
  if (root.empty()) core::fail("{}: there is no cache; set SMELT_CACHE_DIR", caller);
  for (const char* shelf : {"", kernel_shelf, pattern_shelf, size_shelf, tuning_shelf, target_shelf}) {
    const std::string folder = core::format("{}/{}", root, shelf);
    if (access(folder.c_str(), F_OK) != 0 || core::is_trusted(folder)) continue;
    core::fail("{}: the cache {} is not used, since it is another user's or others can write to it", caller, folder);
  }
  return root;
}

/// A code key begins `; <triple> <architecture> `, and the last function that it defines is the kernel.
inline void describe_code(std::string_view key, CacheEntry& entry) {
  const auto between = [&](std::size_t before, char after) {
    return before >= key.size() ? "" : std::string(key.substr(before + 1, key.find(after, before + 1) - before - 1));
  };
  entry.architecture = between(key.find(' ', 2), ' ');
  entry.name = between(key.find('@', key.rfind("\ndefine ")), '(');
}

/// Removes what it has written unless it is finished.
class ExportWriter {
 public:
  explicit ExportWriter(std::string folder) : folder_(std::move(folder)) {
    if (folder_.empty() || !core::list_folder(folder_).empty()) {
      core::fail("export_cache: '{}' must be a new or empty folder", folder_);
    }
    make(folder_);
  }
  ExportWriter(const ExportWriter&) = delete;
  ExportWriter& operator=(const ExportWriter&) = delete;
  ~ExportWriter() {
    for (; !written_.empty(); written_.pop_back()) std::remove(written_.back().c_str());
  }

  /// Returns the number of sound entries.
  int copy_shelf(const std::string& root, const char* shelf) {
    const std::string copy = core::format("{}/{}", folder_, shelf);
    make(copy);
    written_.push_back(copy);
    int count = 0;
    for (const core::FileInfo& file : cache_files(root, shelf)) {
      const auto contents = core::read_trusted_file(file.path);
      if (!contents || !DiskEntry::parse(*contents)) continue;
      write(core::format("{}/{}", copy, file.name()), *contents);
      ++count;
    }
    return count;
  }

  void finish(const std::string& manifest) {
    write(manifest_of(folder_), manifest);
    written_.clear();
  }

 private:
  static void make(const std::string& folder) {
    if (core::make_trusted_folder(folder, core::Readers::all)) return;
    core::fail("export_cache: {} cannot be made, or other users can write to it", folder);
  }

  void write(const std::string& path, const std::string& contents) {
    if (!core::write_file_atomically(path, path + ".draft", contents, core::Readers::all)) {
      core::fail("export_cache: cannot write {}: {}", path, std::strerror(errno));
    }
    written_.push_back(path);
  }

  std::string folder_;
  core::Vector<std::string> written_;
};

inline std::string listed_targets() {
  std::string lines;
  DiskCache::shelf(target_shelf).for_each([&](const DiskEntry& entry) { lines += core::format("{}\n", entry.key); });
  return lines;
}

}  // namespace runtime

SMELT_INLINE std::vector<CacheEntry> list_cache() {
  using Kind = CacheEntry::Kind;
  const std::string root = runtime::usable_root("list_cache");
  std::vector<CacheEntry> entries;
  for (const Kind kind : {Kind::code, Kind::tuning}) {
    const char* shelf = kind == Kind::code ? runtime::kernel_shelf : runtime::tuning_shelf;
    for (const core::FileInfo& file : runtime::cache_files(root, shelf)) {
      const std::string contents = core::read_trusted_file(file.path).value_or("");
      const auto stored = runtime::DiskEntry::parse(contents);
      entries.push_back({stored ? kind : Kind::damaged, stored ? std::string(stored->key) : file.path, "", file.bytes,
                         static_cast<std::int64_t>(file.modified)});
      if (stored && kind == Kind::code) runtime::describe_code(stored->key, entries.back());
    }
  }
  return entries;
}

SMELT_INLINE void clear_cache() {
  using runtime::DiskSpace;
  const std::string root = runtime::usable_root("clear_cache");
  if (runtime::is_export(root)) core::fail("clear_cache: {} is an export, which Smelt never changes", root);
  for (const char* shelf : {runtime::kernel_shelf, runtime::pattern_shelf, runtime::size_shelf, runtime::tuning_shelf,
                            runtime::target_shelf, DiskSpace::draft_shelf}) {
    for (const core::FileInfo& file : runtime::cache_files(root, shelf)) {
      if (unlink(file.path.c_str()) == 0 || errno == ENOENT) continue;
      core::fail("clear_cache: cannot remove {}: {}", file.path, std::strerror(errno));
    }
  }
  unlink(DiskSpace(root, 0).tally().c_str());
  runtime::begin_cache_epoch();
}

SMELT_INLINE void export_cache(const std::string& folder) {
  const std::string root = runtime::usable_root("export_cache");
  if (runtime::is_export(root)) core::fail("export_cache: {} is an export already, and can be copied as it is", root);
  const std::string targets = runtime::listed_targets();
  runtime::ExportWriter writer(folder);
  if (writer.copy_shelf(root, runtime::kernel_shelf) == 0 || targets.empty()) {
    core::fail("export_cache: the cache {} has no code to export; run the program or warm_cache first", root);
  }
  writer.copy_shelf(root, runtime::pattern_shelf);
  writer.copy_shelf(root, runtime::tuning_shelf);
  writer.finish(std::string(runtime::export_format) + targets);
}

}  // namespace smelt

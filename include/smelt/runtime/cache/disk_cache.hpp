// A store of values under text keys, shared between processes. Any fault in it is a miss, never a failure.
//
// An entry is the file `<root>/<shelf>/<hash of the key>`:
//
//   smelt-cache 1 <bytes of key> <bytes of value> <checksum of both>\n<key><value>
#pragma once

#include <optional>
#include <string>

#include "smelt/core/config.hpp"
#include "smelt/core/function_ref.hpp"

namespace smelt::runtime {

/// An entry, as a view of its file's contents.
struct DiskEntry {
  /// Nothing if it is damaged, or of a format that this release does not know.
  static std::optional<DiskEntry> parse(std::string_view contents);

  std::string_view key;
  std::string_view value;
};

/// The file that makes a folder an export, to which nothing is written.
std::string manifest_of(const std::string& root);
bool is_export(const std::string& root);

/// A shelf of the cache in `cache_folder()`. It holds code, so what other users can write to is not used.
class DiskCache {
 public:
  static DiskCache shelf(const char* name) { return DiskCache(name); }

  std::optional<std::string> find(const std::string& key) const;
  /// Whether there is a file for the key, which may yet be damaged.
  bool has(const std::string& key) const;
  /// False if it could not.
  bool store(const std::string& key, const std::string& value) const;
  /// The same, unless there is a value that `stands`. Processes take turns. Gives the value that the key then has, or
  /// nothing if it could not be stored.
  std::optional<std::string> store_unless(const std::string& key, const std::string& value,
                                          core::FunctionRef<bool(std::string_view)> stands) const;
  /// Visits each sound entry, in no order.
  void for_each(core::FunctionRef<void(const DiskEntry&)> visit) const;
  /// Whether there is a cache that may be read.
  bool is_in_use() const;

 private:
  explicit DiskCache(const char* name) : name_(name) {}

  bool is_usable(const std::string& root) const;
  bool make_folders(const std::string& root) const;
  std::string path_of(const std::string& root, const std::string& key) const;

  const char* name_;
};

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/cache/disk_cache.ipp"
#endif

// A store of values under text keys, shared between processes. Any fault in it is a miss, never a failure.
//
// An entry is the file `<shelf>/<hash of the key>`:
//
//   smelt-cache 1 <bytes of key> <bytes of value> <checksum of both>\n<key><value>
#pragma once

#include <optional>
#include <string>

#include "smelt/core/config.hpp"

namespace smelt::runtime {

class DiskCache {
 public:
  /// A folder of the cache that SMELT_CACHE_DIR or the XDG variables name.
  static DiskCache shelf(const char* name);

  /// The cache holds code, so a folder that other users can write to is not used.
  explicit DiskCache(std::string folder);

  std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& value) const;

 private:
  std::string path_of(const std::string& key) const;

  std::string folder_;  // empty if there is no cache
};

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/disk_cache.ipp"
#endif

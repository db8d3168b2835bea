// Keeps the cache on disk within its limit, with no lock, and without looking at every entry for each new one.
//
// A writer appends a byte to the tally for each block that it adds, which is atomic. So the tally's size tells when the
// limit may have been passed, and only then are the entries counted. An entry's modification time is its last use.
#pragma once

#include "smelt/core/files.hpp"

namespace smelt::runtime {

/// These three are evicted, the least recently used first.
inline constexpr const char* kernel_shelf = "kernels";
inline constexpr const char* pattern_shelf = "patterns";
inline constexpr const char* size_shelf = "sizes";
/// Counted but never evicted, since a program's bits depend on them.
inline constexpr const char* tuning_shelf = "tuning";
/// Too small to count.
inline constexpr const char* target_shelf = "targets";

/// The files of a folder that are named as Smelt names them. No other is ever removed.
core::Vector<core::FileInfo> cache_files(const std::string& root, const char* shelf);

class DiskSpace {
 public:
  static constexpr const char* draft_shelf = "drafts";

  DiskSpace(std::string root, std::int64_t limit) : root_(std::move(root)), limit_(limit) {}

  std::string drafts() const { return core::format("{}/{}", root_, draft_shelf); }
  std::string tally() const { return drafts() + "/smelt-tally"; }

  /// Makes the file appear, and evicts others if need be. False if it cannot be written, or alone is over the limit.
  bool add(const std::string& path, std::string_view contents) const;

 private:
  bool may_pass_limit(std::int64_t blocks) const;
  void evict() const;
  void clear_abandoned_drafts() const;

  std::string root_;
  std::int64_t limit_;
};

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/cache/disk_space.ipp"
#endif

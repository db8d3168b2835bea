#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>

#include <cstdlib>
#include <ctime>

#include "smelt/core/settings.hpp"
#include "smelt/core/shape.hpp"
#include "smelt/core/unique_id.hpp"
#include "smelt/runtime/cache/disk_space.hpp"

namespace smelt::runtime {

inline constexpr std::int64_t disk_block = 4096;

inline std::int64_t blocks_for(std::int64_t bytes) { return core::ceil_div(bytes, disk_block); }

SMELT_INLINE core::Vector<core::FileInfo> cache_files(const std::string& root, const char* shelf) {
  constexpr std::size_t digits = 16;
  core::Vector<core::FileInfo> files;
  for (core::FileInfo& file : core::list_folder(core::format("{}/{}", root, shelf))) {
    const bool is_hash = file.name().size() == digits && file.name().find_first_not_of("0123456789abcdef") > digits;
    if (is_hash) files.push_back(std::move(file));
  }
  return files;
}

SMELT_INLINE bool DiskSpace::add(const std::string& path, std::string_view contents) const {
  const std::int64_t blocks = blocks_for(std::ssize(contents));
  if (blocks * disk_block > limit_) return false;
  clear_abandoned_drafts();
  const bool may_be_over = may_pass_limit(blocks);
  const std::string draft =
      core::format("{}/{:016x}", drafts(), core::hash_combine(core::hash_combine(0, getpid()), core::unique_id()));
  if (!core::write_file_atomically(path, draft, contents, core::Readers::owner)) return false;
  if (may_be_over) evict();
  return true;
}

/// Adds to the tally. A new one says nothing of the entries that were there before it.
SMELT_INLINE bool DiskSpace::may_pass_limit(std::int64_t blocks) const {
  const std::string marks(blocks, '\0');
  const int file = open(tally().c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR);
  if (file < 0) return true;
  const std::int64_t total = lseek(file, 0, SEEK_END) + blocks;
  const bool is_counted = core::allows_file_size(total) && write(file, marks.data(), marks.size()) == blocks;
  close(file);
  return !is_counted || total <= blocks || total > limit_ / disk_block;
}

/// It goes well below the limit, so that many entries can be added before the next count.
SMELT_INLINE void DiskSpace::evict() const {
  const core::Vector<core::FileInfo> shelves[] = {cache_files(root_, kernel_shelf), cache_files(root_, pattern_shelf),
                                                  cache_files(root_, size_shelf)};
  core::Vector<const core::FileInfo*> victims;
  std::int64_t blocks = 0;
  for (const core::Vector<core::FileInfo>& shelf : shelves) {
    for (const core::FileInfo& file : shelf) {
      victims.push_back(&file);
      blocks += blocks_for(file.bytes);
    }
  }
  for (const core::FileInfo& file : cache_files(root_, tuning_shelf)) blocks += blocks_for(file.bytes);
  std::ranges::sort(victims, {}, &core::FileInfo::modified);
  const std::int64_t most = limit_ / disk_block;
  const std::int64_t wanted = blocks > most ? most - most / 5 : blocks;
  for (std::size_t i = 0; i < victims.size() && blocks > wanted; ++i) {
    unlink(victims[i]->path.c_str());
    blocks -= blocks_for(victims[i]->bytes);
  }
  if (core::allows_file_size(blocks) && truncate(tally().c_str(), blocks) == 0) return;
  unlink(tally().c_str());
}

/// A writer that was merely stopped for so long finds its draft gone, and its entry is not stored.
SMELT_INLINE void DiskSpace::clear_abandoned_drafts() const {
  constexpr double longest_write = 60;
  for (const core::FileInfo& draft : cache_files(root_, draft_shelf)) {
    if (draft.modified < static_cast<double>(std::time(nullptr)) - longest_write) unlink(draft.path.c_str());
  }
}

}  // namespace smelt::runtime

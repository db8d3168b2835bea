#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>

#include "smelt/core/files.hpp"

namespace smelt::core {

inline bool has_trusted_writers(const struct stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

inline std::optional<std::string> read_regular_file(const std::string& path, bool needs_trust) {
  struct Descriptor {
    ~Descriptor() {
      if (number >= 0) close(number);
    }
    int number;
  };
  // Opening a pipe would otherwise wait for its writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  if (needs_trust && !has_trusted_writers(status)) return std::nullopt;
  std::string contents;
  contents.reserve(status.st_size);
  char block[1 << 14];
  while (const ssize_t count = read(file.number, block, sizeof block)) {
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) contents.append(block, count);
  }
  return contents;
}

SMELT_INLINE std::optional<std::string> read_file(const std::string& path) { return read_regular_file(path, false); }

SMELT_INLINE bool is_trusted(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && has_trusted_writers(status);
}

SMELT_INLINE std::optional<std::string> read_trusted_file(const std::string& path) {
  return read_regular_file(path, true);
}

SMELT_INLINE bool allows_file_size(std::int64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || static_cast<rlim_t>(bytes) <= limit.rlim_cur;
}

SMELT_INLINE bool write_file_atomically(const std::string& path, const std::string& draft, std::string_view contents,
                                        Readers readers) {
  errno = EFBIG;
  if (!allows_file_size(1)) return false;
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, readers == Readers::all ? 0644 : 0600);
  if (file < 0) return false;
  errno = ENOSPC;  // which is what a short write means
  const bool is_whole = write(file, contents.data(), contents.size()) == std::ssize(contents);
  if (close(file) == 0 && is_whole && std::rename(draft.c_str(), path.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

SMELT_INLINE bool make_trusted_folder(const std::string& path, Readers readers) {
  if (is_trusted(path)) return true;
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), readers == Readers::all ? 0755 : 0700);
  }
  return is_trusted(path);
}

SMELT_INLINE Vector<FileInfo> list_folder(const std::string& folder) {
  Vector<FileInfo> files;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), &closedir);
  while (const dirent* entry = listing != nullptr ? readdir(listing.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    struct stat status{};
    if (name == "." || name == ".." || fstatat(dirfd(listing.get()), entry->d_name, &status, 0) != 0) continue;
    const double modified =
        static_cast<double>(status.st_mtim.tv_sec) + 1e-9 * static_cast<double>(status.st_mtim.tv_nsec);
    files.push_back({core::format("{}/{}", folder, name), status.st_size, modified});
  }
  return files;
}

}  // namespace smelt::core

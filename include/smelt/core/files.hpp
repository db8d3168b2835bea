// Whole files, through POSIX: <fstream> and <filesystem> would add seconds to every user's build.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "smelt/core/config.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::core {

std::optional<std::string> read_file(const std::string& path);

/// Whether it belongs to this user or to root, and no one else can write to it.
bool is_trusted(const std::string& path);
/// The contents of a regular file of which that holds.
std::optional<std::string> read_trusted_file(const std::string& path);

enum class Readers { owner, all };

/// Writes the new file `draft` and renames it, so that `path` appears whole or not at all. False if that fails.
bool write_file_atomically(const std::string& path, const std::string& draft, std::string_view contents,
                           Readers readers);

/// Whether a file may be this large. A write that starts beyond the process' limit would end the process.
bool allows_file_size(std::int64_t bytes);

/// Creates the folder and its parents if need be. True if it is then trusted.
bool make_trusted_folder(const std::string& path, Readers readers);

struct FileInfo {
  std::string path;
  std::int64_t bytes = 0;
  double modified = 0;  // in seconds since 1970

  std::string_view name() const { return std::string_view(path).substr(path.rfind('/') + 1); }
};

/// What a folder holds, in no order. Nothing if it cannot be read.
Vector<FileInfo> list_folder(const std::string& folder);

}  // namespace smelt::core

#ifndef SMELT_COMPILED
#include "smelt/core/files.ipp"
#endif

// Whole files, through POSIX: <fstream> and <filesystem> would add seconds to every user's build.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "smelt/core/config.hpp"

namespace smelt::core {

std::optional<std::string> read_file(const std::string& path);

/// Makes the file appear whole or not at all, readable by its owner alone. False if that fails.
bool write_file_atomically(const std::string& path, std::string_view contents);

/// Creates the folder and its parents if need be. True if it then belongs to this user and no other can write to it.
bool make_private_folder(const std::string& path);

}  // namespace smelt::core

#ifndef SMELT_COMPILED
#include "smelt/core/files.ipp"
#endif

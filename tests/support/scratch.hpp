// Temporary files, and their contents.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <smelt/core/error.hpp>
#include <string>

#include "support/catch.hpp"

/// The path of a file in a temporary folder of its own.
class ScratchFile {
 public:
  ScratchFile() { REQUIRE(mkdtemp(folder_.data()) != nullptr); }
  explicit ScratchFile(const std::string& contents) : ScratchFile() {
    std::ofstream(path(), std::ios::binary) << contents;
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { std::filesystem::remove_all(folder_); }

  const std::string& folder() const { return folder_; }
  std::string path() const { return folder_ + "/tensors"; }
  std::ptrdiff_t files_in_folder() const { return std::distance(std::filesystem::directory_iterator(folder_), {}); }

  std::string contents() const {
    std::ifstream file(path(), std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "smelt-test-XXXXXX";
};

/// The bytes that pairs of hexadecimal digits spell. Spaces between pairs are for the reader.
inline std::string hex(std::string digits) {
  std::erase(digits, ' ');
  std::string bytes;
  for (std::size_t at = 0; at < digits.size(); at += 2) {
    bytes += static_cast<char>(std::stoi(digits.substr(at, 2), nullptr, 16));
  }
  return bytes;
}

inline std::string little_endian(std::uint64_t number, int size) {
  std::string bytes;
  for (int byte = 0; byte < size; ++byte) bytes += static_cast<char>(number >> (8 * byte));
  return bytes;
}

/// Checks that `action` throws a `smelt::Error` that names the file and the cause.
void check_error(const std::string& path, const std::string& cause, const auto& action) {
  try {
    action();
    FAIL_CHECK("no error, but expected: " << cause);
  } catch (const smelt::Error& error) {
    CHECK_THAT(error.what(), mentions(path) && mentions(cause));
  }
}

// Alone in its file, so that the compiler's cache can share the other objects between checkouts.
#include "support/folders.hpp"

#include <cstdlib>
#include <filesystem>

std::string in_repository(const std::string& path) {
  // For programs that were built in one checkout and run in another.
  const char* const moved = std::getenv("SMELT_TEST_REPOSITORY");
  return std::string(moved != nullptr ? moved : REPOSITORY) + "/" + path;
}

std::string in_build(const std::string& path) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / path;
}

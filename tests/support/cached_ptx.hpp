// The PTX that the tests have compiled.
#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

struct CachedPtx {
  std::string path;
  std::string text;
};

/// An entry of a kernel cache is a line with the size of its key, the key, and the code. Caches may be nested.
inline std::vector<CachedPtx> cached_ptx(const std::filesystem::path& cache) {
  std::vector<CachedPtx> modules;
  for (const auto& file : std::filesystem::recursive_directory_iterator(cache)) {
    if (file.path().parent_path().filename() != "kernels") continue;
    std::stringstream entry;
    entry << std::ifstream(file.path()).rdbuf();
    std::string word;
    std::size_t key_size = 0;
    entry >> word >> word >> key_size;
    const std::string key_and_code = entry.str().substr(entry.str().find('\n') + 1);
    if (key_and_code.starts_with("; nvptx64")) modules.push_back({file.path(), key_and_code.substr(key_size)});
  }
  return modules;
}

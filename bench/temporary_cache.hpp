#pragma once

#include <cstdlib>
#include <filesystem>
#include <smelt/core/error.hpp>
#include <string>

/// An empty cache folder for this process and its children. It must be made before Smelt reads its settings.
class TemporaryCache {
 public:
  TemporaryCache() {
    if (mkdtemp(folder_.data()) == nullptr) throw smelt::Error("cannot make the folder " + folder_);
    setenv("SMELT_CACHE_DIR", folder_.c_str(), 1);
  }
  TemporaryCache(const TemporaryCache&) = delete;
  TemporaryCache& operator=(const TemporaryCache&) = delete;
  ~TemporaryCache() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  void clear() const {
    for (const auto& shelf : std::filesystem::directory_iterator(folder_)) std::filesystem::remove_all(shelf);
  }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "smelt-bench-XXXXXX";
};

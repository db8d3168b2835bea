#pragma once

#include <chrono>
#include <filesystem>
#include <smelt/cache.hpp>

#include "support/scratch.hpp"

/// Gives this process an empty cache for the length of a test.
class OwnCache {
 public:
  OwnCache() { smelt::set_cache_folder(root); }
  OwnCache(const OwnCache&) = delete;
  OwnCache& operator=(const OwnCache&) = delete;
  ~OwnCache() {
    smelt::set_cache_folder(usual_folder_);
    smelt::set_cache_limits(usual_limits_);
  }

  std::vector<std::filesystem::path> files(const char* shelf) const {
    std::vector<std::filesystem::path> paths;
    for (const auto& file : std::filesystem::directory_iterator(root / shelf)) {
      if (file.path().filename() != "smelt-tally") paths.push_back(file.path());
    }
    return paths;
  }

  void let_an_hour_pass() const {
    for (const auto& file : std::filesystem::recursive_directory_iterator(root)) {
      std::filesystem::last_write_time(file, file.last_write_time() - std::chrono::hours(1));
    }
  }

  const ScratchFile scratch;
  const std::filesystem::path root = scratch.folder() + "/cache";
  const std::string exported = scratch.folder() + "/export";

 private:
  std::string usual_folder_ = smelt::cache_folder();
  smelt::CacheLimits usual_limits_ = smelt::cache_limits();
};

/// The least architecture whose code this machine runs, and one whose code it does not.
#ifdef __aarch64__
inline const std::string least_cpu = "aarch64", foreign_cpu = "x86-64-v2";
#else
inline const std::string least_cpu = "x86-64-v2", foreign_cpu = "aarch64";
#endif

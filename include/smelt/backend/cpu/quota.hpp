// The processors that a process' CPU quota pays for, under either version of cgroups.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "smelt/core/files.hpp"

namespace smelt::backend::cpu {

class Quota {
 public:
  /// All paths are taken to lie under `root`.
  explicit Quota(std::string root = "") : root_(std::move(root)) {}

  /// The least of the quotas of the process' group and its ancestors, rounded up, or INT32_MAX if none has one.
  std::int64_t processors() const {
    std::int64_t least = INT32_MAX;
    for (const Mount& mount : mounts()) {
      for (std::string below = path_below(mount);; below.resize(below.rfind('/'))) {
        least = std::min(least, quota_in(mount.folder + below));
        if (below.empty()) break;
      }
    }
    return least;
  }

 private:
  /// The group `top` of a hierarchy that may have the CPU's controller, shown at `folder`.
  struct Mount {
    std::string top;
    std::string folder;
    bool is_v2 = false;
  };

  static core::Vector<std::string> split(const std::string& text, char separator) {
    core::Vector<std::string> parts(1);
    for (const char each : text) {
      if (each == separator) {
        parts.emplace_back();
      } else {
        parts.back() += each;
      }
    }
    return parts;
  }

  static bool lists_cpu(const std::string& list) { return ("," + list + ",").find(",cpu,") != std::string::npos; }

  /// The kernel writes a space in a mount's path as \040.
  static std::string unescaped(std::string path) {
    for (std::size_t at = path.find('\\'); at != std::string::npos; at = path.find('\\', at + 1)) {
      path.replace(at, 4, 1, static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
    }
    return path;
  }

  std::string read(const std::string& path) const { return core::read_file(root_ + path).value_or(""); }

  core::Vector<Mount> mounts() const {
    core::Vector<Mount> found;
    for (const std::string& line : split(read("/proc/self/mountinfo"), '\n')) {
      // After six fields and any optional ones come a dash, the type, the source and the options.
      const core::Vector<std::string> fields = split(line, ' ');
      if (fields.size() < 10) continue;
      const std::string& type = fields[fields.size() - 3];
      if (type == "cgroup2" || (type == "cgroup" && lists_cpu(fields.back()))) {
        found.push_back({unescaped(fields[3]), unescaped(fields[4]), type == "cgroup2"});
      }
    }
    if (found.empty()) return {{"/", "/sys/fs/cgroup", true}, {"/", "/sys/fs/cgroup/cpu", false}};
    return found;
  }

  /// The process' group within a mount. Where it cannot be found there, the mount's own stands in for it.
  std::string path_below(const Mount& mount) const {
    for (const std::string& line : split(read("/proc/self/cgroup"), '\n')) {
      const core::Vector<std::string> fields = split(line, ':');
      if (fields.size() < 3 || !(mount.is_v2 ? fields[1].empty() : lists_cpu(fields[1]))) continue;
      const std::string group = line.substr(fields[0].size() + fields[1].size() + 2);
      const std::string top = mount.top == "/" ? "" : mount.top;
      if (group.starts_with(top + "/") && !group.starts_with(top + "/..")) return group.substr(top.size());
    }
    return "";
  }

  std::int64_t quota_in(const std::string& folder) const {
    const std::string limits =
        read(folder + "/cpu.max") + read(folder + "/cpu.cfs_quota_us") + " " + read(folder + "/cpu.cfs_period_us");
    char* rest = nullptr;
    const std::int64_t quota = std::strtoll(limits.c_str(), &rest, 10);
    const std::int64_t period = std::strtoll(rest, nullptr, 10);
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT32_MAX;
  }

  std::string root_;
};

}  // namespace smelt::backend::cpu

// /tmp/perf-PID.map, in which Linux's perf looks up the names of code that was made at run time.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "smelt/backend/backend.hpp"
#include "smelt/core/settings.hpp"

namespace smelt::backend::cpu {

inline bool wants_perf_map() {
  const std::string setting = core::environment("SMELT_PERF_MAP").value_or("off");
  if (setting != "on" && setting != "off") core::fail("SMELT_PERF_MAP is '{}', but must be on or off", setting);
  return setting == "on";
}

/// Another JIT in the process may share the file, so each line is appended whole. Anyone can write in /tmp, so a link
/// or another user's file of that name is left alone.
inline void add_to_perf_map(const Module& module, const std::string& symbol) {
  const std::string path = core::format("/tmp/perf-{}.map", getpid());
  const std::string line =
      core::format("{:x} {:x} {}\n", reinterpret_cast<std::uintptr_t>(module.handle), module.bytes, symbol);
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  struct stat status{};
  const bool is_own = file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
                      status.st_nlink == 1;
  const bool is_written = is_own && write(file, line.data(), line.size()) == std::ssize(line);
  if (file >= 0) close(file);
  if (!is_written) core::log(core::LogLevel::info, "cannot add {} to {}", symbol, path);
}

}  // namespace smelt::backend::cpu

// What the commands print.
#pragma once

#include <cstdio>
#include <smelt/core/format.hpp>
#include <string_view>
#include <vector>

namespace smelt::command {

/// A line of results.
template <class... Arguments>
void say(fmt::string_view format, const Arguments&... arguments) {
  std::fprintf(stdout, "%s\n", core::format(format, arguments...).c_str());
}

/// A line that is no result.
template <class... Arguments>
void note(fmt::string_view format, const Arguments&... arguments) {
  std::fflush(stdout);
  std::fprintf(stderr, "smelt: %s\n", core::format(format, arguments...).c_str());
}

inline std::string count_of(std::size_t count, std::string_view noun) {
  return core::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

inline std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ") {
  std::string text;
  for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator).append(part);
  return text;
}

inline std::string as_size(double bytes) {
  const char* unit = "KMGTPE";
  if (bytes < 1024) return core::format("{:.0f} B", bytes);
  for (bytes /= 1024; bytes >= 1024 && unit[1] != '\0'; bytes /= 1024) ++unit;
  return core::format("{:.1f} {}iB", bytes, *unit);
}

}  // namespace smelt::command

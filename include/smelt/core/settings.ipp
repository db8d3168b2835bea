#pragma once

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "smelt/core/settings.hpp"
#include "smelt/core/text.hpp"

namespace smelt::core {

SMELT_INLINE std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

SMELT_INLINE std::optional<int> parse_count(std::string_view text) {
  const std::int64_t count = parse_integer(text).value_or(-1);
  return count >= 0 && count <= INT_MAX ? std::optional(static_cast<int>(count)) : std::nullopt;
}

SMELT_INLINE void write_log(LogLevel level, fmt::string_view format, fmt::format_args arguments) {
  static const LogLevel wanted = [] {
    const std::string name = environment("SMELT_LOG").value_or("off");
    if (name == "debug") return LogLevel::debug;
    if (name == "info") return LogLevel::info;
    if (name != "off") fail("SMELT_LOG is '{}', but must be off, info or debug", name);
    return LogLevel::off;
  }();
  if (level <= wanted) std::fprintf(stderr, "smelt: %s\n", fmt::vformat(format, arguments).c_str());
}

}  // namespace smelt::core

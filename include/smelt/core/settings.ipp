#pragma once

#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "smelt/core/settings.hpp"

namespace smelt::core {

SMELT_INLINE std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

SMELT_INLINE std::optional<int> parse_count(std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < 0) return std::nullopt;
  return count;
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

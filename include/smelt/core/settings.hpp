// The SMELT_* environment variables, and the log that SMELT_LOG turns on.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "smelt/core/error.hpp"

namespace smelt::core {

/// An environment variable; an empty one counts as unset.
std::optional<std::string> environment(const char* name);

/// The whole of `text` as a decimal number that is not negative.
std::optional<int> parse_count(std::string_view text);

enum class LogLevel { off, info, debug };

void write_log(LogLevel level, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
void log(LogLevel level, Format<Arguments...> format, const Arguments&... arguments) {
  write_log(level, format, fmt::make_format_args(arguments...));
}

}  // namespace smelt::core

#ifndef SMELT_COMPILED
#include "smelt/core/settings.ipp"
#endif

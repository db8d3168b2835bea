// Takes apart the lines of text that Smelt stores.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace smelt::core {

/// Removes from `text`, and returns, what comes before the first `separator`, or all if there is none.
inline std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(first.size() + separator.size(), text.size()));
  return first;
}

/// The whole of `text` as an integer.
inline std::optional<std::int64_t> parse_integer(std::string_view text, int base = 10) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace smelt::core

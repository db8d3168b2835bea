#pragma once

#include <fmt/format.h>

namespace smelt::core {

/// The fmt formatter of a type that has a `to_string` beside it.
struct ToStringFormatter : fmt::formatter<fmt::string_view> {
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(to_string(value), context);
  }
};

}  // namespace smelt::core

// Puts every field of an operator into the key, so that no operator can forget one.
#pragma once

#include "smelt/expr/fields.hpp"
#include "smelt/expr/recording.hpp"

namespace smelt::expr {

template <class T>
void record_option(Recording& recording, const T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    recording.option(std::bit_cast<std::int64_t>(static_cast<double>(value)));
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    recording.option(static_cast<std::int64_t>(value));
  } else if constexpr (requires { value.encode(recording.key); }) {
    value.encode(recording.key);
  } else if constexpr (requires { value.has_value(); }) {
    recording.option(value.has_value());
    if (value) record_option(recording, *value);
  } else if constexpr (requires { value.begin(); }) {
    recording.option(value.end() - value.begin());
    for (const auto& element : value) record_option(recording, element);
  } else if constexpr (!std::is_empty_v<T>) {
    with_fields(value, [&](const auto&... fields) { (expr::record_option(recording, fields), ...); });
  }
}

}  // namespace smelt::expr

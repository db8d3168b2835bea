// Puts every field of an operator into the key, so that no operator can forget one.
#pragma once

#include "smelt/expr/recording.hpp"

namespace smelt::expr {

struct AnyField {
  template <class T>
  operator T() const;
};

template <class Aggregate, class... Fields>
consteval int count_fields() {
  if constexpr (requires { Aggregate{Fields{}..., AnyField{}}; }) {
    return count_fields<Aggregate, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

template <class T>
void record_option(Recording& recording, const T& value);

template <class... Fields>
void record_options(Recording& recording, const Fields&... fields) {
  (record_option(recording, fields), ...);
}

template <class Aggregate>
void record_fields(Recording& recording, const Aggregate& aggregate) {
  constexpr int count = count_fields<Aggregate>();
  static_assert(count >= 1 && count <= 7, "add a case for this many fields");
  if constexpr (count == 1) {
    const auto& [a] = aggregate;
    record_options(recording, a);
  } else if constexpr (count == 2) {
    const auto& [a, b] = aggregate;
    record_options(recording, a, b);
  } else if constexpr (count == 3) {
    const auto& [a, b, c] = aggregate;
    record_options(recording, a, b, c);
  } else if constexpr (count == 4) {
    const auto& [a, b, c, d] = aggregate;
    record_options(recording, a, b, c, d);
  } else if constexpr (count == 5) {
    const auto& [a, b, c, d, e] = aggregate;
    record_options(recording, a, b, c, d, e);
  } else if constexpr (count == 6) {
    const auto& [a, b, c, d, e, f] = aggregate;
    record_options(recording, a, b, c, d, e, f);
  } else {
    const auto& [a, b, c, d, e, f, g] = aggregate;
    record_options(recording, a, b, c, d, e, f, g);
  }
}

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
    record_fields(recording, value);
  }
}

}  // namespace smelt::expr

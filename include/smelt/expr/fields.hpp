// The fields of a plain struct, found by structured binding.
#pragma once

#include <type_traits>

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

/// Calls `function` once, with all the fields.
template <class Aggregate, class Function>
void with_fields(Aggregate& aggregate, const Function& function) {
  constexpr int count = count_fields<std::remove_const_t<Aggregate>>();
  static_assert(count >= 1 && count <= 7, "a struct of expressions or options has one to seven fields: nest it");
  if constexpr (count == 1) {
    auto& [a] = aggregate;
    function(a);
  } else if constexpr (count == 2) {
    auto& [a, b] = aggregate;
    function(a, b);
  } else if constexpr (count == 3) {
    auto& [a, b, c] = aggregate;
    function(a, b, c);
  } else if constexpr (count == 4) {
    auto& [a, b, c, d] = aggregate;
    function(a, b, c, d);
  } else if constexpr (count == 5) {
    auto& [a, b, c, d, e] = aggregate;
    function(a, b, c, d, e);
  } else if constexpr (count == 6) {
    auto& [a, b, c, d, e, f] = aggregate;
    function(a, b, c, d, e, f);
  } else if constexpr (count == 7) {
    auto& [a, b, c, d, e, f, g] = aggregate;
    function(a, b, c, d, e, f, g);
  }
}

}  // namespace smelt::expr

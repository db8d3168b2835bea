// Prints expressions through fmt, which evaluates them, and the commonest types through streams.
#pragma once

#include "smelt/expr/expr.hpp"
#include "smelt/runtime/runtime.hpp"

namespace smelt {
namespace expr {

template <class Derived, Element T>
void as_expression(const Expression<Derived, T>&);

template <class E>
concept AnExpression = requires(const E& e) { expr::as_expression(e); };

template <class T>
concept Streamed = Operand<T> || std::is_same_v<T, Shape> || std::is_same_v<T, Device> || std::is_same_v<T, DType> ||
                   std::is_same_v<T, Explanation> || std::is_same_v<T, Profile>;

struct Printed {
  Printed(const Streamed auto& value) : text(core::format("{}", value)) {}

  std::string text;
};

}  // namespace expr

/// Writes what fmt prints. It is a template that takes the value by conversion, so that a user's own operator wins.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& stream, const expr::Printed& value) {
  return stream << value.text;
}

}  // namespace smelt

template <smelt::expr::AnExpression E>
struct fmt::formatter<E> : smelt::core::TensorFormatter {
  auto format(const E& expression, fmt::format_context& context) const {
    using Tensor = smelt::Tensor<typename E::value_type>;
    if constexpr (requires { expression.defined(); }) {
      if (!expression.defined()) return TensorFormatter::format(Tensor(), context);
    }
    return TensorFormatter::format(Tensor(expression), context);
  }
};

// Gradients are expressions: they are computed when they are evaluated, fuse like any other, and have gradients too.
#pragma once

#include "smelt/expr/backward.hpp"
#include "smelt/expr/conversion.hpp"
#include "smelt/expr/leaves.hpp"
#include "smelt/expr/usage.hpp"
#include "smelt/graph/custom_gradient.hpp"

namespace smelt {

struct GradOptions {
  /// Give an undefined `Lazy` for a variable that is not read, and do not throw.
  bool allow_unused = false;
};

namespace expr {

template <class V>
Variable variable_of(const V& variable) {
  using T = typename V::value_type;
  static_assert(FloatElement<T>, "grad: only floats have gradients, but a variable holds integers or bools");
  if constexpr (requires { memory_of(variable); }) {
    return {memory_of(variable), nullptr};
  } else if constexpr (std::is_same_v<V, Tensor<T>>) {
    return {core::Access::array(variable), nullptr};
  } else {
    static_assert(std::is_same_v<V, Lazy<T>>,
                  "grad: a variable is a Tensor, a Parameter or a Lazy: hold the expression in a Lazy");
    return {nullptr, erase(variable)};
  }
}

/// A parameter may be read in another type than it holds.
template <class V>
Lazy<ElementOf<V>> gradient_for(const Variable& variable, const AnyTree& tree) {
  return converted<ElementOf<V>>(tree, variable.tensor != nullptr ? variable.tensor->dtype : dtype_of<ElementOf<V>>);
}

template <class... Variables>
std::tuple<Lazy<ElementOf<Variables>>...> gradients_by(const AnyTree& output, const AnyTree& cotangent,
                                                       const Variables&... given) {
  const core::Vector<Variable> variables{variable_of(given)...};
  const core::Vector<AnyTree> trees = gradient_trees(output, cotangent, variables, false);
  return [&]<std::size_t... positions>(std::index_sequence<positions...>) {
    return std::make_tuple(gradient_for<Variables>(variables[positions], trees[positions])...);
  }(std::index_sequence_for<Variables...>());
}

template <class V>
std::vector<Lazy<ElementOf<V>>> gradients_by_list(const AnyTree& output, const AnyTree& cotangent,
                                                  const std::vector<V>& list, const GradOptions& options) {
  core::Vector<Variable> variables;
  for (const V& variable : list) variables.push_back(variable_of(variable));
  std::vector<Lazy<ElementOf<V>>> gradients;
  gradients.reserve(list.size());
  for (const AnyTree& tree : gradient_trees(output, cotangent, variables, options.allow_unused)) {
    gradients.push_back(gradient_for<V>(variables[gradients.size()], tree));
  }
  return gradients;
}

struct StopGradient {
  static constexpr std::string_view name = "stop_gradient";
  static graph::Value lower(graph::Value x) { return graph::stop_gradient(x); }
};

struct CotangentOf {
  static constexpr std::string_view name = "custom_gradient";
  static graph::Value lower(graph::Value y);
};

/// Its operands are a result, its cotangent, its inputs, and then their gradients.
struct CustomGradient {
  static constexpr std::string_view name = "custom_gradient";
  static graph::Value lower(std::span<const graph::Value> operands);
};

template <class Gradients>
auto as_tuple(Gradients gradients) {
  if constexpr (Operand<Gradients>) {
    return std::tuple<Gradients>(std::move(gradients));
  } else {
    return gradients;
  }
}

}  // namespace expr

namespace functions {

/// The gradient of `loss`, which has one element, by each variable: a `Tensor`, `nn::Parameter` or `Lazy` it reads.
template <FloatOperand E, Operand... Variables>
std::tuple<Lazy<typename Variables::value_type>...> grad(const E& loss, const Variables&... variables) {
  return expr::gradients_by(expr::erase(loss), nullptr, variables...);
}

template <FloatOperand E, Operand V>
std::vector<Lazy<typename V::value_type>> grad(const E& loss, const std::vector<V>& variables,
                                               const GradOptions& options = {}) {
  return expr::gradients_by_list(expr::erase(loss), nullptr, variables, options);
}
SMELT_USAGE(grad, Floats, "loss, variables...");

/// The gradients of sum(y * cotangent) for a fixed `cotangent` of the shape of `y`: a vector-Jacobian product.
template <FloatOperand E, OperandOf<typename E::value_type> C, Operand... Variables>
std::tuple<Lazy<typename Variables::value_type>...> vjp(const E& y, const C& cotangent, const Variables&... variables) {
  return expr::gradients_by(expr::erase(y), expr::erase(cotangent), variables...);
}

template <FloatOperand E, OperandOf<typename E::value_type> C, Operand V>
std::vector<Lazy<typename V::value_type>> vjp(const E& y, const C& cotangent, const std::vector<V>& variables,
                                              const GradOptions& options = {}) {
  return expr::gradients_by_list(expr::erase(y), expr::erase(cotangent), variables, options);
}
SMELT_USAGE(vjp, Floats, "y, cotangent, variables...");

/// `x`, through which no gradient passes.
auto stop_gradient(Operand auto x) { return expr::make_expr(expr::StopGradient{}, std::move(x)); }
SMELT_UNARY_USAGE(stop_gradient, Tensors, "x");

/// `y`, with a gradient of your own. `rule` is called once, here, with a `Lazy` for the cotangent of `y`, and returns
/// the gradient of each input: an expression, or a tuple of them. Nothing else that `y` reads gets a gradient from it.
template <FloatOperand E, class Rule, FloatOperand... Inputs>
Lazy<typename E::value_type> custom_gradient(const E& y, const Rule& rule, const Inputs&... inputs) {
  const Lazy<typename E::value_type>& value = y;
  const Lazy<typename E::value_type> cotangent = expr::make_expr(expr::CotangentOf{}, value);
  const auto attach = [&](const auto&... gradients) {
    static_assert(sizeof...(gradients) == sizeof...(inputs), "custom_gradient: the rule must give one for each input");
    return expr::make_expr(expr::CustomGradient{}, value, cotangent, inputs..., gradients...);
  };
  return std::apply(attach, expr::as_tuple(rule(cotangent)));
}

}  // namespace functions
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/expr/grad.ipp"
#endif

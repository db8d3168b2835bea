// What tells one optimiser from another: a formula for one parameter's new value, and the state that it keeps.
#pragma once

#include <functional>

#include "smelt/expr/updates.hpp"
#include "smelt/nn/module.hpp"
#include "smelt/ops/checks.hpp"

namespace smelt::nn::internal {

struct Write {
  core::ArrayHandle destination;
  expr::AnyTree source;
};

/// `value`, whose evaluation also makes the writes.
inline expr::AnyTree with_writes(const expr::AnyTree& value, const std::vector<Write>& writes) {
  auto* const tree = new expr::UpdatingTree(value);
  expr::AnyTree result = expr::ErasedTree::share(tree);
  for (const auto& [destination, source] : writes) tree->add(destination, source);
  return result;
}

/// Null for a parameter that has none.
struct Gradient {
  expr::AnyTree tree;
  DType dtype = DType::f32;
};

/// A gradient, which must not broadcast to its parameter.
struct GradientOf {
  static constexpr std::string_view name = "step";

  static graph::Value lower(graph::Value gradient, graph::Value parameter) {
    return ops::require_shape(gradient, "gradient of a parameter", parameter.shape());
  }
};

/// One parameter's part in a step. `Real` is the type of its state and its arithmetic.
template <FloatElement Real>
struct Update {
  Lazy<Real> weight;
  Lazy<Real> gradient;
  Lazy<Real> rate;
  double weight_decay = 0;
  const Module& state;
  std::vector<Write>& writes;

  Lazy<Real> read(const char* name) const { return state.get_buffer<Real>(name); }
  Lazy<Real> write(const char* name, Lazy<Real> value) const {
    writes.push_back({core::Access::array(state.get_buffer<Real>(name).tensor()), expr::erase(value)});
    return value;
  }

  /// How many steps the parameter has taken before this one.
  Lazy<Real> steps() const { return cast<Real>(state.get_buffer<std::int64_t>("step")); }

  /// The gradient with that of an L2 penalty.
  Lazy<Real> penalized_gradient() const {
    if (weight_decay == 0) return gradient;
    return gradient + weight_decay * weight;
  }
};

struct UpdateRule {
  template <FloatElement Real>
  using Formula = std::function<Lazy<Real>(const Update<Real>&)>;

  /// It takes an `Update` of either type, and gives the new weight.
  void set_formula(const auto& formula) { formulas = {formula, formula}; }

  template <FloatElement Real>
  Lazy<Real> new_weight(const Update<Real>& update) const {
    return std::get<Formula<Real>>(formulas)(update);
  }

  const char* name = "";
  double lr = 0;
  double weight_decay = 0;
  /// Its tensors of the parameter's shape, which start at zero.
  std::vector<std::string> buffers = {};
  bool counts_steps = false;
  std::pair<Formula<float>, Formula<double>> formulas = {};
};

}  // namespace smelt::nn::internal

#pragma once

#include "smelt/expr/recompute.hpp"
#include "smelt/nn/module.hpp"

namespace smelt::nn {

/// The same module, with the same state dict, whose calls go through `recompute`.
template <std::derived_from<Module> M>
class Recomputed : public M {
 public:
  explicit Recomputed(const M& module) : M(module) { internal::named_state(module); }

  auto operator()(const auto&... inputs) const { return smelt::recompute(static_cast<const M&>(*this), inputs...); }
};

}  // namespace smelt::nn

// Between an image and the columns that hold its sliding windows. The batch axis may be left out.
#pragma once

#include "smelt/ops/pointwise.hpp"
#include "smelt/ops/spatial.hpp"

namespace smelt {

struct FoldOptions {
  PerAxis kernel = {};
  PerAxis dilation = 1;
  Padding padding = 0;
  PerAxis stride = 1;
};

namespace ops {

struct Unfold {
  static constexpr std::string_view name = "unfold";
  FoldOptions options;

  Value lower(Value x) const;
};

struct Fold {
  static constexpr std::string_view name = "fold";
  PerAxis size;
  FoldOptions options;

  Value lower(Value x) const;
};

}  // namespace ops

namespace functions {

/// From x [batch, channels, height, width] to [batch, channels * taps, windows], with zeros for the padding.
auto unfold(Operand auto x, const FoldOptions& options) { return ops::make_expr(ops::Unfold{options}, std::move(x)); }
SMELT_USAGE(unfold, Tensors, "x, options");

/// From x [batch, channels * taps, windows] to images of `size`, summing where the windows overlap.
auto fold(NumericOperand auto x, const PerAxis& size, const FoldOptions& options) {
  return ops::make_expr(ops::Fold{size, options}, std::move(x));
}
SMELT_USAGE(fold, Numbers, "x, size, options");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/folding.ipp"
#endif

// Rearrangements. They move nothing: whatever reads them reads their operand at other indices.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {
namespace ops {

struct Reshape {
  static constexpr std::string_view name = "reshape";
  Shape shape;

  Value lower(Value x) const { return graph::reshape(x, shape); }
};

struct Flatten {
  static constexpr std::string_view name = "flatten";
  std::int64_t first = 0;
  std::int64_t last = -1;

  Value lower(Value x) const;
};

struct Permute {
  static constexpr std::string_view name = "permute";
  Axes order;

  Value lower(Value x) const { return view(x, core::permute_view(x.shape(), order)); }
};

struct Transpose {
  static constexpr std::string_view name = "transpose";
  std::int64_t first = 0;
  std::int64_t second = 0;

  Value lower(Value x) const { return view(x, core::transpose_view(x.shape(), first, second)); }
};

struct Slice {
  static constexpr std::string_view name = "slice";
  std::int64_t axis = 0;
  SliceOptions range;

  Value lower(Value x) const { return view(x, core::slice_view(x.shape(), axis, range)); }
};

struct Select {
  static constexpr std::string_view name = "select";
  std::int64_t axis = 0;
  std::int64_t index = 0;

  Value lower(Value x) const { return view(x, core::select_view(x.shape(), axis, index)); }
};

struct Squeeze {
  static constexpr std::string_view name = "squeeze";
  std::int64_t axis = 0;

  Value lower(Value x) const { return graph::squeeze(x, axis); }
};

struct Unsqueeze {
  static constexpr std::string_view name = "unsqueeze";
  std::int64_t axis = 0;

  Value lower(Value x) const { return graph::unsqueeze(x, axis); }
};

struct Expand {
  static constexpr std::string_view name = "expand";
  Shape shape;

  Value lower(Value x) const { return view(x, core::expand_view(x.shape(), shape)); }
};

}  // namespace ops

/// The same elements in row-major order under another shape, in which one extent may be -1.
auto reshape(Operand auto x, Shape shape) { return ops::make_expr(ops::Reshape{std::move(shape)}, std::move(x)); }
SMELT_USAGE(reshape, Tensors, "x, shape");

/// Joins the axes from `first` to `last` into one.
auto flatten(Operand auto x, std::int64_t first = 0, std::int64_t last = -1) {
  return ops::make_expr(ops::Flatten{first, last}, std::move(x));
}
SMELT_UNARY_USAGE(flatten, Tensors, "x, [first], [last]");

/// Axis i of the result is axis `order[i]` of `x`.
auto permute(Operand auto x, Axes order) { return ops::make_expr(ops::Permute{std::move(order)}, std::move(x)); }
SMELT_USAGE(permute, Tensors, "x, order");

/// Swaps two axes.
auto transpose(Operand auto x, std::int64_t first, std::int64_t second) {
  return ops::make_expr(ops::Transpose{first, second}, std::move(x));
}
SMELT_USAGE(transpose, Tensors, "x, first, second");

/// Python's `x[start:stop:step]` along `axis`.
auto slice(Operand auto x, std::int64_t axis, const SliceOptions& range) {
  return ops::make_expr(ops::Slice{axis, range}, std::move(x));
}
SMELT_USAGE(slice, Tensors, "x, axis, options");

/// One position along `axis`, which is dropped.
auto select(Operand auto x, std::int64_t axis, std::int64_t index) {
  return ops::make_expr(ops::Select{axis, index}, std::move(x));
}
SMELT_USAGE(select, Tensors, "x, axis, index");

/// Drops `axis` if its extent is 1.
auto squeeze(Operand auto x, std::int64_t axis) { return ops::make_expr(ops::Squeeze{axis}, std::move(x)); }
SMELT_USAGE(squeeze, Tensors, "x, axis");

/// Inserts an axis of extent 1.
auto unsqueeze(Operand auto x, std::int64_t axis) { return ops::make_expr(ops::Unsqueeze{axis}, std::move(x)); }
SMELT_USAGE(unsqueeze, Tensors, "x, axis");

/// Broadcasts to `shape`, in which -1 keeps an extent.
auto expand(Operand auto x, Shape shape) { return ops::make_expr(ops::Expand{std::move(shape)}, std::move(x)); }
SMELT_USAGE(expand, Tensors, "x, shape");

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/views.ipp"
#endif

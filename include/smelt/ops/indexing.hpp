// Reading and writing at indices that are data. An index out of range touches no memory: on a CPU the evaluation
// throws, and on a GPU a read of its results.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

enum class ScatterReduction { sum, prod, mean, amax, amin };

struct ScatterOptions {
  /// Whether an element that receives values counts its old one among them.
  bool include_self = true;
};

struct EmbeddingOptions {
  /// The row that stands for padding. As in PyTorch it is read like any other, unless `zero_padding` is set.
  std::optional<std::int64_t> padding_idx = std::nullopt;
  /// Give zeros for `padding_idx` whatever its row holds, as Paddle does.
  bool zero_padding = false;
};

namespace ops {

template <class E>
concept Positions = NumericOperand<E> && !FloatOperand<E>;

struct Gather {
  static constexpr std::string_view name = "gather";
  std::int64_t axis = 0;

  Value lower(Value x, Value index) const;
};

struct TakeAlongDim {
  static constexpr std::string_view name = "take_along_dim";
  std::int64_t axis = 0;

  Value lower(Value x, Value indices) const;
};

struct IndexSelect {
  static constexpr std::string_view name = "index_select";
  std::int64_t axis = 0;

  Value lower(Value x, Value index) const;
};

Value lower_scatter(Value x, std::int64_t axis, Value index, Value source, std::optional<ScatterReduction> reduction,
                    const ScatterOptions& options);

struct Scatter {
  static constexpr std::string_view name = "scatter";
  std::int64_t axis = 0;

  Value lower(Value x, Value index, Value source) const { return lower_scatter(x, axis, index, source, {}, {}); }
};

template <bool only_adds>
struct ScatterReduce {
  static constexpr std::string_view name = only_adds ? "scatter_add" : "scatter_reduce";
  std::int64_t axis = 0;
  ScatterReduction reduction = ScatterReduction::sum;
  ScatterOptions options = {};

  Value lower(Value x, Value index, Value source) const {
    return lower_scatter(x, axis, index, source, reduction, options);
  }
};

Value lower_index_update(Value x, std::int64_t axis, Value index, Value source, std::optional<MapOp> combine);

template <bool adds>
struct IndexUpdate {
  static constexpr std::string_view name = adds ? "index_add" : "index_copy";
  std::int64_t axis = 0;

  Value lower(Value x, Value index, Value source) const {
    return lower_index_update(x, axis, index, source, adds ? std::optional(MapOp::add) : std::nullopt);
  }
};

template <class Op, class X, class I, class Source>
auto make_update(Op op, X&& x, I&& index, Source&& source) {
  using T = expr::ElementOf<X>;
  static_assert(!Operand<std::remove_cvref_t<Source>> || OperandOf<std::remove_cvref_t<Source>, T>,
                "the operands have different element types: convert one with smelt::cast<T>()");
  return make_expr(op, std::forward<X>(x), std::forward<I>(index), expr::as_operand<T>(std::forward<Source>(source)));
}

struct Embedding {
  static constexpr std::string_view name = "embedding";
  EmbeddingOptions options;

  Value lower(Value weight, Value indices) const;
};

struct OneHot {
  static constexpr std::string_view name = "one_hot";
  template <class>
  using Result = std::int64_t;
  std::int64_t classes = 0;

  Value lower(Value x) const;
};

struct SequenceMask {
  static constexpr std::string_view name = "sequence_mask";
  template <class>
  using Result = bool;
  std::int64_t longest = 0;

  Value lower(Value lengths) const;
};

struct GatherTree {
  static constexpr std::string_view name = "gather_tree";
  static Value lower(Value ids, Value parents);
};

}  // namespace ops

namespace functions {

/// result[i, k, j] = x[i, index[i, k, j], j], in the shape of `index`, which on other axes may be smaller than `x`.
auto gather(Operand auto x, std::int64_t axis, ops::Positions auto index) {
  return ops::make_expr(ops::Gather{axis}, std::move(x), std::move(index));
}
SMELT_USAGE(gather, Tensors, "x, axis, index");
SMELT_MISUSE(gather, "the indices must be " SMELT_NEEDS_Integers, auto..., auto..., expr::AnyOperand, expr::AnyArgument,
             expr::WrongIndices, ...);

/// The same, but the other axes broadcast, and a negative index counts from the end.
auto take_along_dim(Operand auto x, ops::Positions auto indices, std::int64_t axis) {
  return ops::make_expr(ops::TakeAlongDim{axis}, std::move(x), std::move(indices));
}
SMELT_USAGE(take_along_dim, Tensors, "x, indices, axis");
SMELT_MISUSE(take_along_dim, "the indices must be " SMELT_NEEDS_Integers, auto..., expr::AnyOperand, expr::WrongIndices,
             ...);

/// result[i, k, j] = x[i, index[k], j].
auto index_select(Operand auto x, std::int64_t axis, ops::Positions auto index) {
  return ops::make_expr(ops::IndexSelect{axis}, std::move(x), std::move(index));
}
SMELT_USAGE(index_select, Tensors, "x, axis, index");
SMELT_MISUSE(index_select, "the indices must be " SMELT_NEEDS_Integers, auto..., auto..., expr::AnyOperand,
             expr::AnyArgument, expr::WrongIndices, ...);

/// `x` after result[i, index[i, k, j], j] = source[i, k, j] for each k in turn, so the last of equal indices wins.
/// `index` may be smaller than `source`, and on other axes than `x`. The source may be a number.
auto scatter(Operand auto x, std::int64_t axis, ops::Positions auto index, expr::OperandOrNumber auto source) {
  return ops::make_update(ops::Scatter{axis}, std::move(x), std::move(index), std::move(source));
}
SMELT_USAGE(scatter, Tensors, "x, axis, index, source");
SMELT_MISUSE(scatter, "the indices must be " SMELT_NEEDS_Integers, auto..., auto..., expr::AnyOperand,
             expr::AnyArgument, expr::WrongIndices, ...);

/// The same with +=. Sums are taken in order, so they are the same in every run.
auto scatter_add(NumericOperand auto x, std::int64_t axis, ops::Positions auto index,
                 expr::OperandOrNumber auto source) {
  return ops::make_update(ops::ScatterReduce<true>{axis}, std::move(x), std::move(index), std::move(source));
}
SMELT_USAGE(scatter_add, Numbers, "x, axis, index, source");
SMELT_MISUSE(scatter_add, "the indices must be " SMELT_NEEDS_Integers, auto..., auto..., expr::AnyOperand,
             expr::AnyArgument, expr::WrongIndices, ...);

/// The same with another reduction. A mean of integers rounds down.
auto scatter_reduce(NumericOperand auto x, std::int64_t axis, ops::Positions auto index,
                    expr::OperandOrNumber auto source, ScatterReduction reduction, const ScatterOptions& options = {}) {
  return ops::make_update(ops::ScatterReduce<false>{axis, reduction, options}, std::move(x), std::move(index),
                          std::move(source));
}
SMELT_USAGE(scatter_reduce, Numbers, "x, axis, index, source, reduction, [options]");
SMELT_MISUSE(scatter_reduce, "the indices must be " SMELT_NEEDS_Integers, auto..., auto..., expr::AnyOperand,
             expr::AnyArgument, expr::WrongIndices, ...);

/// `x` after result[i, index[k], j] += source[i, k, j] for each k in turn.
auto index_add(NumericOperand auto x, std::int64_t axis, ops::Positions auto index, Operand auto source) {
  return ops::make_update(ops::IndexUpdate<true>{axis}, std::move(x), std::move(index), std::move(source));
}
SMELT_USAGE(index_add, Numbers, "x, axis, index, source");
SMELT_MISUSE(index_add, "the indices must be " SMELT_NEEDS_Integers, auto..., auto..., expr::AnyOperand,
             expr::AnyArgument, expr::WrongIndices, ...);

/// The same with =.
auto index_copy(Operand auto x, std::int64_t axis, ops::Positions auto index, Operand auto source) {
  return ops::make_update(ops::IndexUpdate<false>{axis}, std::move(x), std::move(index), std::move(source));
}
SMELT_USAGE(index_copy, Tensors, "x, axis, index, source");
SMELT_MISUSE(index_copy, "the indices must be " SMELT_NEEDS_Integers, auto..., auto..., expr::AnyOperand,
             expr::AnyArgument, expr::WrongIndices, ...);

/// The row of `weight` [rows, features] for each of `indices`, on a new last axis.
auto embedding(ops::Positions auto indices, Operand auto weight, const EmbeddingOptions& options = {}) {
  return ops::make_expr(ops::Embedding{options}, std::move(weight), std::move(indices));
}
SMELT_USAGE(embedding, Integers, "indices, weight, [options]");

/// On a new last axis, an i64 1 at each element's class and 0 at the others.
auto one_hot(ops::Positions auto x, std::int64_t num_classes) {
  return ops::make_expr(ops::OneHot{num_classes}, std::move(x));
}
SMELT_USAGE(one_hot, Integers, "x, num_classes");

/// On a new last axis of `max_length`, whether each position is less than the length.
auto sequence_mask(ops::Positions auto lengths, std::int64_t max_length) {
  return ops::make_expr(ops::SequenceMask{max_length}, std::move(lengths));
}
SMELT_USAGE(sequence_mask, Integers, "lengths, max_length");

/// The whole sequence of each final beam, from the token that each beam chose at each step and the beam that it
/// extended. All three are [time, batch, beams].
auto gather_tree(ops::Positions auto ids, ops::Positions auto parents) {
  return ops::make_expr(ops::GatherTree{}, std::move(ids), std::move(parents));
}
SMELT_USAGE(gather_tree, Integers, "ids, parents");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/indexing.ipp"
#endif

// Operators that depend on the order of elements: running totals, the places of extremes, and sorting.
#pragma once

#include "smelt/ops/reduction.hpp"

namespace smelt {

struct SortOptions {
  bool descending = false;
};

struct TopkOptions {
  bool largest = true;
};

/// Elements, and where along the axis they came from. Evaluate both together to sort only once.
template <Element T>
struct Sorted {
  Lazy<T> values;
  Lazy<std::int64_t> indices;
};

namespace ops {

Value lower_scan(MapOp op, Value x, std::int64_t axis);
Value lower_arg_reduction(MapOp op, Value x, std::optional<std::int64_t> axis, bool keepdim);
Value lower_sort(Value x, std::int64_t axis, bool descending, std::optional<std::int64_t> count, bool gives_indices);

template <MapOp op>
struct Scan {
  static constexpr std::string_view name = op == MapOp::add ? "cumsum" : "cumprod";
  template <class T>
  using Result = std::conditional_t<FloatElement<T>, T, std::int64_t>;
  std::int64_t axis = 0;

  Value lower(Value x) const { return lower_scan(op, x, axis); }
};

template <MapOp op>
struct ArgReduce {
  static constexpr std::string_view name = op == MapOp::maximum ? "argmax" : "argmin";
  template <class>
  using Result = std::int64_t;
  std::optional<std::int64_t> axis = std::nullopt;
  bool keepdim = false;

  Value lower(Value x) const { return lower_arg_reduction(op, x, axis, keepdim); }
};

enum class Sorter { sort, argsort, topk };

template <Sorter sorter, bool gives_indices>
struct Sort {
  static constexpr std::string_view name = std::array{"sort", "argsort", "topk"}[static_cast<int>(sorter)];
  template <class T>
  using Result = std::conditional_t<gives_indices, std::int64_t, T>;
  std::int64_t axis = -1;
  bool descending = false;
  std::optional<std::int64_t> count = std::nullopt;

  Value lower(Value x) const { return lower_sort(x, axis, descending, count, gives_indices); }
};

template <Sorter sorter, Element T>
Sorted<T> make_sorted(const Lazy<T>& x, std::int64_t axis, bool descending, std::optional<std::int64_t> count) {
  return {make_expr(Sort<sorter, false>{axis, descending, count}, x),
          make_expr(Sort<sorter, true>{axis, descending, count}, x)};
}

}  // namespace ops

namespace functions {

/// The sum of each element and all before it along `axis`. Integers and booleans are summed as i64.
auto cumsum(Operand auto x, std::int64_t axis) {
  return ops::make_expr(ops::Scan<ops::MapOp::add>{axis}, std::move(x));
}
SMELT_USAGE(cumsum, Tensors, "x, axis");

/// The same for products.
auto cumprod(Operand auto x, std::int64_t axis) {
  return ops::make_expr(ops::Scan<ops::MapOp::multiply>{axis}, std::move(x));
}
SMELT_USAGE(cumprod, Tensors, "x, axis");

/// The first position of the largest element or of a NaN, as an i64. Without an axis it is a row-major position.
auto argmax(Operand auto x) { return ops::make_expr(ops::ArgReduce<ops::MapOp::maximum>{}, std::move(x)); }
auto argmax(Operand auto x, std::int64_t axis, ReduceOptions options = {}) {
  return ops::make_expr(ops::ArgReduce<ops::MapOp::maximum>{axis, options.keepdim}, std::move(x));
}
SMELT_UNARY_USAGE(argmax, Tensors, "x, [axis], [options]");

/// The same for the smallest element or a NaN.
auto argmin(Operand auto x) { return ops::make_expr(ops::ArgReduce<ops::MapOp::minimum>{}, std::move(x)); }
auto argmin(Operand auto x, std::int64_t axis, ReduceOptions options = {}) {
  return ops::make_expr(ops::ArgReduce<ops::MapOp::minimum>{axis, options.keepdim}, std::move(x));
}
SMELT_UNARY_USAGE(argmin, Tensors, "x, [axis], [options]");

/// Sorts along `axis`. Equal elements keep their order, and NaN is the largest.
auto sort(Operand auto x, std::int64_t axis = -1, SortOptions options = {}) {
  return ops::make_sorted<ops::Sorter::sort>(Lazy(std::move(x)), axis, options.descending, {});
}
SMELT_UNARY_USAGE(sort, Tensors, "x, [axis], [options]");

/// The indices of `sort`.
auto argsort(Operand auto x, std::int64_t axis = -1, SortOptions options = {}) {
  return ops::make_expr(ops::Sort<ops::Sorter::argsort, true>{axis, options.descending}, std::move(x));
}
SMELT_UNARY_USAGE(argsort, Tensors, "x, [axis], [options]");

/// The first `k` of a sort, which is descending if the largest are wanted.
auto topk(Operand auto x, std::int64_t k, std::int64_t axis = -1, TopkOptions options = {}) {
  return ops::make_sorted<ops::Sorter::topk>(Lazy(std::move(x)), axis, options.largest, k);
}
SMELT_USAGE(topk, Tensors, "x, k, [axis], [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/ordering.ipp"
#endif

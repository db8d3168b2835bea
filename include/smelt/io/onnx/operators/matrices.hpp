// Products and determinants of matrices.
#pragma once

#include "smelt/graph/loop.hpp"
#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

inline Value gemm(const Call& call) {
  const auto factor = [&](int input, const char* is_transposed) {
    const Value x = input == 0 && call.opset >= 29 ? call.ranked(input, 1) : call.ranked(input, 2, 2);
    return call.flag(is_transposed) && x.rank() > 1 ? transpose(x, -2, -1) : x;
  };
  const auto scaled = [&](Value x, const char* name) {
    const double scale = call.real(name, 1);
    if (scale == 1) return widen(x);
    return core::is_float(x.dtype()) ? widen(x) * scale : cast(cast(x, DType::f64) * scale, x.dtype());
  };
  Value y = scaled(ops::Matmul::lower(factor(0, "transA"), factor(1, "transB")), "alpha");
  if (call.has(2) && call.real("beta", 1) != 0) y = y + broadcast_to(scaled(call.like_first(2), "beta"), y.shape());
  return cast(y, call[0].dtype());
}

/// Each row meets the matrices that it picks.
inline Value grouped_matmul(const Call& call) {
  const Value rows = call.ranked(0, 2, 2);
  const Value weights = call.flag("transB") ? transpose(call.ranked(1, 3, 3), 1, 2) : call.ranked(1, 3, 3);
  const Value picks = ops::require_shape(call[2], "group_indices", {rows.shape()[0], call.ranked(2, 2, 2).shape()[1]});
  const Value matrices = gather(unsqueeze(weights, 0), 1, reshape(picks, joined(picks.shape().extents(), {1, 1})));
  const Value y = squeeze(ops::Matmul::lower(unsqueeze(unsqueeze(rows, 1), 1), matrices), 2);
  if (!call.has(3)) return y;
  return y + ops::Embedding{}.lower(ops::require_shape(call[3], "bias", {weights.shape()[0], y.shape()[2]}), picks);
}

inline Value einsum(const Call& call) {
  // Finding the order of the products takes time in the fourth power of their number.
  constexpr int most_operands = 32;
  if (call.inputs() > most_operands) core::fail("it has more than {} operands", most_operands);
  return ops::Einsum{call.text("equation")}.lower(call.tensors());
}

/// The determinants [..., 1, 1] of matrices with elements, by Gaussian elimination with a column in each step of a
/// loop.
inline Value eliminate(Value x, bool pivots_completely) {
  const int rows = x.rank() - 2;
  const int columns = x.rank() - 1;
  graph::LoopBuilder loop(x.graph(), x.shape()[rows]);
  Value matrix = loop.carry(x);
  Value product = loop.carry(broadcast_to(x.literal(1), joined(extents_of(x, 0, rows), {1, 1})));
  const auto pick = [](Value from, int axis, Value place) {
    return gather(from, axis, place, graph::OutOfRange::zero);
  };
  const Value step = along(loop.step(), 0, x.rank());
  const Value row = positions(matrix, rows);
  if (pivots_completely) {
    const Value column = positions(matrix, columns);
    const Value sizes = reduce(MapOp::maximum, where((row < step) | (column < step), -1, magnitude(matrix)), {rows});
    const Value best = arg_reduce(MapOp::maximum, sizes, columns);
    matrix = where(equal(column, step), pick(matrix, columns, best),
                   where(equal(column, best), pick(matrix, columns, step), matrix));
    product = where(equal(best, step), product, -product);
  }
  const Value best = arg_reduce(MapOp::maximum, where(row < step, -1, magnitude(pick(matrix, columns, step))), rows);
  const Value pivot_row = pick(matrix, rows, best);
  const Value pivot = pick(pivot_row, columns, step);
  const Value swapped = where(equal(row, best), pick(matrix, rows, step), matrix);
  const Value factor = where((row > step) & map(MapOp::not_equal, pivot, 0), pick(swapped, columns, step) / pivot, 0);
  return loop.finish({swapped - factor * pivot_row, product * where(equal(best, step), pivot, -pivot)}, {}).carried[1];
}

inline Value determinant(const Call& call) {
  const Value x = widen(call.ranked(0, 2));
  if (x.shape()[-2] != x.shape()[-1]) core::fail("the matrices {} must be square", x.shape());
  const Integers batch = extents_of(x, 0, x.rank() - 2);
  if (x.shape().numel() == 0) return broadcast_to(call[0].literal(1), batch);
  // A singular matrix has the right gradient only if its pivots of zero come last.
  return cast(reshape(ops::differentiated_as(eliminate(x, false), eliminate(x, true)), batch), call[0].dtype());
}

inline constexpr Operator matrix_operators[] = {
    {"MatMul", 2, Takes::numbers, "", [](const Call& call) { return ops::Matmul::lower(call[0], call[1]); }},
    {"Gemm", 3, Takes::numbers, "alpha beta broadcast transA transB", gemm},
    {"GroupedMatMul", 4, Takes::floats, "transB", grouped_matmul},
    {"Einsum", Operator::many, Takes::numbers, "equation", einsum},
    {"Det", 1, Takes::floats, "", determinant},
};

}  // namespace smelt::io::onnx

// The scalar operations that `map` and `reduce` apply.
#pragma once

#include <array>

#include "smelt/core/number.hpp"

namespace smelt::graph {

/// Integers wrap. Their division rounds towards zero, and gives zero for a zero divisor.
/// `minimum` and `maximum` return a NaN operand. `round` takes ties to even.
/// A shift by a count that is negative, or the width or more, shifts all bits out.
enum class MapOp : std::uint8_t {
  // clang-format off
  cast, negate, abs, floor, ceil, round, trunc, logical_not, bits,
  add, subtract, multiply, minimum, maximum, logical_and, logical_or, logical_xor, shift_left, shift_right, select,
  equal, not_equal, less, less_equal,
  divide, sqrt,
  exp, expm1, log, log1p, tanh, erf, sin, cos, pow, normal_cdf,
  // clang-format on
};

struct MapOpInfo {
  enum class Kind : std::uint8_t { plain, comparison, transcendental };

  MapOp op;
  const char* name;
  Kind kind = Kind::plain;
  int instructions = 1;  // roughly
};

inline constexpr auto map_ops = [] {
  using enum MapOp;
  using enum MapOpInfo::Kind;
  // clang-format off
  return std::to_array<MapOpInfo>({
      {cast, "cast"}, {negate, "negate"}, {abs, "abs"}, {floor, "floor"}, {ceil, "ceil"}, {round, "round"},
      {trunc, "trunc"}, {logical_not, "logical_not"}, {bits, "bits"},
      {add, "add"}, {subtract, "subtract"}, {multiply, "multiply"}, {minimum, "minimum"}, {maximum, "maximum"},
      {logical_and, "logical_and"}, {logical_or, "logical_or"}, {logical_xor, "logical_xor"},
      {shift_left, "shift_left"}, {shift_right, "shift_right"}, {select, "where"},
      {equal, "equal", comparison}, {not_equal, "not_equal", comparison},
      {less, "less", comparison}, {less_equal, "less_equal", comparison},
      {divide, "divide", plain, 6}, {sqrt, "sqrt", plain, 6},
      {exp, "exp", transcendental, 16}, {expm1, "expm1", transcendental, 16},
      {log, "log", transcendental, 16}, {log1p, "log1p", transcendental, 16},
      {tanh, "tanh", transcendental, 16}, {erf, "erf", transcendental, 16},
      {sin, "sin", transcendental, 16}, {cos, "cos", transcendental, 16},
      {pow, "pow", transcendental, 60}, {normal_cdf, "normal_cdf", transcendental, 16}});
  // clang-format on
}();

constexpr const MapOpInfo& info_of(MapOp op) { return map_ops[static_cast<int>(op)]; }

static_assert([] {
  for (const MapOpInfo& row : map_ops) {
    if (&info_of(row.op) != &row) return false;
  }
  return true;
}());

constexpr bool is_comparison(MapOp op) { return info_of(op).kind == MapOpInfo::Kind::comparison; }
constexpr bool is_transcendental(MapOp op) { return info_of(op).kind == MapOpInfo::Kind::transcendental; }
constexpr const char* name_of(MapOp op) { return info_of(op).name; }

/// Roughly how many instructions an operation takes.
constexpr int cost_of(MapOp op) { return info_of(op).instructions; }

/// A sum of more terms than this, which must be added one after another, is kept in f64.
inline constexpr std::int64_t longest_f32_chain = 256;

/// Scores stay on chip between two contractions that are at most so wide: the first in its depth, and the second in
/// what each score is multiplied by.
inline constexpr std::int64_t most_nested_features = 256;

/// The value that a reduction with `op` (add, multiply, minimum or maximum) starts from.
inline core::Number identity_of(MapOp op, DType type) {
  if (op == MapOp::minimum) return core::Number::highest(type);
  if (op == MapOp::maximum) return core::Number::lowest(type);
  return core::Number::of(type, op == MapOp::multiply ? 1.0 : 0.0);
}

}  // namespace smelt::graph

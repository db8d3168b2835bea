// Operators that make a tensor larger: padding and concatenation.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

enum class PadMode { constant, reflect, replicate, circular };

struct PadOptions {
  PadMode mode = PadMode::constant;
  /// For the constant mode. An integer type must hold it exactly.
  double value = 0;
};

namespace ops {

struct Pad {
  static constexpr std::string_view name = "pad";
  std::vector<std::int64_t> widths;
  PadOptions options;

  Value lower(Value x) const;
};

struct Concat {
  static constexpr std::string_view name = "concat";
  std::int64_t axis = 0;

  Value lower(std::span<const Value> parts) const;
};

}  // namespace ops

/// Pads as PyTorch does: `widths` is {before, after} for the last axis, then for the one before it, and so on.
/// A negative width crops.
auto pad(Operand auto x, std::vector<std::int64_t> widths, const PadOptions& options = {}) {
  return ops::make_expr(ops::Pad{std::move(widths), options}, std::move(x));
}
SMELT_USAGE(pad, Tensors, "x, widths, [options]");

/// Joins operands along `axis`; their other extents must agree.
template <Element T>
auto concat(std::vector<Lazy<T>> parts, std::int64_t axis = 0) {
  return ops::make_expr(ops::Concat{axis}, expr::List<T>{std::move(parts)});
}

/// The same for tensors, or for expressions of one kind.
template <Operand E>
auto concat(const std::vector<E>& parts, std::int64_t axis = 0)
  requires(!std::is_same_v<E, Lazy<typename E::value_type>>)
{
  return concat(std::vector<Lazy<typename E::value_type>>(parts.begin(), parts.end()), axis);
}

/// For `concat({a, b}, axis)`. Operands of different kinds need the type: `concat<float>({a, relu(b)}, axis)`.
template <Operand E>
auto concat(std::initializer_list<E> parts, std::int64_t axis = 0) {
  return concat(std::vector<Lazy<typename E::value_type>>(parts.begin(), parts.end()), axis);
}
SMELT_MISUSE(concat,
             "an argument is missing, misplaced or of a wrong type. Write concat({a, b}, [axis]), or concat<float>({a, "
             "relu(b)}, [axis]) for parts of different kinds",
             expr::AnyArgument, ...);

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/padding.ipp"
#endif

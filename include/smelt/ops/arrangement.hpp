// Cutting a tensor into parts, stacking parts, and reversing, rotating, repeating and masking axes.
#pragma once

#include "smelt/ops/views.hpp"

namespace smelt {
namespace ops {

struct Stack {
  static constexpr std::string_view name = "stack";
  std::int64_t axis = 0;

  Value lower(std::span<const Value> parts) const;
};

struct Flip {
  static constexpr std::string_view name = "flip";
  Axes axes;

  Value lower(Value x) const;
};

struct Roll {
  static constexpr std::string_view name = "roll";
  std::vector<std::int64_t> shifts;
  std::optional<Axes> axes;

  Value lower(Value x) const;
};

struct Tile {
  static constexpr std::string_view name = "tile";
  std::vector<std::int64_t> repeats;

  Value lower(Value x) const;
};

struct RepeatInterleave {
  static constexpr std::string_view name = "repeat_interleave";
  std::int64_t repeats = 1;
  std::optional<std::int64_t> axis;

  Value lower(Value x) const;
};

struct Unflatten {
  static constexpr std::string_view name = "unflatten";
  std::int64_t axis = 0;
  Shape extents;

  Value lower(Value x) const;
};

Value keep_triangle(Value x, std::int64_t diagonal, bool upper);

template <bool upper>
struct Triangle {
  static constexpr std::string_view name = upper ? "triu" : "tril";
  std::int64_t diagonal = 0;

  Value lower(Value x) const { return keep_triangle(x, diagonal, upper); }
};

/// Each part is an expression of its own, so a long axis that takes no memory could still exhaust it.
std::int64_t few_parts(std::string_view caller, std::int64_t count);

// The extents of the parts into which `axis` of `shape` is cut.
std::vector<std::int64_t> parts_of_size(const Shape& shape, std::int64_t axis, std::int64_t size);
std::vector<std::int64_t> parts_of_sizes(const Shape& shape, std::int64_t axis, std::vector<std::int64_t> sizes);
std::vector<std::int64_t> parts_of_count(const Shape& shape, std::int64_t axis, std::int64_t count);

template <Element T>
std::vector<Lazy<T>> cut_into(const Lazy<T>& x, std::int64_t axis, const std::vector<std::int64_t>& sizes) {
  std::vector<Lazy<T>> parts;
  parts.reserve(sizes.size());
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    parts.emplace_back(make_expr(Slice{axis, {start, start + size}}, x));
    start += size;
  }
  return parts;
}

}  // namespace ops

namespace functions {

/// A vector of the parts of `size` along `axis`. The last may be shorter.
auto split(Operand auto x, std::int64_t size, std::int64_t axis = 0) {
  const Lazy whole = std::move(x);
  return ops::cut_into(whole, axis, ops::parts_of_size(whole.shape(), axis, size));
}

/// A vector of parts with the given sizes, of which one may be -1 for the rest.
auto split(Operand auto x, std::vector<std::int64_t> sizes, std::int64_t axis = 0) {
  const Lazy whole = std::move(x);
  return ops::cut_into(whole, axis, ops::parts_of_sizes(whole.shape(), axis, std::move(sizes)));
}
SMELT_USAGE(split, Tensors, "x, size or sizes, [axis]");

/// `split` with the least size that makes at most `count` parts.
auto chunk(Operand auto x, std::int64_t count, std::int64_t axis = 0) {
  const Lazy whole = std::move(x);
  return ops::cut_into(whole, axis, ops::parts_of_count(whole.shape(), axis, count));
}
SMELT_USAGE(chunk, Tensors, "x, count, [axis]");

/// A vector of the slices at each position along `axis`, which is dropped.
template <Operand E>
std::vector<Lazy<typename E::value_type>> unbind(E x, std::int64_t axis = 0) {
  const Lazy whole = std::move(x);
  const Shape shape = whole.shape();
  const std::int64_t extent = shape[core::normalize_axis("unbind", axis, shape.rank())];
  std::vector<Lazy<typename E::value_type>> parts(ops::few_parts("unbind", extent));
  for (std::int64_t index = 0; index < std::ssize(parts); ++index) parts[index] = select(whole, axis, index);
  return parts;
}
SMELT_UNARY_USAGE(unbind, Tensors, "x, [axis]");

/// Joins operands of one shape along a new axis.
template <Element T>
auto stack(std::vector<Lazy<T>> parts, std::int64_t axis = 0) {
  return ops::make_expr(ops::Stack{axis}, expr::List<T>{std::move(parts)});
}

/// The same for tensors, or for expressions of one kind.
template <Operand E>
  requires(!std::is_same_v<E, Lazy<typename E::value_type>>)
auto stack(const std::vector<E>& parts, std::int64_t axis = 0) {
  return stack(std::vector<Lazy<typename E::value_type>>(parts.begin(), parts.end()), axis);
}

/// For `stack({a, b}, axis)`. Operands of different kinds need the type: `stack<float>({a, relu(b)}, axis)`.
template <Operand E>
auto stack(std::initializer_list<E> parts, std::int64_t axis = 0) {
  return stack(std::vector<Lazy<typename E::value_type>>(parts.begin(), parts.end()), axis);
}
SMELT_MISUSE(stack,
             "an argument is missing, misplaced or of a wrong type. Write stack({a, b}, [axis]), or stack<float>({a, "
             "relu(b)}, [axis]) for parts of different kinds",
             expr::AnyArgument, ...);

/// Reverses each of `axes`.
auto flip(Operand auto x, Axes axes) { return ops::make_expr(ops::Flip{std::move(axes)}, std::move(x)); }
SMELT_USAGE(flip, Tensors, "x, axes");

/// Moves the elements `shift` places on in row-major order; those that leave at the end come in at the start.
auto roll(Operand auto x, std::int64_t shift) { return ops::make_expr(ops::Roll{{shift}, std::nullopt}, std::move(x)); }

/// The same along one axis.
auto roll(Operand auto x, std::int64_t shift, std::int64_t axis) {
  return ops::make_expr(ops::Roll{{shift}, Axes(axis)}, std::move(x));
}

/// The same with a shift for each of `axes`.
auto roll(Operand auto x, std::vector<std::int64_t> shifts, Axes axes) {
  return ops::make_expr(ops::Roll{std::move(shifts), std::move(axes)}, std::move(x));
}
SMELT_USAGE(roll, Tensors, "x, shift, [axis]");

/// Repeats the whole of each of the last axes. More repeats than axes add leading ones.
auto tile(Operand auto x, std::vector<std::int64_t> repeats) {
  return ops::make_expr(ops::Tile{std::move(repeats)}, std::move(x));
}
SMELT_USAGE(tile, Tensors, "x, repeats");

/// Repeats each position along `axis`, or each element of the flattened `x`.
auto repeat_interleave(Operand auto x, std::int64_t repeats, std::optional<std::int64_t> axis = std::nullopt) {
  return ops::make_expr(ops::RepeatInterleave{repeats, axis}, std::move(x));
}
SMELT_USAGE(repeat_interleave, Tensors, "x, repeats, [axis]");

/// Makes several axes of one. One of their extents may be -1.
auto unflatten(Operand auto x, std::int64_t axis, Shape extents) {
  return ops::make_expr(ops::Unflatten{axis, std::move(extents)}, std::move(x));
}
SMELT_USAGE(unflatten, Tensors, "x, axis, extents");

/// Zeroes each matrix in the last two axes where column - row > diagonal.
auto tril(Operand auto x, std::int64_t diagonal = 0) {
  return ops::make_expr(ops::Triangle<false>{diagonal}, std::move(x));
}
SMELT_UNARY_USAGE(tril, Tensors, "x, [diagonal]");

/// Zeroes each matrix in the last two axes where column - row < diagonal.
auto triu(Operand auto x, std::int64_t diagonal = 0) {
  return ops::make_expr(ops::Triangle<true>{diagonal}, std::move(x));
}
SMELT_UNARY_USAGE(triu, Tensors, "x, [diagonal]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/arrangement.ipp"
#endif

#pragma once

#include <algorithm>

#include "smelt/core/join.hpp"
#include "smelt/core/shape.hpp"

namespace smelt {

SMELT_INLINE std::int64_t Shape::numel() const {
  // Sizes in bytes, and the strides of an empty tensor, must not overflow either.
  constexpr std::int64_t most = std::int64_t{1} << 59;
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t extent : extents_) {
    if (extent < 0) throw core::SizeError(core::format("the shape {} has a negative extent", *this));
    if (extent == 0) empty = true;
    if (__builtin_mul_overflow(product, std::max<std::int64_t>(extent, 1), &product) || product > most) {
      throw core::SizeError(core::format("the shape {} has too many elements: the limit is 2^59", *this));
    }
  }
  return empty ? 0 : product;
}

SMELT_INLINE std::int64_t Shape::operator[](std::int64_t axis) const {
  if (axis < -rank() || axis >= rank()) core::fail("the shape {} has no axis {}", *this, axis);
  return extents_[axis < 0 ? axis + rank() : axis];
}

SMELT_INLINE std::string to_string(const Shape& shape) { return core::format("[{}]", fmt::join(shape, ", ")); }

namespace core {

SMELT_INLINE std::int64_t checked_multiply_add(std::int64_t a, std::int64_t b, std::int64_t c) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result)) {
    throw SizeError(core::format("an index or an extent overflows 64 bits: {} * {} + {}", a, b, c));
  }
  return result;
}

SMELT_INLINE Strides contiguous_strides(const Shape& shape) {
  Strides strides(shape.rank(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

SMELT_INLINE int normalize_axis(std::string_view caller, std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("{}: axis {} is out of range for rank {}", caller, axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

SMELT_INLINE Vector<int> normalize_axes(std::string_view caller, const Axes& axes, int rank) {
  Vector<int> result;
  for (const std::int64_t axis : axes) {
    const int normal = normalize_axis(caller, axis, rank);
    if (std::count(result.begin(), result.end(), normal) > 0) {
      fail("{}: axis {} is named twice", caller, normal);
    }
    result.push_back(normal);
  }
  return result;
}

SMELT_INLINE Shape broadcast_shapes(std::string_view caller, const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  std::vector<std::int64_t> extents = (a.rank() < b.rank() ? b : a).extents();
  for (int back = 1; back <= shorter.rank(); ++back) {
    std::int64_t& extent = extents[extents.size() - back];
    const std::int64_t other = shorter[-back];
    if (extent != other && extent != 1 && other != 1) {
      fail("{}: the shapes {} and {} do not broadcast: axis {} has extents {} and {}", caller, a, b, -back, a[-back],
           b[-back]);
    }
    if (extent == 1) extent = other;
  }
  return extents;
}

SMELT_INLINE bool broadcasts_to(const Shape& from, const Shape& to) {
  if (from.rank() > to.rank()) return false;
  for (int back = 1; back <= from.rank(); ++back) {
    if (from[-back] != 1 && from[-back] != to[-back]) return false;
  }
  return true;
}

SMELT_INLINE Shape infer_reshape(std::string_view caller, const Shape& source, const Shape& requested) {
  std::vector<std::int64_t> extents = requested.extents();
  const auto unknown = std::find(extents.begin(), extents.end(), -1);
  if (unknown != extents.end()) *unknown = 1;
  for (const std::int64_t extent : extents) {
    if (extent < 0) fail("{}: the shape {} may have one -1 and no other negative extent", caller, requested);
  }
  if (unknown != extents.end()) {
    const std::int64_t known = Shape(extents).numel();
    if (known == 0) fail("{}: the -1 in {} could be any extent", caller, requested);
    *unknown = source.numel() / known;
  }
  Shape result(std::move(extents));
  if (result.numel() != source.numel()) {
    fail("{}: the {} elements of {} do not fill the shape {}", caller, source.numel(), source, requested);
  }
  return result;
}

}  // namespace core
}  // namespace smelt

// The cotangents of a tensor's slices. Each padded to the whole tensor, n of them would take n times its size to add.
// So each keeps the size of its slice, and neighbours are added in pairs:
//
//   [a] [b] [c] [d]      =>      [a b] [c d]      =>      [a b c d]
#pragma once

#include <algorithm>
#include <numeric>
#include <tuple>

#include "smelt/autodiff/branches.hpp"
#include "smelt/graph/concatenate.hpp"

namespace smelt::autodiff {

/// A block of a tensor's positions.
struct Box {
  std::vector<std::int64_t> origin;
  Shape shape;
};

inline Box whole_of(const Shape& shape) { return {std::vector<std::int64_t>(shape.rank(), 0), shape}; }

/// The box in which a read of `source` stays, if that is at most half of it.
inline std::optional<Box> slice_read(const Shape& source, const graph::Indices& indices) {
  if (std::ssize(indices) != source.rank()) return std::nullopt;
  std::vector<std::int64_t> origin;
  std::vector<std::int64_t> extents;
  for (int axis = 0; axis < source.rank(); ++axis) {
    origin.push_back(std::max<std::int64_t>(indices[axis].range().low, 0));
    extents.push_back(std::min(indices[axis].range().high + 1, source[axis]) - origin.back());
  }
  Box box{origin, extents};
  return 2 * box.shape.numel() <= source.numel() ? std::optional(std::move(box)) : std::nullopt;
}

/// A cotangent that is zero outside a box, and has that box's shape.
struct Patch {
  /// The same in a box around its own.
  Cotangent within(const Box& outer) const {
    graph::Indices indices = graph::own_axes(outer.shape);
    for (int axis = 0; axis < outer.shape.rank(); ++axis) {
      indices[axis] = indices[axis] + (outer.origin[axis] - box.origin[axis]);
    }
    const auto padded = [&](Value x) { return reindex(broadcast_to(x, box.shape), outer.shape, indices); };
    if (!share.taken) return {padded(share.value)};
    return {padded(share.zeroed()), padded(*share.taken), true};
  }

  Box box;
  Cotangent share;
};

inline Patch operator+(const Patch& a, const Patch& b) {
  std::vector<std::int64_t> origin;
  std::vector<std::int64_t> extents;
  for (int axis = 0; axis < a.box.shape.rank(); ++axis) {
    const auto end_of = [&](const Box& box) { return box.origin[axis] + box.shape[axis]; };
    origin.push_back(std::min(a.box.origin[axis], b.box.origin[axis]));
    extents.push_back(std::max(end_of(a.box), end_of(b.box)) - origin.back());
  }
  const Box hull{origin, extents};
  const Cotangent first = a.within(hull);
  return {hull, first + b.within(hull)};
}

/// The sum of some patches of a tensor of this shape.
inline Cotangent sum_of(const core::Vector<Patch>& patches, const Shape& shape) {
  core::Vector<int> order(patches.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](int a, int b) { return std::tie(patches[a].box.origin, a) < std::tie(patches[b].box.origin, b); });
  core::Vector<Patch> sorted;
  for (const int position : order) sorted.push_back(patches[position]);
  const auto add = [](const Patch& a, const Patch& b) { return a + b; };
  return graph::join_in_pairs(std::move(sorted), add).within(whole_of(shape));
}

}  // namespace smelt::autodiff

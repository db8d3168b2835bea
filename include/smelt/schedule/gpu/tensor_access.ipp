#pragma once

#include <algorithm>
#include <numeric>

#include "smelt/schedule/gpu/tensor_access.hpp"

namespace smelt::schedule::gpu {

inline constexpr std::size_t most_tensor_axes = 5;

/// The step of the one axis that `axes` come to, if each continues the next in memory.
inline std::optional<std::int64_t> merged_stride(const Index& offset, const Variables& axes) {
  const std::int64_t stride = offset.stride(axes.back()).value_or(0);
  std::int64_t expected = stride;
  for (auto axis = axes.rbegin(); axis != axes.rend(); expected *= axis->extent, ++axis) {
    if (offset.stride(*axis) != expected) return std::nullopt;
  }
  return stride;
}

inline bool is_affine(const Index& index) {
  return std::all_of(index.summands().begin(), index.summands().end(),
                     [](const Index::Summand& summand) { return summand.atom->kind == graph::Atom::Kind::variable; });
}

inline void add_axis(core::TensorMap& map, std::int64_t extent, std::int64_t stride) {
  map.extents.push_back(extent);
  map.strides.push_back(stride * size_of(map.dtype));
}

/// Its first axis is the contiguous one, its second the other of the side and the depth, and the rest are the batch's.
inline std::optional<TensorAccess> as_matrix(const GemmOperand& operand, const fuse::Term& load) {
  const fuse::Contraction& contraction = operand.gemm.contraction;
  const std::optional<std::int64_t> along_side = merged_stride(load.index, operand.axes);
  const std::optional<std::int64_t> along_depth = merged_stride(load.index, contraction.depth);
  const bool pads_lines = contraction.depth.size() > 1 && operand.gemm.depth() != volume(contraction.depth);
  if (!load.mask.always() || !along_side || !along_depth || pads_lines) return std::nullopt;

  const bool is_along_depth = operand.route.is_along_depth;
  if ((is_along_depth ? *along_depth : *along_side) != 1) return std::nullopt;
  const std::int64_t sides = volume(operand.axes);
  const std::int64_t depths = volume(contraction.depth);
  TensorAccess access{{.offset = load.index.constant() * size_of(load.dtype),
                       .dtype = load.dtype,
                       .extents = {is_along_depth ? depths : sides},
                       .box = {operand.depth, is_along_depth ? operand.extent : operand.depth}},
                      {TensorAccess::depth, TensorAccess::side}};
  if (!is_along_depth) std::swap(access.coordinates[0], access.coordinates[1]);
  add_axis(access.map, is_along_depth ? sides : depths, is_along_depth ? *along_side : *along_depth);
  for (const Variable axis : contraction.batch) {
    if (!load.index.depends_on(axis)) continue;
    add_axis(access.map, axis.extent, load.index.stride(axis).value());
    access.map.box.push_back(1);
    access.coordinates.push_back(axis);
  }
  return access;
}

/// One of an image's axes. A row and a tap read its position `stride * row + dilation * tap`, if that is in `reach`.
struct ImageAxis {
  Variable row;
  Variable tap = {-1, 1};
  std::int64_t pitch = 0;  // in elements
  std::int64_t stride = 1;
  std::int64_t dilation = 0;
  graph::Range reach = {};

  Index position() const { return row * stride + tap * dilation; }
};

/// Empty if the two do not make a window that im2col can walk. It removes the conditions that bound the window.
inline std::optional<ImageAxis> as_image_axis(const Index& offset, Variable row, Variable tap,
                                              graph::Indices& conditions) {
  constexpr std::int64_t longest_stride = 8;
  const std::int64_t a_row = offset.stride(row).value();
  const std::int64_t a_tap = offset.stride(tap).value();
  if (a_row <= 0) return std::nullopt;
  const std::int64_t pitch = std::gcd(a_row, a_tap);
  ImageAxis axis{row, tap, pitch, a_row / pitch, a_tap / pitch};
  if (axis.stride > longest_stride) return std::nullopt;
  axis.reach = axis.position().range();
  graph::Indices others;
  for (const Index& condition : conditions) {
    if (!condition.depends_on(row) && !condition.depends_on(tap)) {
      others.push_back(condition);
      continue;
    }
    const std::int64_t times = condition.stride(row).value_or(0) / axis.stride;
    const Index rest = condition - axis.position() * times;
    if (times == 0 || !rest.is_constant()) return std::nullopt;
    if (times > 0) axis.reach.low = std::max(axis.reach.low, -(rest / times).constant());
    if (times < 0) axis.reach.high = std::min(axis.reach.high, (rest / -times).constant());
  }
  if (axis.reach.size() < 1) return std::nullopt;
  conditions = std::move(others);
  return axis;
}

/// Gives each of the operand's axes, from the innermost, the tap that slides along it, if any does.
inline std::optional<core::Vector<ImageAxis>> image_axes(const GemmOperand& operand, const fuse::Term& load) {
  const Variables& depth = operand.gemm.contraction.depth;
  Variables taps(depth.begin(), depth.end() - 1);
  graph::Indices conditions = load.mask.conditions();
  core::Vector<ImageAxis> axes;
  for (auto row = operand.axes.rbegin(); row != operand.axes.rend(); ++row) {
    std::optional<ImageAxis> axis;
    for (auto tap = taps.rbegin(); tap != taps.rend() && !axis; ++tap) axis = as_image_axis(load.index, *row, *tap, conditions);
    if (axis) core::erase(taps, axis->tap);
    if (!axis) axis = as_image_axis(load.index, *row, {-1, 1}, conditions);
    if (!axis) return std::nullopt;
    axes.push_back(*axis);
  }
  return taps.empty() && conditions.empty() ? std::optional(axes) : std::nullopt;
}

/// Its axes are the channels, one to three of space, and the images. Groups are runs of the channels.
inline std::optional<TensorAccess> as_image(const GemmOperand& operand, const fuse::Term& load) {
  const fuse::Contraction& contraction = operand.gemm.contraction;
  const Variable channel = contraction.depth.back();
  if (!operand.route.is_along_depth || channel.extent % operand.depth != 0) return std::nullopt;
  std::optional<core::Vector<ImageAxis>> axes = image_axes(operand, load);
  if (!axes) return std::nullopt;
  const ImageAxis outermost = axes->back();
  const bool counts_images = axes->size() > 1 && outermost.tap.extent == 1 && outermost.reach.size() == outermost.row.extent;
  if (counts_images) axes->pop_back();
  if (axes->size() + 2 > most_tensor_axes) return std::nullopt;

  Index channels = channel;
  for (const Variable axis : contraction.batch) {
    if (load.index.stride(axis).value() < 0) return std::nullopt;
    channels = channels + axis * load.index.stride(axis).value();
  }
  TensorAccess access{
      {.dtype = load.dtype, .extents = {channels.range().size()}, .box = {operand.depth, operand.extent}}, {channels}};
  // The corners and the offsets of all axes share 16 bits each.
  const std::int64_t limit = std::int64_t{1} << 16 / axes->size();
  std::int64_t first = load.index.constant();
  graph::Indices offsets;
  for (const ImageAxis& axis : *axes) {
    const graph::Range taps = (axis.tap * axis.dilation).range();
    const std::int64_t lower = taps.low - axis.reach.low;
    const std::int64_t upper = lower + axis.stride * (axis.row.extent - 1) - (axis.reach.size() - 1);
    if (std::max(std::abs(lower), std::abs(upper)) >= limit / 2 || taps.size() > limit) return std::nullopt;
    first += axis.pitch * axis.reach.low;
    add_axis(access.map, axis.reach.size(), axis.pitch);
    access.map.lower_corner.push_back(static_cast<int>(lower));
    access.map.upper_corner.push_back(static_cast<int>(upper));
    access.map.steps.push_back(static_cast<int>(axis.stride));
    access.coordinates.push_back(axis.row * axis.stride + lower);
    offsets.push_back(axis.tap * axis.dilation - taps.low);
  }
  add_axis(access.map, counts_images ? outermost.row.extent : 1,
           counts_images ? outermost.pitch : axes->back().pitch * axes->back().reach.size());
  access.coordinates.push_back(counts_images ? Index(outermost.row) : 0);
  access.coordinates.insert(access.coordinates.end(), offsets.begin(), offsets.end());
  access.map.offset = first * size_of(load.dtype);

  const Bindings digits =
      Bindings().bind_digits(operand.axes, TensorAccess::side).bind_digits(contraction.depth, TensorAccess::depth);
  access.coordinates = substituted(std::move(access.coordinates), digits);
  return access;
}

inline bool can_encode(const core::TensorMap& map) {
  constexpr std::int64_t alignment = 16;
  bool can = map.extents.size() <= most_tensor_axes && map.offset >= 0 && map.offset % alignment == 0;
  for (const std::int64_t extent : map.extents) can = can && extent < TensorAccess::side.extent / 2;
  for (const std::int64_t stride : map.strides) can = can && stride > 0 && stride % alignment == 0 && stride >> 40 == 0;
  return can;
}

SMELT_INLINE std::optional<TensorAccess> tensor_access(const GemmOperand& operand) {
  const fuse::Term& load = operand.route.load.value();
  const std::int64_t longest = std::max(volume(operand.axes), operand.gemm.depth());
  if (!is_affine(load.index) || longest >= TensorAccess::side.extent / 2) return std::nullopt;
  std::optional<TensorAccess> access = as_matrix(operand, load);
  if (!access && !std::getenv("SMELT_X_NOIM2COL")) access = as_image(operand, load);
  return access && can_encode(access->map) ? access : std::nullopt;
}

}  // namespace smelt::schedule::gpu

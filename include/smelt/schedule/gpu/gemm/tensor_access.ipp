#pragma once

#include <algorithm>
#include <numeric>

#include "smelt/schedule/gpu/gemm/image_axes.hpp"
#include "smelt/schedule/gpu/gemm/tensor_access.hpp"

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

/// Its first axis is the contiguous one, and its second the other of the side and K. The rest are those on
/// which a tile has one position: the batch's, and taps that do not continue K in memory.
inline std::optional<TensorAccess> as_matrix(const GemmOperand& operand, const fuse::Term& load) {
  const fuse::Contraction& contraction = operand.gemm.contraction();
  Variables k = contraction.k;
  Variables others = contraction.batch;
  if (!is_affine(load.index) || !load.mask.always() || (k.size() > 1 && operand.gemm.k() != volume(k)))
    return std::nullopt;
  if (!merged_stride(load.index, k) && k.back().extent % operand.tile_k == 0) {
    others.insert(others.end(), k.begin(), k.end() - 1);
    k.erase(k.begin(), k.end() - 1);
  }
  const std::optional<std::int64_t> along_side = merged_stride(load.index, operand.axes);
  const std::optional<std::int64_t> along_k = merged_stride(load.index, k);
  const bool is_k_major = operand.route.is_k_major;
  if (!along_side || !along_k || (is_k_major ? *along_k : *along_side) != 1) return std::nullopt;

  TensorAccess access{{.offset = load.index.constant() * size_of(load.dtype),
                       .dtype = load.dtype,
                       .extents = {volume(is_k_major ? k : operand.axes)},
                       .box = {operand.tile_k, is_k_major ? operand.extent : operand.tile_k}},
                      {flatten(k), TensorAccess::side}};
  if (!is_k_major) std::swap(access.coordinates[0], access.coordinates[1]);
  add_axis(access.map, volume(is_k_major ? operand.axes : k), is_k_major ? *along_side : *along_k);
  for (const Variable axis : others) {
    const std::int64_t stride = load.index.stride(axis).value();
    if (stride == 0) continue;
    add_axis(access.map, axis.extent, std::abs(stride));
    access.map.box.push_back(1);
    access.map.offset += std::min<std::int64_t>(stride, 0) * (axis.extent - 1) * size_of(load.dtype);
    access.coordinates.push_back(stride > 0 ? Index(axis) : axis.extent - 1 - Index(axis));
  }
  access.coordinates =
      substituted(std::move(access.coordinates), Bindings().bind_digits(contraction.k, TensorAccess::k));
  return access;
}

/// Its axes are the channels, one to three of space, and the images. The pixels are the operand's side, or in a
/// filter's gradient K. What is left of the other axes, as groups are, counts as further channels.
inline std::optional<TensorAccess> as_image(const GemmOperand& operand, const fuse::Term& load) {
  const fuse::Contraction& contraction = operand.gemm.contraction();
  const bool is_k_major = operand.route.is_k_major;
  const Variables& pixels = is_k_major ? operand.axes : contraction.k;
  const Variables& lines = is_k_major ? contraction.k : operand.axes;
  if (lines.back().extent % operand.tile_k != 0 || operand.gemm.k() != volume(contraction.k)) return std::nullopt;
  Variables others = contraction.batch;
  others.insert(others.end(), lines.begin(), lines.end() - 1);
  std::optional<core::Vector<ImageAxis>> axes = image_axes(load, pixels, others);
  if (!axes) return std::nullopt;
  const ImageAxis outermost = axes->back();
  const bool counts_images =
      axes->size() > 1 && outermost.shift.is_constant() && outermost.reach.size() == outermost.pixel.extent;
  if (counts_images) axes->pop_back();
  if (axes->size() + 2 > most_tensor_axes) return std::nullopt;

  Index channels = load.index - load.index.constant() - (counts_images ? outermost.pixel * outermost.pitch : 0);
  for (const ImageAxis& axis : *axes) channels = channels - axis.position() * axis.pitch;
  if (channels.range().low < 0 || channels.stride(lines.back()) != 1) return std::nullopt;
  TensorAccess access{{.dtype = load.dtype,
                       .extents = {channels.range().high + 1},
                       .box = {operand.tile_k, is_k_major ? operand.extent : operand.tile_k}},
                      {channels}};
  // The corners and the offsets of all axes share 16 bits each.
  const std::int64_t limit = std::int64_t{1} << 16 / axes->size();
  std::int64_t first = load.index.constant();
  graph::Indices offsets;
  for (const ImageAxis& axis : *axes) {
    const graph::Range shifts = axis.shift.range();
    const std::int64_t lower = shifts.low - axis.reach.low;
    const std::int64_t upper = lower + axis.stride * (axis.pixel.extent - 1) - (axis.reach.size() - 1);
    if (std::max(std::abs(lower), std::abs(upper)) >= limit / 2 || shifts.size() > limit) return std::nullopt;
    first += axis.pitch * axis.reach.low;
    add_axis(access.map, axis.reach.size(), axis.pitch);
    access.map.lower_corner.push_back(static_cast<int>(lower));
    access.map.upper_corner.push_back(static_cast<int>(upper));
    access.map.steps.push_back(static_cast<int>(axis.stride));
    access.coordinates.push_back(axis.pixel * axis.stride + lower);
    offsets.push_back(axis.shift - shifts.low);
  }
  add_axis(access.map, counts_images ? outermost.pixel.extent : 1,
           counts_images ? outermost.pitch : axes->back().pitch * axes->back().reach.size());
  access.coordinates.push_back(counts_images ? Index(outermost.pixel) : 0);
  access.coordinates.insert(access.coordinates.end(), offsets.begin(), offsets.end());
  access.map.offset = first * size_of(load.dtype);

  // A panel that lies wholly past the side's end repeats the last one.
  const Index side = is_k_major ? Index(TensorAccess::side) : min(TensorAccess::side, volume(lines) - operand.tile_k);
  const Bindings digits = Bindings().bind_digits(operand.axes, side).bind_digits(contraction.k, TensorAccess::k);
  access.coordinates = substituted(std::move(access.coordinates), digits);
  return access;
}

inline bool can_encode(const core::TensorMap& map) {
  constexpr std::int64_t alignment = 16;
  const auto is_step = [](std::int64_t stride) { return stride > 0 && stride % alignment == 0 && stride >> 40 == 0; };
  return map.extents.size() <= most_tensor_axes && map.offset >= 0 && map.offset % alignment == 0 &&
         std::ranges::max(map.extents) < TensorAccess::side.extent / 2 && std::ranges::all_of(map.strides, is_step);
}

SMELT_INLINE std::optional<TensorAccess> tensor_access(const GemmOperand& operand) {
  const fuse::Term& load = operand.route.load.value();
  const std::int64_t longest = std::max(volume(operand.axes), operand.gemm.k());
  if (longest >= TensorAccess::side.extent / 2) return std::nullopt;
  std::optional<TensorAccess> access = as_matrix(operand, load);
  if (!access) access = as_image(operand, load);
  // Each run of gathered rows is a box, which must start a group of the swizzle.
  if (const std::int64_t run = operand.gemm.row_run; access && run > 0 && operand.is_a()) {
    if (run % 8 != 0 || operand.extent % run != 0) return std::nullopt;
    access->map.box[1] = run;
  }
  return access && can_encode(access->map) ? access : std::nullopt;
}

SMELT_INLINE std::optional<TensorAccess> access_by_lines(const fuse::Term& load, Variable lines, Variable elements,
                                                         core::Vector<std::int64_t> box) {
  const std::optional<std::int64_t> pitch = load.index.stride(lines);
  if (!load.mask.always() || !pitch || load.index.stride(elements) != 1) return std::nullopt;
  TensorAccess access{{.dtype = load.dtype, .extents = {elements.extent}, .box = std::move(box)},
                      {TensorAccess::k, TensorAccess::side}};
  add_axis(access.map, lines.extent, *pitch);
  // All the other axes become one, in steps that divide each of theirs. So heads may share their keys.
  const Index rest = load.index - lines * *pitch - elements;
  std::int64_t step = 0;
  for (const Index::Summand& summand : rest.summands()) step = std::gcd(step, summand.factor);
  access.map.offset = rest.range().low * size_of(load.dtype);
  if (step != 0) {
    add_axis(access.map, (rest.range().size() - 1) / step + 1, step);
    access.map.box.push_back(1);
    access.coordinates.push_back((rest - rest.range().low) / step);
  }
  return can_encode(access.map) ? std::optional(std::move(access)) : std::nullopt;
}

}  // namespace smelt::schedule::gpu

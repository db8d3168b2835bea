// The autotune key of a kernel.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "smelt/fuse/family.hpp"
#include "smelt/fuse/geometry.hpp"
#include "smelt/runtime/targets.hpp"
#include "smelt/runtime/tune/tuning.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

/// `size` rounded up to one of `steps` even steps between two powers of two, or as it is if `steps` is 0.
constexpr std::int64_t anchored(std::int64_t size, std::int64_t steps) {
  if (steps == 0 || size <= 1) return size;
  const auto below = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size)));
  return core::round_up(size, std::max<std::int64_t>(below / steps, 1));
}

inline AutotuneKey::Layout layout_of(const fuse::Read& read) {
  constexpr std::int64_t most_bits = 4;
  const auto zeros = [](std::int64_t value) -> std::int64_t {
    return std::countr_zero(static_cast<std::uint64_t>(value | 1 << most_bits));
  };
  int innermost = -1;
  for (int axis = 0; axis < read.shape.rank(); ++axis) {
    if (read.strides[axis] == 0) continue;
    if (innermost < 0 || std::abs(read.strides[axis]) <= std::abs(read.strides[innermost])) innermost = axis;
  }
  if (innermost < 0) return {};
  std::int64_t other_strides = 0;
  for (int axis = 0; axis < read.shape.rank(); ++axis) other_strides |= axis == innermost ? 0 : read.strides[axis];
  return {innermost, zeros(read.shape[innermost]), zeros(other_strides)};
}

inline AutotuneKey::Kind kind_of(const fuse::Geometry& geometry) {
  using Kind = AutotuneKey::Kind;
  const bool has_weight = geometry.weight.term >= 0;
  if (geometry.k == 0) return Kind::pointwise;
  if (!geometry.sweep.output_padding.empty()) return Kind::transposed_convolution;
  if (!geometry.sweep.windows.empty()) return has_weight ? Kind::convolution : Kind::window;
  return has_weight ? Kind::matmul : Kind::reduction;
}

inline void add_sweep(AutotuneKey& key, const graph::Sweep& sweep) {
  for (const graph::Window& window : sweep.windows) {
    key.kernel_size.push_back(window.kernel);
    key.stride.push_back(window.stride);
    key.padding.push_back(window.pad_before);
    key.padding.push_back(window.pad_after);
    key.dilation.push_back(window.dilation);
    key.spatial.push_back(anchored(window.input, key.anchoring));
  }
  key.output_padding = sweep.output_padding;
  key.batch = anchored(sweep.batch, key.anchoring);
  key.in_channels = anchored(sweep.in_channels, key.anchoring);
  if (key.kind == AutotuneKey::Kind::window) return;
  key.out_channels = anchored(sweep.out_channels, key.anchoring);
  key.groups = sweep.groups;
}

inline void add_traits(AutotuneKey& key, const fuse::Kernel& kernel, const target::Target& target) {
  const auto add = [&](const char* trait) { key.traits.emplace_back(trait); };
  add(name_of(kernel.family));
  if (kernel.writes_large_output && kernel.family != fuse::Family::contraction) add("large output");
  if (!kernel.tiles.empty()) add("chained");
  if (kernel.family == fuse::Family::nested) key.traits.push_back(core::format("{} stages", kernel.reductions()));
  if (kernel.family != fuse::Family::contraction) return;
  const fuse::Contraction& contraction = kernel.contraction.value();
  if (schedule::uses_tensor_cores(kernel, target)) add("tensor cores");
  const target::MatrixInstruction* dot = schedule::dot_instruction(kernel, target);
  if (dot != nullptr) add(dot->intrinsic != nullptr ? "dot products" : "16-bit products");
  if (!target.is_gpu && !target.allows.winograd) add("no winograd");
  if (contraction.b_is_constant) add("constant weight");
  if (kernel.stages.back().stores[0].offset.stride(contraction.n.back()) != 1) add("stored by rows");
}

/// The kernel must have a geometry.
inline AutotuneKey autotune_key(const fuse::Kernel& kernel, const target::Target& target) {
  using Kind = AutotuneKey::Kind;
  const fuse::Geometry& geometry = *kernel.geometry;
  AutotuneKey key{.kind = kind_of(geometry),
                  .dtype = geometry.dtype,
                  .bias = geometry.sweep.has_bias,
                  .input = layout_of(geometry.input),
                  .weight = layout_of(geometry.weight),
                  .device = target.model,
                  .architecture = target.architecture,
                  .processors = deciding_processors(target),
                  .anchoring = anchoring(),
                  .version = schedule::candidates_version};
  const bool slides = !geometry.sweep.windows.empty();
  if (slides) add_sweep(key, geometry.sweep);
  if (!slides) key.rows = anchored(geometry.m, key.anchoring);
  if (key.kind == Kind::matmul) {
    key.batch = anchored(geometry.batch, key.anchoring);
    key.columns = anchored(geometry.n, key.anchoring);
  }
  // A transposed convolution may be several kernels, which have different taps.
  if (!slides || key.kind == Kind::transposed_convolution) key.depth = anchored(geometry.k, key.anchoring);
  for (const std::string_view name : kernel.operators) key.fused.emplace_back(name);
  add_traits(key, kernel, target);
  return key;
}

}  // namespace smelt::runtime

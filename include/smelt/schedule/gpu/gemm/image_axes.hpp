// Finds in a load's index and mask the windows that TMA's im2col mode can walk.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>

#include "smelt/fuse/kernel.hpp"
#include "smelt/schedule/language.hpp"

namespace smelt::schedule::gpu {

/// One of an image's axes. A pixel reads the position `stride * pixel + shift` if that is in `reach`, and else zero.
struct ImageAxis {
  Variable pixel;
  Index shift = {};        // of the taps, and of the phases of a transposed or upsampled convolution
  std::int64_t pitch = 0;  // in elements
  std::int64_t stride = 1;
  graph::Range reach = {};

  Index position() const { return pixel * stride + shift; }
};

/// The positions that one choice of taps reads where the conditions on its pixel hold. Empty if there is a condition
/// that is no bound on the pixel.
inline std::optional<graph::Range> positions_read(const ImageAxis& axis, const Bindings& taps,
                                                  const graph::Indices& conditions) {
  graph::Range pixels{0, axis.pixel.extent - 1};
  for (const Index& condition : conditions) {
    if (!condition.depends_on(axis.pixel)) continue;
    const Index bound = condition.substitute(taps);
    const std::int64_t step = bound.stride(axis.pixel).value_or(0);
    const Index rest = bound - axis.pixel * step;
    if (step == 0 || !rest.is_constant()) return std::nullopt;
    if (step > 0) pixels.low = std::max(pixels.low, -(rest / step).constant());
    if (step < 0) pixels.high = std::min(pixels.high, (rest / -step).constant());
  }
  const Index shift = axis.shift.substitute(taps);
  if (!shift.is_constant()) return std::nullopt;
  return graph::Range{pixels.low * axis.stride + shift.constant(), pixels.high * axis.stride + shift.constant()};
}

/// Sets the reach, if the conditions come to one that is the same for all taps.
inline bool find_reach(ImageAxis& axis, const Variables& taps, const graph::Indices& conditions) {
  constexpr std::int64_t most_taps = 256;
  if (volume(taps) > most_taps) return false;
  core::Vector<graph::Range> read;
  axis.reach = {INT64_MAX, INT64_MIN};
  for (std::int64_t tap = 0; tap < volume(taps); ++tap) {
    const std::optional<graph::Range> positions = positions_read(axis, Bindings().bind_digits(taps, tap), conditions);
    if (!positions || positions->size() < 1) return false;
    axis.reach = {std::min(axis.reach.low, positions->low), std::max(axis.reach.high, positions->high)};
    read.push_back(*positions);
  }
  const Mask in_reach = Mask().require_within(axis.position() - axis.reach.low, axis.reach.size());
  for (std::int64_t tap = 0; tap < volume(taps); ++tap) {
    const auto [low, high] = positions_read(axis, Bindings().bind_digits(taps, tap), in_reach.conditions()).value();
    if (low != read[tap].low || high != read[tap].high) return false;
  }
  return true;
}

inline std::optional<ImageAxis> as_image_axis(const fuse::Term& load, Variable pixel, const Variables& taps) {
  constexpr std::int64_t longest_stride = 8;
  const std::int64_t step = load.index.stride(pixel).value_or(0);
  if (step <= 0) return std::nullopt;
  ImageAxis axis{.pixel = pixel, .pitch = step};
  for (const Index::Summand& summand : load.index.summands()) {
    const Index part(summand);
    if (std::none_of(taps.begin(), taps.end(), [&](Variable tap) { return part.depends_on(tap); })) continue;
    axis.shift = axis.shift + part;
    axis.pitch = std::gcd(axis.pitch, summand.factor);
  }
  axis.shift = axis.shift / axis.pitch;
  axis.stride = step / axis.pitch;
  const bool is_window = axis.stride <= longest_stride && find_reach(axis, taps, load.mask.conditions());
  return is_window ? std::optional(axis) : std::nullopt;
}

/// Gives each axis of pixels, from the innermost, those of `others` that are masked with it, or else one that fits it.
inline std::optional<core::Vector<ImageAxis>> image_axes(const fuse::Term& load, const Variables& pixels,
                                                         Variables others) {
  const graph::Indices& conditions = load.mask.conditions();
  for (const Index& condition : conditions) {
    if (std::none_of(pixels.begin(), pixels.end(), [&](Variable pixel) { return condition.depends_on(pixel); }))
      return std::nullopt;
  }
  core::Vector<ImageAxis> axes;
  for (std::size_t left = pixels.size(); left-- > 0;) {
    const Variable pixel = pixels[left];
    Variables taps;
    for (const Variable other : others) {
      const auto binds = [&](const Index& each) { return each.depends_on(pixel) && each.depends_on(other); };
      if (std::any_of(conditions.begin(), conditions.end(), binds)) taps.push_back(other);
    }
    std::optional<ImageAxis> axis;
    for (auto tap = others.rbegin(); tap != others.rend() && taps.empty() && !axis; ++tap) {
      const bool is_near = std::abs(fuse::first_step(load.index, *tap)) * tap->extent <
                           fuse::first_step(load.index, pixel) * pixel.extent;
      if (is_near && load.index.depends_on(*tap) && !load.mask.depends_on(*tap))
        axis = as_image_axis(load, pixel, Variables(1, *tap));
    }
    if (!axis) axis = as_image_axis(load, pixel, taps);
    if (!axis) return std::nullopt;
    core::erase_if(others, [&](Variable other) { return axis->shift.depends_on(other); });
    axes.push_back(*axis);
  }
  return axes;
}

}  // namespace smelt::schedule::gpu

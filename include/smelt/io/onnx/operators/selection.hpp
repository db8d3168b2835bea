// Operators whose results have a size that depends on values. They read those, and choose on the host.
#pragma once

#include <algorithm>
#include <numeric>

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

/// The row-major positions of the elements that are not zero.
inline Integers true_positions(const Call& call, int input) {
  Integers found;
  std::int64_t position = 0;
  for (const core::Number& element : call.builder.read(cast(call[input], DType::boolean))) {
    if (element.integer != 0) found.push_back(position);
    ++position;
  }
  return found;
}

inline Value non_zero(const Call& call) {
  const Integers found = true_positions(call, 0);
  const Strides strides = core::contiguous_strides(call[0].shape());
  call.builder.spend_on(call[0], call[0].rank() * std::ssize(found));
  Integers indices;
  for (int axis = 0; axis < call[0].rank(); ++axis) {
    for (const std::int64_t position : found) indices.push_back(position / strides[axis] % call[0].shape()[axis]);
  }
  return reshape(call.builder.integers(indices), {call[0].rank(), std::ssize(found)});
}

/// The input, flattened unless an axis is given.
inline Value candidates_of(const Call& call) {
  return call.has("axis") ? call[0] : reshape(call[0], {call[0].shape().numel()});
}

inline Value compressed(const Call& call) {
  const Value x = candidates_of(call);
  const int axis = call.axis(x, 0);
  const Integers kept = true_positions(call, 1);
  if (!kept.empty() && kept.back() >= x.shape()[axis])
    core::fail("the condition is longer than axis {} of {}", axis, x.shape());
  return take(call.builder, x, axis, kept);
}

inline Data unique(const Call& call) {
  const Value x = candidates_of(call);
  const int axis = call.axis(x, 0);
  const Numbers elements = call.builder.read(move_axis(x, axis, 0));
  const std::int64_t count = ops::at_least(x, "extent", x.shape()[axis], 0);
  // Slices without elements cost nothing to give, however many they are.
  if (elements.empty()) call.builder.allowance.spend_numbers(count);
  const std::int64_t width = count == 0 ? 0 : std::ssize(elements) / count;
  const auto is_less = [&](std::int64_t a, std::int64_t b) {
    // All NaNs are one value, the largest.
    return std::lexicographical_compare(
        elements.begin() + a * width, elements.begin() + (a + 1) * width, elements.begin() + b * width,
        elements.begin() + (b + 1) * width, [](const core::Number& u, const core::Number& v) {
          return u.integer < v.integer || u.real < v.real || (std::isnan(v.real) && !std::isnan(u.real));
        });
  };
  std::map<std::int64_t, std::int64_t, decltype(is_less)> numbers(is_less);  // of the results, by first occurrence
  Integers firsts;
  for (std::int64_t slice = 0; slice < count; ++slice) {
    if (numbers.emplace(slice, 0).second) firsts.push_back(slice);
  }
  if (call.flag("sorted", true)) std::sort(firsts.begin(), firsts.end(), is_less);
  for (std::int64_t number = 0; number < std::ssize(firsts); ++number) numbers[firsts[number]] = number;
  Integers inverse;
  Integers counts(firsts.size());
  for (std::int64_t slice = 0; slice < count; ++slice) ++counts[inverse.emplace_back(numbers[slice])];
  Builder& builder = call.builder;
  return {take(builder, x, axis, firsts), builder.integers(firsts), builder.integers(inverse),
          builder.integers(counts)};
}

/// The intersection of two boxes over their union. A box is two corners, or a centre and a size.
inline float overlap_of(const double* a, const double* b, bool is_centred) {
  float common = 1;
  float areas[] = {1, 1};
  for (int axis = 0; axis < 2; ++axis) {
    float low = -HUGE_VALF;
    float high = HUGE_VALF;
    for (int which = 0; which < 2; ++which) {
      const double* box = (which == 0 ? a : b) + axis;
      const auto first = static_cast<float>(is_centred ? box[0] - box[2] / 2 : std::min(box[0], box[2]));
      const auto last = static_cast<float>(is_centred ? box[0] + box[2] / 2 : std::max(box[0], box[2]));
      areas[which] *= last - first;
      low = std::max(low, first);
      high = std::min(high, last);
    }
    common *= std::max(high - low, 0.0F);
  }
  return common > 0 ? common / (areas[0] + areas[1] - common) : 0;
}

inline Value non_max_suppression(const Call& call) {
  const Shape shape = call.ranked(1, 3, 3).shape();
  const std::int64_t count = shape[2];
  ops::require_shape(call[0], "input boxes", {shape[0], count, 4});
  const Reals boxes = call.read_reals(0);
  const Reals scores = call.read_reals(1);
  const std::int64_t most = call.has(2) ? call.read_integer(2) : 0;
  const double most_overlap = call.has(3) ? call.read_real(3) : 0;
  const double least_score = call.has(4) ? call.read_real(4) : -HUGE_VAL;
  const bool is_centred = call.flag("center_point_box");
  const bool is_constant = call.builder.is_fixed(call[0]) && call.builder.is_fixed(call[1]);
  Integers chosen;
  for (std::int64_t row = 0; row * count < std::ssize(scores); ++row) {
    const double* const score = scores.data() + row * count;
    const auto box = [&](std::int64_t number) { return boxes.data() + (row / shape[1] * count + number) * 4; };
    Integers order(count);
    std::iota(order.begin(), order.end(), 0);
    core::erase_if(order, [&](std::int64_t number) { return !(score[number] > least_score); });
    std::sort(order.begin(), order.end(),
              [&](std::int64_t a, std::int64_t b) { return score[a] != score[b] ? score[a] > score[b] : a < b; });
    Integers kept;
    for (const std::int64_t next : order) {
      const auto hides = [&](std::int64_t other) {
        return overlap_of(box(other), box(next), is_centred) > most_overlap;
      };
      if (std::ssize(kept) >= most) break;
      if (is_constant) call.builder.allowance.spend_numbers(std::ssize(kept));
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(next);
      chosen.insert(chosen.end(), {row / shape[1], row % shape[1], next});
    }
  }
  return reshape(call.builder.integers(chosen), {std::ssize(chosen) / 3, 3});
}

inline constexpr Operator selection_operators[] = {
    {"NonZero", 1, Takes::anything, "", non_zero},
    {"Compress", 2, Takes::anything, "axis", compressed},
    {"Unique", 1, Takes::anything, "axis sorted", unique},
    {"NonMaxSuppression", 5, Takes::floats, "center_point_box", non_max_suppression},
};

}  // namespace smelt::io::onnx

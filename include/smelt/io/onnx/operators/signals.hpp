// Fourier transforms and their windows. A transform is a product with a matrix in f64, so it takes quadratic time.
#pragma once

#include <numbers>

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

/// The angles 2 pi * `turns` / `period`, for integer turns.
inline Value angles_of(Value turns, std::int64_t period) {
  return cast(turns % static_cast<double>(period), DType::f64) * (2 * std::numbers::pi / static_cast<double>(period));
}

/// The first `count` terms of the transform of period `length`, for a signal [..., samples, 1 or 2] in f64.
inline Value fourier(Value signal, std::int64_t length, std::int64_t count, bool is_inverse) {
  const std::int64_t parts = signal.shape()[-1];
  if (parts != 1 && parts != 2) core::fail("the last axis has {} elements, but must have 1 or 2", parts);
  signal = slice(signal, -2, 0, length);
  graph::Graph& graph = signal.graph();
  const Value angle =
      angles_of(along(counting(graph, signal.shape()[-2]), 0, 4) * along(counting(graph, count), 2, 4), length);
  // A rotation, laid over [samples, their parts, terms, their parts].
  const Value turn = cast(along(counting(graph, 2), 3, 4) - along(counting(graph, parts), 1, 4), DType::f64);
  const Value rotation =
      where(equal(turn, 0), map(MapOp::cos, angle), map(MapOp::sin, angle) * (is_inverse ? turn : -turn));
  const Value matrix = reshape(rotation, {volume_of(rotation, 0, 2), 2 * count});
  const Value terms = ops::Unflatten{-1, {count, 2}}.lower(ops::Matmul::lower(ops::Flatten{-2}.lower(signal), matrix));
  return is_inverse ? terms / static_cast<double>(length) : terms;
}

inline Value dft(const Call& call) {
  const Value x = call.ranked(0, 2);
  const int last = x.rank() - 2;
  const int axis = core::normalize_axis(
      "DFT", call.has(2) ? call.read_integer(2) : call.integer("axis", call.opset < 20 ? 1 : -2), x.rank());
  if (axis > last) core::fail("the last axis holds the parts of a number, and cannot be transformed");
  Value signal = move_axis(cast(x, DType::f64), axis, last);
  const bool is_inverse = call.flag("inverse");
  const bool is_half = call.flag("onesided");
  const std::int64_t samples = x.shape()[axis];
  const std::int64_t length = ops::at_least(x, "dft_length",
                                            call.has(1)             ? call.read_integer(1)
                                            : is_inverse && is_half ? 2 * (samples - 1)
                                                                    : samples,
                                            1);
  if (is_inverse && is_half) {
    // Each term stands for its mirror image too, unless it is that itself.
    signal = slice(signal, last, 0, length / 2 + 1);
    const Value is_own_image = equal(positions(signal, last) * 2 % static_cast<double>(length), 0);
    signal = slice(fourier(where(is_own_image, signal, signal * 2), length, length, true), -1, 0, 1);
  } else {
    signal = fourier(signal, length, is_half ? length / 2 + 1 : length, is_inverse);
  }
  return cast(move_axis(signal, last, axis), x.dtype());
}

inline Value stft(const Call& call) {
  const Value x = cast(call.ranked(0, 2, 3).rank() == 2 ? unsqueeze(call[0], 2) : call[0], DType::f64);
  const std::int64_t size = call.has(3) ? call.read_integer(3) : call.has(2) ? call[2].shape().numel() : x.shape()[1];
  const graph::Window window{x.shape()[1], ops::at_least(x, "frame_length", size, 1),
                             ops::at_least(x, "frame_step", call.read_integer(1), 1)};
  const Shape shape{x.shape()[0], ops::require_fit(x, window, 0, "signal", x.shape()).output(), size, x.shape()[2]};
  const graph::Variables axes = graph::axes_of(shape);
  Value frames = reindex(x, shape, {axes[0], window.position(axes[1], axes[2]), axes[3]});
  if (call.has(2)) frames = frames * cast(ops::per_channel(call[2], "window", size, 1), DType::f64);
  return cast(fourier(frames, size, call.flag("onesided", true) ? size / 2 + 1 : size, false), call[0].dtype());
}

/// a - b cos(angle) + c cos(2 angle).
inline Value cosine_window(const Call& call, double a, double b, double c) {
  const std::int64_t size = ops::at_least(call[0], "size", call.read_integer(0), 0);
  const Value angle = angles_of(counting(call.builder.graph(), size),
                                std::max<std::int64_t>(call.flag("periodic", true) ? size : size - 1, 1));
  return cast(a - b * map(MapOp::cos, angle) + c * map(MapOp::cos, 2 * angle),
              call.type("output_datatype", DType::f32));
}

inline Value hamming_window(const Call& call) {
  if (call.opset < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(call, call.real("alpha", 0.54), call.real("beta", 0.46), 0);
}

/// Triangles between edges that are evenly spaced in mels, and rounded down to bins.
inline Value mel_weight_matrix(const Call& call) {
  const std::int64_t bands = ops::at_least(call[0], "num_mel_bins", call.read_integer(0), 0);
  const std::int64_t length = ops::at_least(call[0], "dft_length", call.read_integer(1), 1);
  const auto pitch = [&](int input) { return std::log1p(call.read_real(input) / 700); };
  const Value pitches = pitch(3) + cast(counting(call.builder.graph(), bands + 2), DType::f64) *
                                       ((pitch(4) - pitch(3)) / static_cast<double>(bands + 2));
  // The margin keeps an edge that lies on a bin from being rounded to the one below.
  const Value edges = map(
      MapOp::floor, map(MapOp::expm1, pitches) * (700 * static_cast<double>(length + 1) / call.read_real(2)) + 1e-9);
  const Value bin = cast(along(counting(call.builder.graph(), length / 2 + 1), 0, 2), DType::f64);
  const Value centre = slice(edges, 0, 1, bands + 1);
  const Value foot = where(bin < centre, slice(edges, 0, 0, bands), slice(edges, 0, 2, bands + 2));
  const Value weights =
      where(equal(bin, centre), 1, maximum(1 - magnitude(bin - centre) / magnitude(foot - centre), 0));
  return cast(weights, call.type("output_datatype", DType::f32));
}

inline constexpr Operator signal_operators[] = {
    {"DFT", 3, Takes::floats, "axis inverse onesided", dft},
    {"STFT", 4, Takes::floats, "onesided", stft},
    {"HannWindow", 1, Takes::integers, "output_datatype periodic",
     [](const Call& call) { return cosine_window(call, 0.5, 0.5, 0); }},
    {"HammingWindow", 1, Takes::integers, "alpha beta output_datatype periodic", hamming_window},
    {"BlackmanWindow", 1, Takes::integers, "output_datatype periodic",
     [](const Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }},
    {"MelWeightMatrix", 5, Takes::integers, "output_datatype", mel_weight_matrix},
};

}  // namespace smelt::io::onnx

// Draws the producers and consumers of fused_pairs.cpp: operators as networks and image pipelines use them.
#pragma once

#include <functional>
#include <optional>
#include <random>
#include <smelt/smelt.hpp>

namespace pairs {

namespace sm = smelt;
using Value = sm::Lazy<float>;
using Size = std::int64_t;

/// It uses only the engine's bits, which are the same in every standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  Size below(Size count) { return static_cast<Size>(engine_() % static_cast<std::uint64_t>(count)); }
  bool once_in(Size times) { return below(times) == 0; }
  Size among(std::initializer_list<Size> choices) { return choices.begin()[below(std::ssize(choices))]; }

 private:
  std::mt19937_64 engine_;
};

/// An operator on `x`, with at most one further operand.
struct Step {
  enum class Other : std::uint8_t { none, weight, activation, positions };

  std::string text;
  std::function<Value(const Value& x, const Value& other)> apply;
  Other other = Other::none;
  sm::Shape other_shape = {};
};

/// Draws a step's options for an input of some shape. It may give one that the input refuses.
using StepMaker = Step (*)(Dice& dice, const sm::Shape& shape);

inline Step unary(std::string text, std::function<Value(const Value&)> apply) {
  return {std::move(text), [apply = std::move(apply)](const Value& x, const Value&) { return apply(x); }};
}

/// Any axis but the batch.
inline int draw_axis(Dice& dice, const sm::Shape& shape) { return 1 + static_cast<int>(dice.below(shape.rank() - 1)); }

inline sm::Shape with_extent(const sm::Shape& shape, int axis, Size extent) {
  std::vector<Size> extents = shape.extents();
  extents[axis] = extent;
  return extents;
}

inline Value part_of(const Value& x, int axis, Size start, Size count) {
  return sm::slice(x, axis, {.start = start, .stop = start + count});
}

struct Border {
  sm::PadMode mode;
  const char* name;
};

inline Border draw_border(Dice& dice) {
  constexpr Border borders[] = {{sm::PadMode::constant, "zeros"},
                                {sm::PadMode::reflect, "reflect"},
                                {sm::PadMode::replicate, "replicate"},
                                {sm::PadMode::circular, "circular"}};
  return borders[dice.below(std::ssize(borders))];
}

// Element by element.

inline Step activation(Dice& dice, const sm::Shape&) {
  switch (dice.below(6)) {
    case 0: return unary("relu", [](const Value& x) { return sm::relu(x); });
    case 1: return unary("gelu", [](const Value& x) { return sm::gelu(x); });
    case 2: return unary("silu", [](const Value& x) { return sm::silu(x); });
    case 3: return unary("mish", [](const Value& x) { return sm::mish(x); });
    case 4: return unary("dropout", [](const Value& x) { return sm::dropout(x, 0.1, {.seed = 1}); });
    default: return unary("pow", [](const Value& x) { return sm::pow(x * x + 1, 0.75F); });
  }
}

inline Step residual(Dice&, const sm::Shape& shape) {
  return {"residual", [](const Value& x, const Value& other) { return x + other; }, Step::Other::activation, shape};
}

inline Step scaling(Dice& dice, const sm::Shape& shape) {
  const int axis = dice.once_in(2) ? 1 : shape.rank() - 1;
  return {fmt::format("scale({})", axis), [](const Value& x, const Value& scale) { return x * scale; },
          Step::Other::weight, with_extent(std::vector<Size>(shape.rank(), 1), axis, shape[axis])};
}

inline Step gate(Dice& dice, const sm::Shape& shape) {
  const int axis = dice.once_in(2) ? 1 : shape.rank() - 1;
  return unary(fmt::format("glu({})", axis), [=](const Value& x) { return sm::glu(x, axis); });
}

// Rearrangements.

inline Step transposition(Dice& dice, const sm::Shape& shape) {
  if (shape.rank() == 4 && dice.once_in(2)) {
    if (dice.once_in(2)) return unary("to_nhwc", [](const Value& x) { return sm::permute(x, {0, 2, 3, 1}); });
    return unary("to_nchw", [](const Value& x) { return sm::permute(x, {0, 3, 1, 2}); });
  }
  const Size axis = 1 + dice.below(shape.rank() - 2);
  return unary(fmt::format("transpose({},{})", axis, axis + 1),
               [=](const Value& x) { return sm::transpose(x, axis, axis + 1); });
}

inline Step regrouping(Dice& dice, const sm::Shape& shape) {
  if (shape.rank() == 3) {
    const Size heads = dice.among({4, 8});
    return unary(fmt::format("split_heads({})", heads),
                 [=](const Value& x) { return sm::transpose(sm::unflatten(x, 2, {heads, -1}), 1, 2); });
  }
  if (dice.once_in(2)) return unary("to_tokens", [](const Value& x) { return sm::transpose(sm::flatten(x, 2), 1, 2); });
  return unary("merge_heads", [](const Value& x) { return sm::flatten(sm::transpose(x, 1, 2), 2); });
}

inline Step shift(Dice& dice, const sm::Shape& shape) {
  const int axis = draw_axis(dice, shape);
  if (dice.once_in(2)) return unary(fmt::format("flip({})", axis), [=](const Value& x) { return sm::flip(x, axis); });
  const Size distance = dice.among({-3, 1, 4});
  return unary(fmt::format("roll({},{})", distance, axis), [=](const Value& x) { return sm::roll(x, distance, axis); });
}

inline Step slicing(Dice& dice, const sm::Shape& shape) {
  const int axis = draw_axis(dice, shape);
  const Size step = dice.among({1, 2, 3});
  return unary(fmt::format("slice({},1:-1:{})", axis, step),
               [=](const Value& x) { return sm::slice(x, axis, {.start = 1, .stop = -1, .step = step}); });
}

inline Step concatenation(Dice& dice, const sm::Shape& shape) {
  const int axis = draw_axis(dice, shape);
  const Size extent = std::max<Size>(shape[axis] / dice.among({1, 2, 3}), 1);
  return {fmt::format("concat({},{})", axis, extent),
          [=](const Value& x, const Value& other) { return sm::concat({x, other}, axis); }, Step::Other::activation,
          with_extent(shape, axis, extent)};
}

inline Step rotation(Dice& dice, const sm::Shape& shape) {
  const bool interleaves = dice.once_in(2);
  const Size half = shape[-1] / 2;
  const auto rotate = [=](const Value& x, const Value& angle) -> Value {
    const Value low = interleaves ? Value(sm::slice(x, -1, {.step = 2})) : part_of(x, -1, 0, half);
    const Value high = interleaves ? Value(sm::slice(x, -1, {.start = 1, .step = 2})) : part_of(x, -1, half, half);
    const std::vector<Value> parts{low * sm::cos(angle) - high * sm::sin(angle),
                                   high * sm::cos(angle) + low * sm::sin(angle)};
    return interleaves ? Value(sm::flatten(sm::stack(parts, -1), -2)) : Value(sm::concat(parts, -1));
  };
  return {interleaves ? "rotary(pairs)" : "rotary(halves)", rotate, Step::Other::weight, {shape[-2], half}};
}

inline Step padding(Dice& dice, const sm::Shape& shape) {
  const Border border = draw_border(dice);
  const Size width = dice.among({1, 2, 3});
  const std::vector<Size> widths(shape.rank() == 4 ? 4 : 2, width);
  return unary(fmt::format("pad({},{})", border.name, width),
               [=](const Value& x) { return sm::pad(x, widths, {.mode = border.mode}); });
}

inline Step repetition(Dice& dice, const sm::Shape& shape) {
  const int axis = draw_axis(dice, shape);
  const Size times = dice.among({2, 3, 4});
  if (dice.once_in(2)) {
    return unary(fmt::format("repeat_interleave({},{})", times, axis),
                 [=](const Value& x) { return sm::repeat_interleave(x, times, axis); });
  }
  const std::vector<Size> repeats = with_extent(std::vector<Size>(shape.rank(), 1), axis, times).extents();
  return unary(fmt::format("tile({},{})", times, axis), [=](const Value& x) { return sm::tile(x, repeats); });
}

inline Step selection(Dice& dice, const sm::Shape& shape) {
  const int axis = draw_axis(dice, shape);
  const auto select = [=](const Value& x, const Value& at) { return sm::index_select(x, axis, sm::cast<Size>(at)); };
  return {fmt::format("index_select({})", axis), select, Step::Other::positions, {shape[axis]}};
}

// Reductions.

inline Step reduction(Dice& dice, const sm::Shape& shape) {
  const int axis = draw_axis(dice, shape);
  const auto named = [&](const char* name) { return fmt::format("{}({})", name, axis); };
  switch (dice.below(4)) {
    case 0: return unary(named("sum"), [=](const Value& x) { return sm::sum(x, {axis}, {.keepdim = true}); });
    case 1: return unary(named("max"), [=](const Value& x) { return sm::max(x, {axis}, {.keepdim = true}); });
    case 2:
      return unary(named("var"),
                   [=](const Value& x) { return sm::var(x, {axis}, {.correction = 0, .keepdim = true}); });
    default: return unary(named("cumsum"), [=](const Value& x) { return sm::cumsum(x, axis); });
  }
}

inline Step normalization(Dice& dice, const sm::Shape& shape) {
  const int axis = dice.once_in(2) ? shape.rank() - 1 : draw_axis(dice, shape);
  const Size last = shape[-1];
  switch (dice.below(4)) {
    case 0: return unary(fmt::format("softmax({})", axis), [=](const Value& x) { return sm::softmax(x, axis); });
    case 1: return unary("group_norm(8)", [](const Value& x) { return sm::group_norm(x, 8); });
    case 2:
      return {"rms_norm",
              [=](const Value& x, const Value& scale) { return sm::rms_norm(x, {last}, scale); },
              Step::Other::weight,
              {last}};
    default:
      return {"layer_norm",
              [=](const Value& x, const Value& scale) { return sm::layer_norm(x, {last}, scale); },
              Step::Other::weight,
              {last}};
  }
}

// Products.

inline Step projection(Dice& dice, const sm::Shape& shape) {
  const Size outputs = dice.among({32, 64, 192, 384, 768});
  return {fmt::format("linear({})", outputs),
          [](const Value& x, const Value& weight) { return sm::linear(x, weight); },
          Step::Other::weight,
          {outputs, shape[-1]}};
}

inline Step product(Dice& dice, const sm::Shape& shape) {
  if (dice.once_in(3)) return unary("gram", [](const Value& x) { return sm::matmul(x, sm::transpose(x, -1, -2)); });
  const Size extent = dice.among({32, 64, 128});
  if (dice.once_in(2)) {
    return {fmt::format("matmul(x,{})", extent), [](const Value& x, const Value& b) { return sm::matmul(x, b); },
            Step::Other::activation,
            with_extent(with_extent(shape, shape.rank() - 2, shape[-1]), shape.rank() - 1, extent)};
  }
  return {fmt::format("matmul({},x)", extent), [](const Value& x, const Value& a) { return sm::matmul(a, x); },
          Step::Other::activation,
          with_extent(with_extent(shape, shape.rank() - 1, shape[-2]), shape.rank() - 2, extent)};
}

// Windows, along the axes after the channels.

inline sm::Shape filter_for(const sm::Shape& input, Size first, Size second, Size taps) {
  std::vector<Size> extents(input.rank(), taps);
  extents[0] = first;
  extents[1] = second;
  return extents;
}

inline Step convolution(Dice& dice, const sm::Shape& shape) {
  const bool is_depthwise = dice.once_in(3);
  const Size taps = is_depthwise ? dice.among({3, 3, 5, 7}) : dice.among({1, 1, 3, 3, 5});
  const Size stride = dice.among({1, 1, 2});
  const Size groups = is_depthwise ? shape[1] : dice.among({1, 1, 1, 4});
  const Size outputs = is_depthwise ? shape[1] : dice.among({16, 48, 64, 128, 256});
  const Border border = dice.once_in(3) ? draw_border(dice) : Border{sm::PadMode::constant, "zeros"};
  const sm::ConvOptions options{.stride = stride, .padding = taps / 2, .groups = groups, .padding_mode = border.mode};
  const auto convolve = [=](const Value& x, const Value& weight) {
    return x.rank() == 4 ? Value(sm::conv2d(x, weight, options)) : Value(sm::conv1d(x, weight, options));
  };
  return {fmt::format("conv({},k{},s{},g{},{})", outputs, taps, stride, groups, border.name), convolve,
          Step::Other::weight, filter_for(shape, outputs, shape[1] / groups, taps)};
}

inline Step transposed_convolution(Dice& dice, const sm::Shape& shape) {
  const Size taps = dice.among({2, 3, 4});
  const Size outputs = dice.among({16, 32, 64});
  const sm::ConvTransposeOptions options{.stride = 2, .padding = (taps - 1) / 2, .output_padding = taps % 2};
  const auto convolve = [=](const Value& x, const Value& weight) {
    return x.rank() == 4 ? Value(sm::conv_transpose2d(x, weight, options))
                         : Value(sm::conv_transpose1d(x, weight, options));
  };
  return {fmt::format("conv_transpose({},k{})", outputs, taps), convolve, Step::Other::weight,
          filter_for(shape, shape[1], outputs, taps)};
}

inline Step pooling(Dice& dice, const sm::Shape&) {
  const Size taps = dice.among({2, 3});
  const Size stride = taps == 2 ? 2 : dice.among({1, 2});
  const Size border = (taps - 1) / 2;
  if (dice.once_in(2)) {
    return unary(fmt::format("avg_pool(k{},s{})", taps, stride), [=](const Value& x) {
      return sm::avg_pool2d(x, {.kernel = taps, .stride = stride, .padding = border});
    });
  }
  return unary(fmt::format("max_pool(k{},s{})", taps, stride), [=](const Value& x) {
    return sm::max_pool2d(x, {.kernel = taps, .stride = stride, .padding = border});
  });
}

inline Step stencil(Dice&, const sm::Shape& shape) {
  return unary("laplacian", [=](const Value& x) {
    const auto at = [&](Size row, Size column) {
      return part_of(part_of(x, -2, row, shape[-2] - 2), -1, column, shape[-1] - 2);
    };
    return at(0, 1) + at(2, 1) + at(1, 0) + at(1, 2) - at(1, 1) * 4;
  });
}

inline Step resizing(Dice& dice, const sm::Shape&) {
  const bool is_nearest = dice.once_in(2);
  const double factor = dice.once_in(4) ? 1.5 : 2;
  const auto mode = is_nearest ? sm::InterpolateMode::nearest : sm::InterpolateMode::linear;
  return unary(fmt::format("interpolate({},{})", is_nearest ? "nearest" : "linear", factor),
               [=](const Value& x) { return sm::interpolate(x, {.scale_factor = factor, .mode = mode}); });
}

inline Step shuffle(Dice& dice, const sm::Shape&) {
  const Size factor = dice.among({2, 2, 4});
  const auto named = [&](const char* name) { return fmt::format("{}({})", name, factor); };
  switch (dice.below(3)) {
    case 0: return unary(named("pixel_shuffle"), [=](const Value& x) { return sm::pixel_shuffle(x, factor); });
    case 1: return unary(named("pixel_unshuffle"), [=](const Value& x) { return sm::pixel_unshuffle(x, factor); });
    default: return unary(named("channel_shuffle"), [=](const Value& x) { return sm::channel_shuffle(x, factor); });
  }
}

/// What networks use most is listed several times.
inline constexpr StepMaker steps_on_images[] = {activation,    activation,    residual,
                                                scaling,       gate,          transposition,
                                                regrouping,    shift,         slicing,
                                                concatenation, padding,       padding,
                                                repetition,    selection,     reduction,
                                                stencil,       normalization, convolution,
                                                convolution,   convolution,   convolution,
                                                pooling,       pooling,       resizing,
                                                shuffle,       shuffle,       transposed_convolution};

inline constexpr StepMaker steps_on_sequences[] = {
    activation,    activation,    residual,   scaling,    gate,       transposition, regrouping, shift,
    slicing,       concatenation, rotation,   padding,    repetition, selection,     reduction,  normalization,
    normalization, projection,    projection, projection, product,    product,       convolution};

}  // namespace pairs

// From a seed to a recipe, and from a recipe to a program.
#pragma once

#include "generated/steps/arrangement.hpp"
#include "generated/steps/attention.hpp"
#include "generated/steps/blocks.hpp"
#include "generated/steps/pointwise.hpp"
#include "generated/steps/quantization.hpp"
#include "generated/steps/reductions.hpp"
#include "generated/steps/windows.hpp"

namespace generated {

/// What a program starts from. The rarer ones reach the schedules that small tensors never get.
enum class Theme {
  small,
  image,
  long_axis,
  matrices,
  layers,
  filters,
  pooled,
  blocks,
  sequences,
  normalized,
  quantized
};

inline Theme some_theme(Program& program) {
  using enum Theme;
  constexpr Theme themes[] = {small,   quantized, image,  long_axis, matrices,  layers,
                              filters, pooled,    blocks, sequences, normalized};
  return themes[program.weighted({560, 60, 205, 80, 20, 15, 10, 25, 25, 30, 20})];
}

inline Extents first_extents(Program& program, Theme theme) {
  const auto fill = [&](Extents extents, int rank, std::int64_t room) {
    while (std::ssize(extents) < rank) {
      const std::int64_t extent = program.extent(std::min<std::int64_t>(room, 515));
      extents.insert(extents.begin() + program.between(0, std::ssize(extents)), extent);
      room /= extent;
    }
    return extents;
  };
  switch (theme) {
    case Theme::small: {
      Extents extents = fill({}, static_cast<int>(program.pick({1, 2, 2, 2, 3, 3, 4, 5, 0})), 4000);
      if (program.one_in(40) && !extents.empty()) extents[program.between(0, std::ssize(extents) - 1)] = 0;
      return extents;
    }
    case Theme::image: {
      Extents extents{program.pick({1, 1, 2, 3}), program.extent(33)};
      const int axes = static_cast<int>(program.pick({2, 2, 2, 1, 3}));
      for (int axis = 0; axis < axes; ++axis)
        extents.push_back(2 + program.extent(axes == 1 ? 257 : axes == 2 ? 33 : 7));
      return extents;
    }
    case Theme::long_axis: {
      const std::int64_t length = program.pick({256, 257, 515, 1024, 1031, 2048, 4100, 16385, 20000, 66000});
      return fill({length}, static_cast<int>(program.between(1, 3)), std::min<std::int64_t>(70000 / length, 17));
    }
    case Theme::matrices: {
      const std::int64_t depth =
          program.coin() ? program.extent(160) : program.pick({256, 515, 1031, 2048, 9000, 33000});
      return {program.extent(std::min<std::int64_t>(160, std::max<std::int64_t>(12000 / depth, 3))), depth};
    }
    case Theme::filters:
      return {program.pick({1, 1, 2}), program.pick({8, 12, 16, 17, 24}), program.between(4, 12),
              program.between(6, 14)};
    case Theme::sequences: {
      Extents extents{program.pick({8, 9, 16, 17, 33, 64, 70, 130}), program.pick({2, 3, 4, 8, 16, 17})};
      for (std::int64_t left = program.between(0, 2); left > 0; --left)
        extents.insert(extents.begin(), program.between(1, 2));
      return extents;
    }
    case Theme::pooled:
      return {program.pick({1, 1, 2}), program.pick({2, 3, 4, 8}), program.between(12, 30), program.between(12, 24)};
    case Theme::normalized:
      return {program.pick({1, 2, 3}), program.pick({2, 4, 16, 17}), program.pick({8, 13, 16, 16}),
              program.pick({11, 16, 16, 24})};
    case Theme::quantized:
      if (program.one_in(3)) return {program.extent(65), program.pick({5, 16, 31, 32, 64, 67, 160, 515})};
      return {program.pick({1, 1, 2}), program.pick({2, 3, 6, 16, 16, 17, 32}), program.between(3, 9),
              program.between(3, 12)};
    case Theme::blocks:
      return {program.pick({1, 1, 2}), program.pick({8, 8, 16}), program.between(12, 24), program.between(12, 18)};
    default:
      return {program.pick({1, 1, 2}), program.pick({2, 3, 8, 8, 16, 16, 17, 32}), program.between(4, 14),
              program.between(4, 20)};
  }
}

inline Term take_step(Program& program, Theme theme) {
  struct Family {
    Term (*step)(Program&, const Term&);
    Extents weights;  // for each theme, up to `layers`
  };
  // clang-format off
  static const Family families[] = {
      {arithmetic,    {200, 100, 150, 100, 60}},
      {activation,    { 80,  70,  60, 100, 80}},
      {conversion,    { 60,  30,  50,  30, 20}},
      {view,          {150,  60,  60,  60, 30}},
      {rearrangement, {100,  80,  40,  30, 30}},
      {reduction,     {120,  50, 200,  50, 20}},
      {normalization, { 50,  40, 100,  30, 30}},
      {gradient,      {150, 150,  80, 100, 80}},
      {pooling,       { 20, 200,   0,   0, 250}},
      {resizing,      { 10,  60,   0,   0, 10}},
      {depthwise,     {  5, 100,   0,   0, 60}},
      {gathering,     { 40,  10,  20,  10,  5}},
      {scattering,    { 30,   5,  10,   5,  0}},
      {ordering,      { 20,   5,  10,   0,  0}},
      {own_operator,  { 25,   0,   5,  10,  0}},
      {loop,          { 15,   0,   0,   5,  0}},
      {product,       {  2,   0,   2,  20,  5}},
      {attention,     {  1,   0,   0,   5,  0}},
      {convolution,   {  1,   3,   0,   0, 30}},
  };
  // clang-format on
  Extents weights;
  for (const Family& family : families)
    weights.push_back(
        family.weights[static_cast<int>(theme == Theme::sequences ? Theme::matrices : std::min(theme, Theme::layers))]);
  auto step = families[program.weighted(weights)].step;
  const std::int64_t back = program.one_in(8) ? program.between(1, std::ssize(program.results)) : 1;
  const bool has_opened = std::exchange(program.has_opened, true);
  if (!has_opened && theme >= Theme::matrices) {
    constexpr decltype(step) openings[] = {product, convolution, dense_filter,           pooled_convolution,
                                           block,   attention,   normalized_convolution, quantized_block};
    program.has_opened = program.results.size() > 1 || !program.one_in(4);
    if (program.has_opened) step = openings[static_cast<int>(theme) - static_cast<int>(Theme::matrices)];
  }
  return step(program, Term(program.results.end()[-back]));
}

/// New memory, or some that the program reads: the very tensor, its mirror image, or any run of its elements.
inline View destination_for(Program& program, const Term& value) {
  const sm::Shape shape = value.shape();
  std::vector<View> fitting;
  for (const View& storage : program.storages) {
    bool fits = array_of(storage).dtype == program.dtype(value) && storage.numel() >= shape.numel();
    for (const auto& output : program.outputs)
      fits = fits && array_of(output.destination).owner != array_of(storage).owner;
    if (fits) fitting.push_back(storage);
  }
  const std::size_t kind = program.weighted({5, 2, 3});
  if (kind == 0) return program.storage(program.dtype(value), shape, Content::unset);
  if (kind == 1 || fitting.empty()) return program.tensor(program.dtype(value), shape.extents(), Content::unset);
  const View whole = program.pick<View>(fitting);
  if (whole.shape() == shape && shape.rank() > 0) {
    return program.one_in(4) ? CALL((whole), whole.slice(-1, {.step = -1})) : whole;
  }
  const std::int64_t start = program.between(0, std::min<std::int64_t>(whole.numel() - shape.numel(), 5));
  const std::int64_t stop = start + shape.numel();
  const std::int64_t all = whole.numel();
  return CALL((whole, all, start, stop, shape), whole.view({all}).slice(0, {start, stop}).view(shape));
}

/// Builds a program a step at a time. It keeps the least recipe that gives the same one.
class Generator {
 public:
  Generator(sm::Device device, bool is_smooth) : program(device) { program.is_smooth = is_smooth; }

  void start(const Numbers& numbers) {
    program.read(numbers);
    theme_ = some_theme(program);
    program.most_work = theme_ == Theme::small ? 100'000 : theme_ == Theme::image ? 300'000 : 1'500'000;
    program.content = static_cast<Content>(program.weighted({3, 2, 2, 2, 2, 2, 1}));
    if (program.is_smooth) program.content = Content::spread;
    const bool has_bytes = theme_ == Theme::quantized && !program.is_smooth && !program.one_in(3);
    const sm::DType type = has_bytes                                      ? byte_type(program)
                           : theme_ >= Theme::layers || program.is_smooth ? program.float_type()
                                                                          : program.any_type();
    program.results.push_back(program.leaf(type, first_extents(program, theme_)));
    recipe.start = program.made();
  }

  /// Leaves the program as it was if the step does not fit.
  void extend(const Numbers& numbers) {
    const Program before = program;
    program.read(numbers);
    recipe.steps.push_back(numbers);
    try {
      program.results.push_back(take_step(program, theme_));
      recipe.steps.back() = program.made();
    } catch (const sm::InternalError&) {
      throw;
    } catch (const sm::Error&) {
      program = before;
      recipe.steps.pop_back();
    }
  }

  void end(const Numbers& numbers) {
    program.read(numbers);
    program.most_work = INT64_MAX;
    if (theme_ == Theme::blocks && program.coin()) assign_in_place();
    for (std::size_t left = program.weighted({6, 3, 1}) + 1; left > 0; --left) {
      const Term value = program.outputs.empty() ? program.results.back() : program.pick<Term>(program.results);
      const View destination = destination_for(program, value);
      program.outputs.push_back({value, destination});
    }
    program.finish();
    recipe.ending = program.made();
  }

  void follow(const Recipe& given) {
    recipe.machine = given.machine;
    start(given.start);
    for (const Numbers& step : given.steps) extend(step);
    end(given.ending);
  }

  Program program;
  Recipe recipe;

 private:
  /// Has the first step's result overwrite the first tensor, if it fits there.
  void assign_in_place() {
    const Term value = program.results[std::min<std::size_t>(1, program.results.size() - 1)];
    const View first = program.storages[0];
    if (value.shape() == first.shape() && program.dtype(value) == array_of(first).dtype)
      program.outputs.push_back({value, first});
  }

  Theme theme_ = Theme::small;
};

inline Program program_of(const Recipe& recipe, sm::Device device, bool is_smooth = false) {
  Generator generator(device, is_smooth);
  generator.follow(recipe);
  return std::move(generator.program);
}

/// Draws again while the first tensor's memory is more than a program may have.
inline Generator started(Draws& draws, bool is_smooth) {
  while (true) {
    Generator generator(sm::Device::cpu(), is_smooth);
    generator.recipe.machine = random_numbers(draws);
    try {
      generator.start(random_numbers(draws));
      return generator;
    } catch (const Rejected&) {
      continue;
    }
  }
}

inline Recipe recipe_of(int seed, bool is_smooth = false) {
  Draws draws(seed);
  Generator generator = started(draws, is_smooth);
  const std::int64_t steps = draws.pick({1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7});
  try {
    while (std::ssize(generator.recipe.steps) < steps) generator.extend(random_numbers(draws));
    generator.end(random_numbers(draws));
  } catch (const sm::InternalError&) {
    return generator.recipe;  // which then fails its check, and is shrunk as any other
  }
  return generator.recipe;
}

}  // namespace generated

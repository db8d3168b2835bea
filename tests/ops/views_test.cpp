// Operators that only move elements: views, padding, concatenation and the like.
#include <numeric>

#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/reference.hpp"

namespace sm = smelt;
using sm::PadMode;

namespace {

/// What a view of a counting tensor holds: `first` at index zero, and `steps` more along each axis.
Values strided(const sm::Shape& shape, const Point& steps, std::int64_t first = 0) {
  return tabulate(shape, [&](const Point& point) {
    return static_cast<double>(std::inner_product(point.begin(), point.end(), steps.begin(), first));
  });
}

/// Where an axis of `extent`, padded in a mode other than constant, reads at `position`.
std::int64_t source_of(PadMode mode, std::int64_t position, std::int64_t extent) {
  if (mode == PadMode::circular) return (position + extent) % extent;
  if (mode == PadMode::replicate) return std::clamp<std::int64_t>(position, 0, extent - 1);
  return position < extent ? std::abs(position) : 2 * (extent - 1) - position;
}

Values joined(const std::vector<Values>& parts, int axis) {
  Point extents = parts[0].shape.extents();
  for (std::size_t i = 1; i < parts.size(); ++i) extents[axis] += parts[i].shape[axis];
  return tabulate(extents, [&](Point point) {
    auto part = parts.begin();
    while (point[axis] >= part->shape[axis]) point[axis] -= part++->shape[axis];
    return at(*part, point);
  });
}

}  // namespace

TEST_CASE("reshape, flatten, squeeze and unsqueeze keep the row-major order") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({2, 1, 3, 5});
  const auto keeps_order = [&](const Values& y, const sm::Shape& shape) { return same(y, make.counting(shape)); };
  CHECK(keeps_order(sm::reshape(x, {5, -1, 2}), {5, 3, 2}));
  CHECK(keeps_order(sm::flatten(x), {30}));
  CHECK(keeps_order(sm::flatten(x, 1, -2), {2, 3, 5}));
  CHECK(keeps_order(sm::squeeze(x, 1), {2, 3, 5}));
  CHECK(keeps_order(sm::squeeze(x, 0), {2, 1, 3, 5}));
  CHECK(keeps_order(sm::unsqueeze(x, -1), {2, 1, 3, 5, 1}));
  CHECK(keeps_order(sm::flatten(make.counting({})), {1}));
  CHECK(keeps_order(sm::reshape(make.counting({3, 0}), {-1, 7}), {0, 7}));
}

TEST_CASE("permute and transpose reorder axes") {
  Inputs make(GENERATE(from_range(test_devices())));
  CHECK(same(sm::permute(make.counting({2, 3, 5, 7}), {2, 0, -1, 1}), strided({5, 2, 7, 3}, {7, 105, 1, 35})));
  CHECK(same(sm::transpose(make.counting({8, 16}), 0, 1), strided({16, 8}, {1, 16})));
  CHECK(same(sm::transpose(make.counting({3, 131, 259}), -1, 1), strided({3, 259, 131}, {131 * 259, 1, 259})));
  CHECK(same(sm::transpose(make.counting<std::uint8_t>({15, 17}), 0, 1), strided({17, 15}, {1, 17})));
  CHECK(same(sm::transpose(make.counting<double>({9, 4}), 0, 1), strided({4, 9}, {1, 4})));
}

TEST_CASE("slice and select index as Python does") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({3, 35});
  CHECK(same(sm::slice(x, 1, {.start = 1, .stop = -2}), strided({3, 32}, {35, 1}, 1)));
  CHECK(same(sm::slice(x, 1, {.start = -99, .stop = 99, .step = 2}), strided({3, 18}, {35, 2})));
  CHECK(same(sm::slice(x, -1, {.step = -1}), strided({3, 35}, {35, -1}, 34)));
  CHECK(same(sm::slice(x, 1, {.start = 30, .stop = 3, .step = -3}), strided({3, 9}, {35, -3}, 30)));
  CHECK(same(sm::slice(x, 0, {.start = 2, .stop = 1}), {{0, 35}, {}}));
  CHECK(same(sm::select(x, 1, -2), strided({3}, {35}, 33)));
  CHECK(same(sm::select(sm::select(x, 0, 2), 0, 4), {{}, {74}}));
}

TEST_CASE("expand repeats axes of extent 1 and adds leading ones") {
  Inputs make(GENERATE(from_range(test_devices())));
  CHECK(same(sm::expand(make.counting({3, 1}), {2, -1, 9}), strided({2, 3, 9}, {0, 1, 0})));
  CHECK(same(sm::expand(make.counting({1}), {0}), {{0}, {}}));
}

TEST_CASE("a reshape regroups what is not contiguous") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({6, 35});
  const Values expected{{10, 21}, strided({35, 6}, {1, 35}).elements};
  CHECK(same(sm::reshape(x.transpose(0, 1), {10, 21}), expected));
  CHECK(same(-sm::reshape(sm::transpose(-x, 0, 1), {10, 21}), expected));

  const auto there_and_back = sm::transpose(sm::reshape(make.from(expected), {35, 6}), 0, 1);
  CHECK(same(there_and_back, x));
}

TEST_CASE("views refuse axes and shapes that the operand does not have") {
  const auto x = Inputs(GENERATE(from_range(test_devices()))).counting({2, 3});
  CHECK(refused(sm::reshape(x, {4, -1}), "reshape: the 6 elements of [2, 3] do not fill the shape [4, -1]"));
  CHECK(refused(sm::reshape(x, {-1, -1}), "reshape: the shape [-1, -1] may have one -1"));
  CHECK(refused(sm::flatten(x, 1, 0), "flatten: the first axis 1 of [2, 3] comes after the last, 0"));
  CHECK(refused(sm::permute(x, {0, 1, 2}), "permute: the order names 3 axes, but [2, 3] has 2"));
  CHECK(refused(sm::permute(x, {1, -1}), "permute: axis 1 is named twice"));
  CHECK(refused(sm::transpose(x, 0, 2), "transpose: axis 2 is out of range for rank 2"));
  CHECK(refused(sm::slice(x, 0, {.step = 0}), "slice: the step is 0"));
  CHECK(refused(sm::select(x, 1, 3), "select: index 3 is out of range for axis 1 of [2, 3]"));
  CHECK(refused(sm::squeeze(x, -3), "squeeze: axis -3 is out of range"));
  CHECK(refused(sm::unsqueeze(x, 3), "unsqueeze: axis 3 is out of range"));
  CHECK(refused(sm::expand(x, {4, 3}), "expand: [2, 3] does not broadcast to [4, 3]"));
}

TEST_CASE("pad gives PyTorch's values in every mode, with negative widths too") {
  const auto x = Inputs(GENERATE(from_range(test_devices()))).list({1, 2, 3, 4, 5});
  const auto [mode, widths, expected] = GENERATE(table<PadMode, Point, std::vector<double>>({
      {PadMode::constant, {2, 3}, {0, 0, 1, 2, 3, 4, 5, 0, 0, 0}},
      {PadMode::constant, {3, -2}, {0, 0, 0, 1, 2, 3}},
      {PadMode::constant, {-1, -2}, {2, 3}},
      {PadMode::constant, {-5, 2}, {0, 0}},
      {PadMode::constant, {-2, -3}, {}},
      {PadMode::reflect, {2, 3}, {3, 2, 1, 2, 3, 4, 5, 4, 3, 2}},
      {PadMode::reflect, {-2, 3}, {3, 4, 5, 4, 3, 2}},
      {PadMode::replicate, {2, 3}, {1, 1, 1, 2, 3, 4, 5, 5, 5, 5}},
      {PadMode::replicate, {3, -2}, {1, 1, 1, 1, 2, 3}},
      {PadMode::circular, {2, 3}, {4, 5, 1, 2, 3, 4, 5, 1, 2, 3}},
      {PadMode::circular, {-1, 2}, {2, 3, 4, 5, 2, 3}},
      {PadMode::circular, {3, -2}, {1, 2, 3, 1, 2, 3}},
  }));
  CAPTURE(mode, widths);
  CHECK(same(sm::pad(x, widths, {mode}), {{std::ssize(expected)}, expected}));
}

TEST_CASE("pad takes its widths from the last axis backwards") {
  Inputs make(GENERATE(from_range(test_devices())));
  const PadMode mode = GENERATE(PadMode::constant, PadMode::reflect, PadMode::replicate, PadMode::circular);
  CAPTURE(mode);
  const auto x = make.counting({2, 5, 37});
  const Values input = x;
  const Values expected = tabulate({2, 10, 49}, [&](const Point& point) {
    const Point shifted{point[0], point[1] - 4, point[2] - 3};
    const Point source{point[0], source_of(mode, shifted[1], 5), source_of(mode, shifted[2], 37)};
    return mode == PadMode::constant && source != shifted ? -1.5 : at(input, source);
  });
  CHECK(same(sm::pad(x, {3, 9, 4, 1}, {.mode = mode, .value = -1.5}), expected));
}

TEST_CASE("padding is not touched by what came before it, but is by what follows") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list({0, 0});
  CHECK(same(sm::pad(sm::exp(x), {1, 1}), {{4}, {0, 1, 1, 0}}));
  CHECK(same(sm::exp(sm::pad(x, {1, 1})), {{4}, {1, 1, 1, 1}}));
  CHECK(same(sm::pad(1 / x, {1, 0}), {{3}, {0, infinity, infinity}}));
  CHECK(same(sm::pad(sm::pad(x, {1, 0}, {.value = 7}), {1, 1}, {.value = 8}), {{5}, {8, 7, 0, 0, 8}}));
  CHECK(same(sm::pad(sm::slice(make.list({1, 2, 3}), 0, {1, 2}), {1, 1}), {{3}, {0, 2, 0}}));
}

TEMPLATE_TEST_CASE("pad and concat move elements of every width", "", double, sm::Float16, std::int8_t, bool) {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto a = make.integers<TestType>({3, 19}, 0, 1);
  const auto b = make.integers<TestType>({3, 14}, 0, 1);
  const Values border{{3, 1}, {1, 1, 1}};
  CHECK(same(sm::pad(sm::concat({a, b}, 1), {1, 1}, {.value = 1}), joined({border, a, b, border}, 1)));
}

TEST_CASE("pad fills an empty tensor") {
  const auto x = Inputs(GENERATE(from_range(test_devices()))).counting({2, 0});
  CHECK(same(sm::pad(x, {1, 1}, {.value = -infinity}), {{2, 2}, {-infinity, -infinity, -infinity, -infinity}}));
}

TEST_CASE("pad refuses widths that it cannot honour") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({2, 3});
  CHECK(refused(sm::pad(x, {1, 1, 1}), "pad: the widths [1, 1, 1] must be pairs"));
  CHECK(refused(sm::pad(x, {0, 0, 0, 0, 0, 0}), "at most one for each axis of [2, 3]"));
  CHECK(refused(sm::pad(x, {-2, -2}), "pad: the widths [-2, -2] crop more than axis 1 of [2, 3] has"));
  CHECK(refused(sm::pad(x, {3, 0}, {PadMode::reflect}), "pad: an axis of extent 3 can be padded by at most 2"));
  CHECK(refused(sm::pad(x, {0, 4}, {PadMode::circular}), "at most 3 in this mode, not by 4"));
  CHECK(refused(sm::pad(x, {-2, 2}, {PadMode::circular}), "at most 1 in this mode, not by 2"));
  CHECK(refused(sm::pad(make.counting({0}), {1, 0}, {PadMode::replicate}), "pad: an axis of extent 0"));
  CHECK(refused(sm::pad(make.counting<std::uint8_t>({2}), {1, 0}, {.value = -1}),
                "pad: the value -1 does not fit in u8"));
}

TEST_CASE("concat joins along any axis, and skips empty parts") {
  Inputs make(GENERATE(from_range(test_devices())));
  const int axis = GENERATE(0, 1, 2);
  std::vector<sm::Tensor<float>> parts;
  for (const std::int64_t length : {5, 0, 1, 16, 9}) {
    Point extents{2, 3, 12};
    extents[axis] = length;
    parts.push_back(make.reals(extents));
  }
  CHECK(same(sm::concat(parts, axis - 3), joined({parts.begin(), parts.end()}, axis)));
}

TEST_CASE("concat takes one part, many parts, and expressions") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list({-1, not_a_number, 2});
  CHECK(same(sm::concat({x}), x));
  CHECK(same(sm::concat<float>({sm::relu(x), sm::pad(x, {1, -2}), x}),
             {{8}, {0, not_a_number, 2, 0, -1, -1, not_a_number, 2}}));

  std::vector<sm::Tensor<float>> rows;
  for (int first = 0; first < 300; first += 3) rows.push_back(make.counting({1, 3}, first));
  CHECK(same(sm::concat(rows), make.counting({100, 3})));
}

TEST_CASE("concat refuses parts that do not line up") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({2, 3});
  CHECK(refused(sm::concat({x, make.counting({2, 4})}),
                "concat: the shapes [2, 3] and [2, 4] differ in more than axis 0"));
  CHECK(refused(sm::concat({x, make.counting({3})}), "concat: the shapes [2, 3] and [3] differ"));
  CHECK(refused(sm::concat({x, x}, 2), "concat: axis 2 is out of range for rank 2"));
  CHECK(refused(sm::concat(std::vector<sm::Tensor<float>>()), "concat: there is nothing to join"));
}

TEST_CASE("rearrangements give PyTorch's values") {
  CHECK_CASE("torch/split", f32, (Real x), split(x, 2, 1), split(x, {1, 0, 4}, -2), split(x, 9));
  CHECK_CASE("torch/chunk", f16, (Real x), chunk(x, 4, 1), unbind(x, -1));
  CHECK_CASE("torch/stack", f64, (Real a, Real b), stack({a, b, a}, -1), stack(std::vector{b}));
  CHECK_CASE("torch/flip and roll", f32 | bf16, (Real x), flip(x, {0, -1}), roll(x, 7), roll(x, -12, 1),
             roll(x, {1, 2, 1}, {0, -2, 1}));
  CHECK_CASE("torch/tile", f32, (Real x), tile(x, {2}), tile(x, {2, 1, 1, 1}));
  CHECK_CASE("torch/repeat_interleave", f64, (Real x), repeat_interleave(x, 3, 1), repeat_interleave(x, 2));
  CHECK_CASE("torch/triangles", f32 | f64, (Real x), tril(x), triu(x), tril(x, -2), triu(x, 1), tril(x, 99),
             triu(x, INT64_MAX));
  CHECK_CASE("torch/arrangements of integers", u8 | i64, (Real x), flip(tril(x, 1), 0), roll(x, 1, 1),
             flatten(unflatten(x, 1, {-1, 1, 2}), 1));
  CHECK_CASE("torch/arrangements of nothing", f32, (Real x, Real full), split(x, 2), chunk(x, 3), unbind(x),
             stack({x, x}), flip(x, 0), roll(x, 1, 0), roll(x, 1), tril(x), tile(x, {2, 2}), tile(full, {0}),
             repeat_interleave(full, 0, 1), unflatten(x, 0, {0, 4}));
}

TEST_CASE("rearrangements give Paddle's values") {
  const int axis = 1;
  const sm::Shape shape{3, -1};
  CHECK_CASE("paddle/Identity", f32, (Real x), x);
  CHECK_CASE("paddle/Flatten", f32, (Real x), flatten(x, 1));
  CHECK_CASE("paddle/Unflatten", f32, (Real x), unflatten(x, axis, shape));
  CHECK_CASE("paddle/split with a rest", f32, (Real x), split(x, {1, -1, 2}, 1));
  CHECK_CASE("paddle/utils.parameters_to_vector", f32, (Real a, Real b), concat({flatten(a), flatten(b)}));
  const std::vector<std::int64_t> sizes{6, 5};
  CHECK_CASE("paddle/utils.vector_to_parameters", f32, (Real vector), split(vector, sizes));
}

TEST_CASE("Torch7's layers of shapes and tables give its values") {
  const int axis = 1;
  const int first = 0;
  const int second = 2;
  const double factor = 1.5;
  const sm::Shape shape{-1, 9};
  CHECK_CASE("numpy/nn.CAddTable", f32, (Real a, Real b), a + b);
  CHECK_CASE("numpy/nn.Concat", f32, (Real a, Real b), concat({a, b}, axis));
  CHECK_CASE("numpy/nn.SplitTable", f32, (Real x), unbind(x, axis));
  CHECK_CASE("numpy/nn.Mean", f32, (Real x), mean(x, 0));
  CHECK_CASE("numpy/nn.MulConstant", f32, (Real x), x * factor);
  CHECK_CASE("numpy/nn.ScaleTable", f32, (Real x, Real scale), x * scale);
  CHECK_CASE("numpy/nn.Identity", f32, (Real x), x);
  CHECK_CASE("numpy/nn.Contiguous", f32, (Real x), eval(x));
  CHECK_CASE("numpy/nn.Reshape", f32, (Real x), reshape(x, shape));
  CHECK_CASE("numpy/nn.Squeeze", f32, (Real x), squeeze(x, axis));
  CHECK_CASE("numpy/nn.Transpose", f32, (Real x), transpose(x, first, second));
}

TEST_CASE("rearrangements refuse what does not fit") {
  const auto x = unset({2, 5});
  CHECK(refused([&] { return sm::split(x, 0); }, "split: the size is 0"));
  CHECK(refused([&] { return sm::split(x, {2, 2}, 1); }, "split: the sizes [2, 2] do not add up to axis 1 of [2, 5]"));
  CHECK(refused([&] { return sm::split(x, {-1, -1}, 1); }, "split: the sizes [-1, -1]"));
  CHECK(refused([&] { return sm::chunk(x, 0); }, "chunk: the count is 0"));
  CHECK(refused([&] { return sm::unbind(x, 2); }, "unbind: axis 2 is out of range"));
  CHECK(refused(sm::stack({x, unset({2, 4})}), "stack: the shapes [2, 5] and [2, 4] differ"));
  CHECK(refused(sm::stack<float>({}), "stack: there is nothing to join"));
  CHECK(refused(sm::flip(x, {1, -1}), "flip: axis 1 is named twice"));
  CHECK(refused(sm::roll(x, {1, 2}, 0), "roll: there are 2 shifts for 1 axes"));
  CHECK(refused(sm::tile(x, {-1}), "tile: the repeats [-1]"));
  CHECK(refused(sm::repeat_interleave(x, -1), "repeat_interleave: repeats is -1"));
  CHECK(refused(sm::unflatten(x, 1, {2, 2}), "unflatten: the 5 elements of [5] do not fill the shape [2, 2]"));
  CHECK(refused(sm::triu(unset({3})), "triu: the input [3] must have at least 2 axes"));
}

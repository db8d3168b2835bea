#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/reference.hpp"

namespace sm = smelt;

namespace {

/// The positions that a window covers along one axis, padding included.
using Taps = Point;

/// One spatial axis of a pooling.
struct Sliding {
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;
  std::int64_t dilation = 1;

  std::vector<Taps> windows(std::int64_t extent, bool ceil_mode) const {
    std::vector<Taps> all;
    for (std::int64_t start = -before;; start += stride) {
      const std::int64_t overhang = start + dilation * (kernel - 1) + 1 - (extent + after);
      if (ceil_mode ? overhang >= stride || start >= extent : overhang > 0) return all;
      all.emplace_back();
      for (std::int64_t tap = 0; tap < kernel && start + tap * dilation < extent + after; ++tap) {
        all.back().push_back(start + tap * dilation);
      }
    }
  }
};

std::vector<Taps> adaptive_windows(std::int64_t extent, std::int64_t count) {
  std::vector<Taps> all(count);
  for (std::int64_t i = 0; i < count; ++i) {
    for (std::int64_t tap = i * extent / count; tap * count < (i + 1) * extent; ++tap) all[i].push_back(tap);
  }
  return all;
}

/// Folds the windows of the last axes of `x`. The padding holds `fill`, or is left out.
template <class Fold>
Values pooled(const Values& x, const std::vector<std::vector<Taps>>& windows, const Fold& fold,
              std::optional<double> fill = {}) {
  const std::size_t leading = x.shape.rank() - windows.size();
  Point extents = x.shape.extents();
  for (std::size_t axis = 0; axis < windows.size(); ++axis) extents[leading + axis] = std::ssize(windows[axis]);
  return tabulate(extents, [&](const Point& position) {
    const auto taps = [&](std::size_t axis) -> const Taps& { return windows[axis][position[leading + axis]]; };
    Point counts;
    for (std::size_t axis = 0; axis < windows.size(); ++axis) counts.push_back(std::ssize(taps(axis)));
    std::vector<double> elements;
    Point source = position;
    for_each_point(counts, [&](const Point& tap) {
      bool is_inside = true;
      for (std::size_t axis = 0; axis < windows.size(); ++axis) {
        const std::int64_t index = source[leading + axis] = taps(axis)[tap[axis]];
        is_inside = is_inside && index >= 0 && index < x.shape.extents()[leading + axis];
      }
      if (is_inside || fill) elements.push_back(is_inside ? at(x, source) : *fill);
    });
    return fold(elements);
  });
}

struct Pooling {
  std::string name;
  sm::Shape input;
  std::vector<Sliding> axes;
  bool ceil_mode = false;

  std::vector<std::vector<Taps>> windows() const {
    std::vector<std::vector<Taps>> all;
    all.reserve(axes.size());
    std::int64_t axis = -std::ssize(axes);
    for (const Sliding& sliding : axes) all.push_back(sliding.windows(input[axis++], ceil_mode));
    return all;
  }

  Point each(std::int64_t Sliding::* field) const {
    Point values;
    for (const Sliding& sliding : axes) values.push_back(sliding.*field);
    return values;
  }

  sm::Padding padding() const {
    std::vector<sm::Padding::Sides> sides;
    sides.reserve(axes.size());
    for (const Sliding& sliding : axes) sides.emplace_back(sliding.before, sliding.after);
    return sides;
  }

  template <class T>
  sm::Lazy<T> largest(const sm::Tensor<T>& x) const {
    const sm::MaxPoolOptions options{each(&Sliding::kernel), each(&Sliding::stride), padding(),
                                     each(&Sliding::dilation), ceil_mode};
    if (axes.size() == 1) return sm::max_pool1d(x, options);
    if (axes.size() == 2) return sm::max_pool2d(x, options);
    return sm::max_pool3d(x, options);
  }

  template <class T>
  sm::Lazy<T> mean(const sm::Tensor<T>& x, bool count_include_pad, std::optional<std::int64_t> divisor = {}) const {
    const sm::AvgPoolOptions options{
        each(&Sliding::kernel), each(&Sliding::stride), padding(), ceil_mode, count_include_pad, divisor};
    if (axes.size() == 1) return sm::avg_pool1d(x, options);
    if (axes.size() == 2) return sm::avg_pool2d(x, options);
    return sm::avg_pool3d(x, options);
  }
};

std::vector<Pooling> poolings() {
  return {
      {"1-D", {2, 3, 67}, {{3, 1, 1, 1}}},
      {"1-D, unbatched, with gaps", {5, 33}, {{2, 3}}, true},
      {"1-D, a long window", {1, 2, 300}, {{129, 40, 7, 64}}, true},
      {"2x2", {2, 3, 8, 32}, {{2, 2}, {2, 2}}},
      {"3x3, in several tasks", {2, 9, 45, 63}, {{3, 2, 1, 1}, {3, 2, 1, 1}}},
      {"all options unequal", {2, 3, 10, 17}, {{3, 2, 0, 1}, {4, 3, 2, 0}}, true},
      {"a window larger than the image", {3, 2, 1}, {{3, 2}, {3, 1, 1, 1}}, true},
      {"1x1", {1, 2, 5, 9}, {{1, 2}, {1, 1}}},
      {"3-D", {2, 2, 5, 6, 9}, {{2, 2, 1, 1}, {3, 2}, {3, 1, 1, 1}}, true},
      {"an empty batch", {0, 2, 4, 4}, {{2, 2}, {2, 2}}},
  };
}

/// Sums of small whole numbers are exact, which leaves a division, or a reciprocal and a product.
constexpr Tolerance of_division{.relative = 2 * roundoff<float>};

}  // namespace

TEST_CASE("max and average pooling agree with plain loops") {
  Inputs make(GENERATE(from_range(test_devices())));
  const Pooling pooling = GENERATE(from_range(poolings()));
  INFO(pooling.name);
  const auto x = make.integers(pooling.input, -999, -1);
  const auto windows = pooling.windows();
  const auto [largest, padded_mean, inner_mean, scaled] =
      sm::eval(pooling.largest(x), pooling.mean(x, true), pooling.mean(x, false), pooling.mean(x, true, -4));
  CHECK(same(largest, pooled(x, windows, largest_of)));
  CHECK(near(padded_mean, pooled(x, windows, mean_of, 0), of_division));
  CHECK(near(inner_mean, pooled(x, windows, mean_of), of_division));
  CHECK(same(scaled, mapped(pooled(x, windows, total_of), [](double total) { return total / -4; })));
}

TEMPLATE_TEST_CASE("dilated max pooling takes every type, and its padding never wins", "", float, double, sm::Float16,
                   std::int8_t, std::int64_t) {
  Inputs make(GENERATE(from_range(test_devices())));
  const Pooling pooling{"dilated", {2, 3, 9, 38}, {{2, 1, 1, 1, 3}, {3, 2, 1, 1, 2}}, true};
  const auto x = make.integers<TestType>(pooling.input, -128, -1);
  CHECK(same(pooling.largest(x), pooled(x, pooling.windows(), largest_of)));
}

TEMPLATE_TEST_CASE("average pooling of a channels-last view rounds only its result", "", float, double, sm::Float16,
                   sm::BFloat16) {
  using T = TestType;
  Inputs make(GENERATE(from_range(test_devices())));
  const Pooling pooling{"channels last", {2, 19, 7, 10}, {{3, 2, 1, 1}, {3, 2, 1, 1}}};
  const auto x = make.reals<T>({2, 7, 10, 19}, 0, 60000).permute({0, 3, 1, 2});
  CHECK(near(pooling.mean(x, false), pooled(x, pooling.windows(), mean_of),
             {.relative = 9 * arithmetic_roundoff<T> + roundoff<T>}));
}

TEST_CASE("ceil mode keeps a partial window, unless it starts in the padding, as in PyTorch") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto one_to = [&](int last) { return make.counting({1, last}, 1); };
  CHECK(same(sm::max_pool1d(one_to(5), {.kernel = 2, .padding = 1, .ceil_mode = true}), {{1, 3}, {1, 3, 5}}));
  CHECK(same(sm::avg_pool1d(one_to(4), {.kernel = 3, .stride = 2, .ceil_mode = true}), {{1, 2}, {2, 3.5}}));

  sm::AvgPoolOptions options{.kernel = 3, .stride = 2, .padding = 1, .ceil_mode = true};
  CHECK(same(sm::avg_pool1d(one_to(6), options), {{1, 4}, {1, 3, 5, 3}}));
  options.count_include_pad = false;
  CHECK(same(sm::avg_pool1d(one_to(6), options), {{1, 4}, {1.5, 3, 5, 6}}));
  options.divisor_override = 4;
  CHECK(same(sm::avg_pool1d(one_to(6), options), {{1, 4}, {0.75, 2.25, 3.75, 1.5}}));
}

TEST_CASE("max pooling keeps minus infinity and NaN") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto lowest = make.list({-infinity, -infinity, -infinity, -infinity}).view({1, 2, 2});
  CHECK(same(sm::max_pool2d(lowest, {.kernel = 2}), {{1, 1, 1}, {-infinity}}));
  const auto x = make.from({{3, 2}, {0, not_a_number, not_a_number, 0, 1, 2}});
  CHECK(same(sm::max_pool1d(x, {.kernel = 2}), {{3, 1}, {not_a_number, not_a_number, 2}}));
  CHECK(same(sm::adaptive_max_pool1d(x, 1), {{3, 1}, {not_a_number, not_a_number, 2}}));
}

TEST_CASE("adaptive pooling agrees with plain loops") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [shape, size] = GENERATE(table<sm::Shape, Point>({
      {{2, 3, 67}, {9}},
      {{3, 5}, {17}},
      {{2, 33, 7, 7}, {1, 1}},
      {{1, 3, 12, 32}, {4, 16}},
      {{2, 11, 18}, {11, 4}},
      {{1, 2, 90, 101}, {1, 2}},
      {{2, 2, 5, 3, 10}, {3, 4, 6}},
      {{0, 2, 5}, {3}},
  }));
  CAPTURE(shape, size);
  const auto x = make.integers(shape, -999, -1);
  std::vector<std::vector<Taps>> windows;
  for (std::int64_t axis = -std::ssize(size); const std::int64_t count : size) {
    windows.push_back(adaptive_windows(shape[axis++], count));
  }
  const auto [largest, mean] =
      size.size() == 1   ? sm::eval(sm::adaptive_max_pool1d(x, size), sm::adaptive_avg_pool1d(x, size))
      : size.size() == 2 ? sm::eval(sm::adaptive_max_pool2d(x, size), sm::adaptive_avg_pool2d(x, size))
                         : sm::eval(sm::adaptive_max_pool3d(x, size), sm::adaptive_avg_pool3d(x, size));
  CHECK(same(largest, pooled(x, windows, largest_of)));
  CHECK(near(mean, pooled(x, windows, mean_of), of_division));
}

TEST_CASE("adaptive windows overlap as in PyTorch") {
  Inputs make(GENERATE(from_range(test_devices())));
  CHECK(same(sm::adaptive_avg_pool2d(make.counting({1, 3, 4}, 10), 2), {{1, 2, 2}, {12.5, 14.5, 16.5, 18.5}}));
  CHECK(same(sm::adaptive_avg_pool1d(make.counting({1, 5}, 1), 7), {{1, 7}, {1, 1.5, 2.5, 3, 3.5, 4.5, 5}}));
}

TEST_CASE("adaptive pooling is right where its index products pass 2^31") {
  Inputs make(GENERATE(from_range(test_devices())));
  CHECK(same(sm::adaptive_avg_pool1d(make.counting({1, 65536}), 65535), make.counting({1, 65535}, 0.5)));
}

TEST_CASE("pooling refuses shapes and options that do not fit") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({1, 2, 5, 6});
  CHECK(refused(sm::max_pool1d(x, {.kernel = 2}), "max_pool1d: the input [1, 2, 5, 6] must have 3 axes"));
  CHECK(refused(sm::max_pool2d(x, {}), "max_pool2d: the option kernel is required"));
  CHECK(refused(sm::max_pool2d(x, {.kernel = 0}), "max_pool2d: the kernel is 0"));
  CHECK(refused(sm::max_pool3d(x, {.kernel = {2, 2}}), "max_pool3d: the kernel has 2 values"));
  CHECK(refused(sm::max_pool2d(x, {.kernel = 2, .dilation = 0}), "max_pool2d: the dilation is 0"));
  CHECK(refused(sm::max_pool2d(x, {.kernel = 3, .padding = 2}), "max_pool2d: the padding 2 is more than half"));
  CHECK(refused(sm::avg_pool2d(x, {.kernel = 2, .stride = -1}), "avg_pool2d: the stride is -1"));
  CHECK(refused(sm::avg_pool2d(x, {.kernel = {2, 7}}), "avg_pool2d: the kernel spans 7 along spatial axis 1"));
  CHECK(refused(sm::avg_pool3d(x, {.kernel = 1, .divisor_override = 0}), "avg_pool3d: divisor_override is 0"));
  CHECK(refused(sm::adaptive_max_pool1d(x, 2), "adaptive_max_pool1d: the input [1, 2, 5, 6] must have 3 axes"));
  CHECK(refused(sm::adaptive_max_pool2d(x, -1), "adaptive_max_pool2d: the output size is -1"));
  CHECK(refused(sm::adaptive_avg_pool3d(x, {1, 1}), "adaptive_avg_pool3d: the output size has 2 values"));
  CHECK(refused(sm::adaptive_avg_pool1d(make.counting({2, 0}), 1),
                "adaptive_avg_pool1d: the input [2, 0] has an empty spatial axis"));
}

// Softmax and the normalisation layers.
#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/reference.hpp"

namespace sm = smelt;
using sm::BFloat16, sm::Float16;

namespace {

/// For results of order 1 that rest on a sum of `count` terms, whose rounding errors add up like a random walk.
template <class T>
Tolerance after_summing(std::int64_t count) {
  const double error = (8 + std::sqrt(static_cast<double>(count))) * arithmetic_roundoff<T>;
  return {.absolute = error, .relative = error + roundoff<T>};
}

Values log_softmax_of(const Values& x, std::int64_t axis) {
  const Values totals = Fibres(mapped(x, [](double v) { return std::exp(v); }), {axis}).fold(total_of);
  return tabulate(x.shape, [&](const Point& point) { return at(x, point) - std::log(at(totals, point)); });
}

template <class T>
void check_softmax(const sm::Tensor<T>& x, std::int64_t axis) {
  const Values logarithms = log_softmax_of(x, axis);
  const Tolerance tolerance = after_summing<T>(x.shape()[axis]);
  const auto [probabilities, log_probabilities] = sm::eval(sm::softmax(x, axis), sm::log_softmax(x, axis));
  CHECK(
      near(probabilities, mapped(logarithms, [](double v) { return std::exp(v); }), {.relative = tolerance.relative}));
  CHECK(near(log_probabilities, logarithms, tolerance));
}

Values normalized(const Values& x, const Values& mean, const Values& variance, double eps) {
  return tabulate(x.shape, [&](const Point& point) {
    return (at(x, point) - at(mean, point)) / std::sqrt(at(variance, point) + eps);
  });
}

/// Brings each run of `length` elements to mean 0 and variance 1.
Values standardized(const Values& x, std::int64_t length, double eps = 1e-5) {
  const Values rows{{x.shape.numel() / length, length}, x.elements};
  const Fibres fibres(rows, {1});
  return {x.shape, normalized(rows, fibres.fold(mean_of), fibres.fold(variance_of), eps).elements};
}

Values affine(const Values& x, const Values& weight, const Values& bias) {
  return tabulate(x.shape, [&](const Point& point) { return at(x, point) * at(weight, point) + at(bias, point); });
}

/// A parameter [channels], shaped to broadcast against `input` [batch, channels, ...].
Values by_channel(const Values& parameter, const sm::Shape& input) {
  Point extents(input.rank() - 1, 1);
  extents[0] = input[1];
  return {extents, parameter.elements};
}

template <class T, class Parameter = T>
void check_batch_norm(Inputs& make, const sm::Tensor<T>& x) {
  const sm::Shape& shape = x.shape();
  const auto parameter = [&](double low) { return make.reals<Parameter>({shape[1]}, low, 1); };
  const auto mean = parameter(-1), variance = parameter(0.5), weight = parameter(-1), bias = parameter(-1);
  const auto [plain, scaled] = sm::eval(sm::batch_norm(x, mean, variance, {.eps = 0.25}),
                                        sm::batch_norm(x, mean, variance, weight, bias, {.eps = 0.25}));
  const Values expected = normalized(x, by_channel(mean, shape), by_channel(variance, shape), 0.25);
  CHECK(near(plain, expected, after_summing<T>(0)));
  CHECK(near(scaled, affine(expected, by_channel(weight, shape), by_channel(bias, shape)), after_summing<T>(0)));
}

template <class T, class Parameter = T>
void check_layer_norm(Inputs& make, const sm::Tensor<T>& x, const sm::Shape& block) {
  const auto weight = make.reals<Parameter>(block), bias = make.reals<Parameter>(block);
  CHECK(near(sm::layer_norm(x, block, weight, bias), affine(standardized(x, block.numel()), weight, bias),
             after_summing<T>(block.numel())));
}

template <class T, class Parameter = T>
void check_group_norm(Inputs& make, const sm::Tensor<T>& x, std::int64_t groups) {
  const sm::Shape& shape = x.shape();
  const std::int64_t length = shape.numel() / shape[0] / groups;
  const auto weight = make.reals<Parameter>({shape[1]}), bias = make.reals<Parameter>({shape[1]});
  CHECK(near(sm::group_norm(x, groups, weight, bias),
             affine(standardized(x, length), by_channel(weight, shape), by_channel(bias, shape)),
             after_summing<T>(length)));
}

}  // namespace

TEST_CASE("softmax and log_softmax normalise along any axis") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [shape, axis] = GENERATE(table<sm::Shape, int>({
      {{5}, 0},
      {{3, 1}, 1},
      {{67, 16}, -1},
      {{2, 3, 33}, 2},
      {{9, 1000}, 1},
      {{2, 40009}, 1},
      {{7, 65}, 0},
      {{2, 31, 9}, 1},
      {{0, 4}, 1},
      {{4, 0}, 1},
  }));
  CAPTURE(shape, axis);
  check_softmax(make.reals(shape, -2, 2), axis);
}

TEMPLATE_TEST_CASE("softmax rounds only its result to the element type", "", double, Float16, BFloat16) {
  Inputs make(GENERATE(from_range(test_devices())));
  check_softmax(make.reals<TestType>({5, 131}), 1);
}

TEST_CASE("softmax survives large and masked logits, and keeps a NaN in its row") {
  const auto x = Inputs(GENERATE(from_range(test_devices())))
                     .from({{5, 2}, {1e30, 1e30, -2000, -1000, -infinity, 3, -infinity, -infinity, 1, not_a_number}});
  const auto [probabilities, logarithms] = sm::eval(sm::softmax(x, 1), sm::log_softmax(x, 1));
  const double nan = not_a_number;
  CHECK(same(probabilities, {{5, 2}, {0.5, 0.5, 0, 1, 0, 1, nan, nan, nan, nan}}));
  CHECK(near(logarithms, {{5, 2}, {std::log(0.5), std::log(0.5), -1000, 0, -infinity, 0, nan, nan, nan, nan}},
             {.relative = 4 * roundoff<float>}));
}

TEST_CASE("batch_norm applies each channel's statistics") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto shape = GENERATE(values<sm::Shape>({{5, 17}, {1, 1, 9}, {2, 3, 7, 5}, {2, 4, 3, 2, 8}, {0, 3, 2}}));
  CAPTURE(shape);
  check_batch_norm(make, make.reals(shape));
}

TEST_CASE("layer_norm standardises each block of the last axes") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [shape, block] = GENERATE(table<sm::Shape, sm::Shape>({
      {{7}, {7}},
      {{3, 1}, {1}},
      {{2, 35, 32}, {32}},
      {{3, 5, 13}, {5, 13}},
      {{70, 771}, {771}},
      {{1, 40009}, {40009}},
      {{0, 4}, {4}},
  }));
  CAPTURE(shape, block);
  check_layer_norm(make, make.reals(shape), block);
}

TEST_CASE("group_norm standardises each group of each sample") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [shape, groups] = GENERATE(table<sm::Shape, int>({
      {{3, 18}, 2},
      {{2, 6, 5, 7}, 3},
      {{2, 5, 16}, 5},
      {{1, 4, 2, 3, 5}, 1},
      {{2, 32, 24, 33}, 8},
  }));
  CAPTURE(shape, groups);
  check_group_norm(make, make.reals(shape), groups);
}

TEST_CASE("the norms read a channels-last view") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.reals({2, 5, 7, 16}).permute({0, 3, 1, 2});
  check_batch_norm(make, x);
  check_layer_norm(make, x, {5, 7});
  check_group_norm(make, x, 4);
}

TEMPLATE_TEST_CASE("the norms round only their result to the element type", "", (std::pair<double, double>),
                   (std::pair<Float16, Float16>), (std::pair<BFloat16, float>)) {
  using T = typename TestType::first_type;
  using Parameter = typename TestType::second_type;
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.reals<T>({2, 6, 37});
  check_batch_norm<T, Parameter>(make, x);
  check_layer_norm<T, Parameter>(make, x, {37});
  check_group_norm<T, Parameter>(make, x, 2);
}

TEST_CASE("layer_norm and group_norm take eps, and need no parameters") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.from({{1, 2}, {1, 7}});
  const auto [plain, scaled, grouped] =
      sm::eval(sm::layer_norm(x, {2}, {.eps = 7}), sm::layer_norm(x, {2}, make.list({4, 8}), {.eps = 7}),
               sm::group_norm(x, 1, {.eps = 7}));
  CHECK(same(plain, {{1, 2}, {-0.75, 0.75}}));
  CHECK(same(scaled, {{1, 2}, {-3, 6}}));
  CHECK(same(grouped, {{1, 2}, {-0.75, 0.75}}));
}

TEST_CASE("layer_norm loses nothing to a large mean, nor overflows on the squares of halves") {
  Inputs make(GENERATE(from_range(test_devices())));
  const Values pytorch{{4}, {-1.3416, -0.4472, 0.4472, 1.3416}};
  CHECK(near(sm::layer_norm(make.counting({4}, 40000), {4}), pytorch, {.absolute = 5e-5}));
  CHECK(same(sm::layer_norm(make.list<Float16>({-300, 300}), {2}), {{2}, {-1, 1}}));
}

TEST_CASE("softmax and the norms refuse bad axes, parameters and options") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({2, 6, 5});
  const auto five = make.counting({5});
  const auto six = make.counting({6});
  CHECK(refused(sm::softmax(x, 3), "softmax: axis 3 is out of range for rank 3"));
  CHECK(refused(sm::log_softmax(x, -4), "log_softmax: axis -4 is out of range for rank 3"));

  CHECK(refused(sm::batch_norm(six, six, six), "batch_norm: the input [6] must be [batch, channels, ...]"));
  CHECK(refused(sm::batch_norm(x, five, six), "batch_norm: the mean has the shape [5], but must have [6]"));
  CHECK(refused(sm::batch_norm(x, six, five), "batch_norm: the variance has the shape [5]"));
  CHECK(refused(sm::batch_norm(x, six, six, five, six), "batch_norm: the weight has the shape [5]"));
  CHECK(refused(sm::batch_norm(x, six, six, six, five), "batch_norm: the bias has the shape [5]"));
  CHECK(refused(sm::batch_norm(x, six, six, {.eps = -1}), "batch_norm: eps is -1"));

  CHECK(refused(sm::layer_norm(x, {6}), "layer_norm: the normalized shape [6] must be one or more of the last axes"));
  CHECK(refused(sm::layer_norm(five, {6, 5}), "of the input [5]"));
  CHECK(refused(sm::layer_norm(x, sm::Shape{}), "layer_norm: the normalized shape []"));
  CHECK(refused(sm::layer_norm(x, {6, 5}, five), "layer_norm: the weight has the shape [5], but must have [6, 5]"));
  CHECK(refused(sm::layer_norm(x, {5}, five, six), "layer_norm: the bias has the shape [6], but must have [5]"));
  CHECK(refused(sm::layer_norm(x, {5}, {.eps = not_a_number}), "layer_norm: eps is nan"));

  CHECK(refused(sm::group_norm(x, 4), "group_norm: groups=4 must be positive and divide the 6 channels"));
  CHECK(refused(sm::group_norm(x, 0), "group_norm: groups=0"));
  CHECK(refused(sm::group_norm(x, 2, five, six), "group_norm: the weight has the shape [5], but must have [6]"));
}

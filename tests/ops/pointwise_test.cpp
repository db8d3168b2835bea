#include <functional>
#include <numbers>

#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/reference.hpp"

namespace sm = smelt;
using sm::BFloat16, sm::Float16;
using std::int8_t, std::uint8_t, std::int32_t, std::int64_t;

namespace {

template <class T>
using Limits = std::numeric_limits<T>;

/// A column and a row of the same values, so that broadcasting makes every pair.
template <class T>
class Pairs {
 public:
  Pairs(const std::vector<T>& values, sm::Device device)
      : a(sm::tensor<T>({std::ssize(values), 1}, values, {device})),
        b(sm::tensor<T>({std::ssize(values)}, values, {device})),
        values_(values) {}

  template <class Result, class Function>
  Verdict give(const sm::Tensor<Result>& actual, const Function& function) const {
    const std::vector<Result> results = actual.to_vector();
    std::size_t next = 0;
    for (const T left : values_) {
      for (const T right : values_) {
        const Result got = results.at(next++);
        const auto wanted = static_cast<Result>(function(left, right));
        if (got == wanted || (std::isnan(+got) && std::isnan(+wanted))) continue;
        return {fmt::format("{} and {} give {}, not {}", +left, +right, +got, +wanted)};
      }
    }
    return {};
  }

  sm::Tensor<T> a;
  sm::Tensor<T> b;

 private:
  std::vector<T> values_;
};

/// Values of `T` at which operations go wrong, if they do.
template <class T>
std::vector<T> hard_values() {
  if constexpr (sm::FloatElement<T>) {
    std::vector<T> values;
    for (const double x : {0.0, -0.0, 1.0, -1.0, 0.1, 3.0, -7.3, 1e-6, 60000.0, infinity, -infinity, not_a_number}) {
      values.push_back(static_cast<T>(x));
    }
    return values;
  } else {
    return {T(0), T(1), T(-1), T(2), T(7), T(-7), T(100), T(Limits<T>::max() - 1), Limits<T>::max(), Limits<T>::min()};
  }
}

/// Unsigned arithmetic wraps, where signed arithmetic would be undefined.
template <class Operation>
auto wrapping(Operation operation) {
  return [=](auto a, auto b) { return operation(static_cast<std::uint64_t>(a), static_cast<std::uint64_t>(b)); };
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

TEMPLATE_TEST_CASE("float arithmetic is correctly rounded", "", float, double, Float16, BFloat16) {
  const Pairs pairs(hard_values<TestType>(), GENERATE(from_range(test_devices())));
  const auto &a = pairs.a, &b = pairs.b;
  const auto [sum, difference, product, quotient] = sm::eval(a + b, a - b, a * b, a / b);
  CHECK(pairs.give(sum, std::plus()));
  CHECK(pairs.give(difference, std::minus()));
  CHECK(pairs.give(product, std::multiplies()));
  CHECK(pairs.give(quotient, std::divides()));
}

TEMPLATE_TEST_CASE("integers wrap, and divide towards zero or by zero to zero", "", int8_t, uint8_t, int32_t, int64_t) {
  using T = TestType;
  const Pairs pairs(hard_values<T>(), GENERATE(from_range(test_devices())));
  const auto &a = pairs.a, &b = pairs.b;
  const auto [sum, difference, product, quotient] = sm::eval(a + b, a - b, a * b, a / b);
  CHECK(pairs.give(sum, wrapping(std::plus())));
  CHECK(pairs.give(difference, wrapping(std::minus())));
  CHECK(pairs.give(product, wrapping(std::multiplies())));
  CHECK(pairs.give(quotient, [](int64_t x, int64_t y) { return y == 0 ? 0 : x == INT64_MIN && y == -1 ? x : x / y; }));
}

TEMPLATE_TEST_CASE("comparisons order every type, and minimum and maximum keep a NaN", "", float, double, Float16,
                   BFloat16, int8_t, uint8_t, int32_t, int64_t, bool) {
  using T = TestType;
  const Pairs pairs(hard_values<T>(), GENERATE(from_range(test_devices())));
  const auto &a = pairs.a, &b = pairs.b;
  const auto [equal, unequal, less, at_most, greater, at_least, low, high] =
      sm::eval(a == b, a != b, (a < b), a <= b, (a > b), a >= b, sm::minimum(a, b), sm::maximum(a, b));
  CHECK(pairs.give(equal, std::equal_to()));
  CHECK(pairs.give(unequal, std::not_equal_to()));
  CHECK(pairs.give(less, std::less()));
  CHECK(pairs.give(at_most, std::less_equal()));
  CHECK(pairs.give(greater, std::greater()));
  CHECK(pairs.give(at_least, std::greater_equal()));
  CHECK(pairs.give(low, [](T x, T y) { return std::isnan(+y) || y < x ? y : x; }));
  CHECK(pairs.give(high, [](T x, T y) { return std::isnan(+y) || y > x ? y : x; }));
}

TEST_CASE("the logical operators follow their truth tables") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto a = make.list<bool>({0, 0, 1, 1});
  const auto b = make.list<bool>({0, 1, 0, 1});
  const auto [both, either, one, negated, masked] = sm::eval(a & b, a | b, a ^ b, !a, true & b);
  CHECK(same(both, {{4}, {0, 0, 0, 1}}));
  CHECK(same(either, {{4}, {0, 1, 1, 1}}));
  CHECK(same(one, {{4}, {0, 1, 1, 0}}));
  CHECK(same(negated, {{4}, {1, 1, 0, 0}}));
  CHECK(same(masked, b));
}

TEMPLATE_TEST_CASE("negation, abs, sign, square and relu take every kind of number", "", float, Float16, int8_t,
                   int64_t) {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list<TestType>({-11, -1, 0, 1, 5});
  const auto [negated, magnitude, sign, square, rectified] =
      sm::eval(-x, sm::abs(x), sm::sign(x), sm::square(x), sm::relu(x));
  CHECK(same(negated, {{5}, {11, 1, 0, -1, -5}}));
  CHECK(same(magnitude, {{5}, {11, 1, 0, 1, 5}}));
  CHECK(same(sign, {{5}, {-1, -1, 0, 1, 1}}));
  CHECK(same(square, {{5}, {121, 1, 0, 1, 25}}));
  CHECK(same(rectified, {{5}, {0, 0, 0, 1, 5}}));
}

TEST_CASE("negation and abs wrap at the ends of an integer's range") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto lowest = make.list<int8_t>({-128, -127, 127});
  const auto bytes = make.list<uint8_t>({0, 1, 200});
  const auto [negated, magnitude, negated_bytes, byte_magnitude, byte_sign] =
      sm::eval(-lowest, sm::abs(lowest), -bytes, sm::abs(bytes), sm::sign(bytes));
  CHECK(same(negated, {{3}, {-128, 127, -127}}));
  CHECK(same(magnitude, {{3}, {-128, 127, 127}}));
  CHECK(same(negated_bytes, {{3}, {0, 255, 56}}));
  CHECK(same(byte_magnitude, bytes));
  CHECK(same(byte_sign, {{3}, {0, 1, 1}}));
}

TEMPLATE_TEST_CASE("floats round to whole numbers as in C", "", float, double, BFloat16) {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list<TestType>(
      {-2.5, -1.5, -0.75, -0.5, 0, 0.49999997, 0.5, 1.5, 2.5, 3, 8388609, 1e30, infinity, -infinity, not_a_number});
  const auto [down, up, inward, nearest] = sm::eval(sm::floor(x), sm::ceil(x), sm::trunc(x), sm::round(x));
  CHECK(same(down, mapped(x, [](double v) { return std::floor(v); })));
  CHECK(same(up, mapped(x, [](double v) { return std::ceil(v); })));
  CHECK(same(inward, mapped(x, [](double v) { return std::trunc(v); })));
  CHECK(same(nearest, mapped(x, [](double v) { return std::nearbyint(v); })));
}

TEMPLATE_TEST_CASE("roots and reciprocals follow IEEE 754", "", float, double, Float16) {
  using T = TestType;
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list<T>({0, -0.0, 0.3, 2, 4, 1000, -1, infinity, -infinity, not_a_number});
  const auto [root, inverse, inverse_root] = sm::eval(sm::sqrt(x), sm::reciprocal(x), sm::rsqrt(x));
  CHECK(same(root, rounded<T>(mapped(x, [](double v) { return std::sqrt(v); }))));
  CHECK(same(inverse, rounded<T>(mapped(x, [](double v) { return 1 / v; }))));
  CHECK(near(inverse_root, mapped(x, [](double v) { return 1 / std::sqrt(v); }), {.relative = 2 * roundoff<T>}));
}

TEST_CASE("the functions of a narrow float are computed in f32 and rounded once") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.reals<Float16>({37}, 0.1, 3);
  const auto [exponential, logarithm, power] = sm::eval(sm::exp(x), sm::log1p(x), sm::pow(x, 2.5));
  const Tolerance tolerance{.relative = roundoff<Float16> + 4 * roundoff<float>};
  CHECK(near(exponential, mapped(x, [](double v) { return std::exp(v); }), tolerance));
  CHECK(near(logarithm, mapped(x, [](double v) { return std::log1p(v); }), tolerance));
  CHECK(near(power, mapped(x, [](double v) { return std::pow(v, 2.5); }), tolerance));
}

TEST_CASE("NaN and infinity survive identities that hold only for finite numbers") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list({not_a_number, infinity, -infinity, 2});
  const auto& alias = x;
  const auto [difference, product, is_nan, sign, rectified, clamped] =
      sm::eval(x - alias, x * 0, sm::isnan(x), sm::sign(x), sm::relu(x), sm::clamp(x, -1, 1));
  CHECK(same(difference, {{4}, {not_a_number, not_a_number, not_a_number, 0}}));
  CHECK(same(product, {{4}, {not_a_number, not_a_number, not_a_number, 0}}));
  CHECK(same(is_nan, {{4}, {1, 0, 0, 0}}));
  CHECK(same(sign, {{4}, {0, 1, -1, 1}}));
  CHECK(same(rectified, {{4}, {not_a_number, infinity, 0, 2}}));
  CHECK(same(clamped, {{4}, {not_a_number, 1, -1, 1}}));
}

TEST_CASE("where and clamp take tensors and numbers") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list({-3, 0, not_a_number, 4});
  const auto bound = make.list({-4, 1, 0, 5});
  const auto [chosen, guarded, flags, floored, crossed] =
      sm::eval(sm::where(x < 0, x, bound), sm::where(sm::isnan(x), 7, x), sm::where(x >= 0, 1, -1),
               sm::clamp(x, bound, 4.5), sm::clamp(bound, 2, 1));
  CHECK(same(chosen, {{4}, {-3, 1, 0, 5}}));
  CHECK(same(guarded, {{4}, {-3, 0, 7, 4}}));
  CHECK(same(flags, {{4}, {-1, 1, -1, 1}}));
  CHECK(same(floored, {{4}, {-3, 1, not_a_number, 4.5}}));
  CHECK(same(crossed, {{4}, {1, 1, 1, 1}}));
}

TEST_CASE("a number stands on either side and loses no bits") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::tensor<double>({2}, {4, -8}, {device});
  const auto big = sm::tensor<int64_t>({2}, {1, -1}, {device});
  const auto [left, right, tenth, shifted] = sm::eval(2 / x, x / 2, 0.1 - x, big + (INT64_MAX - 1));
  CHECK(same(left, {{2}, {0.5, -0.25}}));
  CHECK(same(right, {{2}, {2, -4}}));
  CHECK(same(tenth, {{2}, {0.1 - 4, 0.1 + 8}}));
  CHECK(shifted.to_vector() == std::vector<int64_t>{INT64_MAX, INT64_MAX - 2});
}

TEST_CASE("operands broadcast as in NumPy") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [first, second, result] = GENERATE(table<sm::Shape, sm::Shape, sm::Shape>({
      {{}, {}, {}},
      {{1}, {}, {1}},
      {{7}, {7}, {7}},
      {{64}, {1}, {64}},
      {{3, 33}, {33}, {3, 33}},
      {{17, 16}, {17, 1}, {17, 16}},
      {{5, 1, 9}, {4, 1}, {5, 4, 9}},
      {{2, 1, 5, 1, 3}, {7, 1, 4, 1}, {2, 7, 5, 4, 3}},
      {{3, 31, 1031}, {31, 1}, {3, 31, 1031}},
      {{3, 0, 2}, {3, 1, 1}, {3, 0, 2}},
  }));
  CAPTURE(first, second);
  const auto a = make.integers(first, -100, 100);
  const auto b = make.integers(second, -100, 100);
  const Values left = a;
  const Values right = b;
  CHECK(same(a - 3 * b, tabulate(result, [&](const Point& point) { return at(left, point) - 3 * at(right, point); })));
}

TEMPLATE_TEST_CASE("narrow elements fill whole vectors and a tail", "", Float16, int8_t, bool) {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.integers<TestType>({GENERATE(64, 131)}, 0, 1);
  CHECK(same(sm::where(x == TestType(0), TestType(1), TestType(0)), mapped(x, [](double v) { return 1 - v; })));
}

TEST_CASE("a kernel for an aligned tensor is not reused for a view at an odd offset") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto memory = make.reals({65}, -3, 3);
  for (const auto& x : {memory.slice(0, {.stop = 64}), memory.slice(0, {.start = 1})}) {
    const Values expected = mapped(x, [](double v) { return std::sin(v) + std::cos(v); });
    CHECK(near(sm::sin(x) + sm::cos(x), expected, {.absolute = 4 * roundoff<float>}));
  }
}

TEMPLATE_TEST_CASE("a float saturates as it becomes an integer, and NaN becomes zero", "", float, double, BFloat16) {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x =
      make.list<TestType>({0, -0.75, 2.75, -2.75, 128, 256, 0x1p31, -0x1p40, 0x1p63, -infinity, not_a_number});
  const auto [i8, u8, i32, i64, boolean] = sm::eval(sm::cast<int8_t>(x), sm::cast<uint8_t>(x), sm::cast<int32_t>(x),
                                                    sm::cast<int64_t>(x), sm::cast<bool>(x));
  CHECK(same(i8, {{11}, {0, 0, 2, -2, 127, 127, 127, -128, 127, -128, 0}}));
  CHECK(same(u8, {{11}, {0, 0, 2, 0, 128, 255, 255, 0, 255, 0, 0}}));
  CHECK(same(i32, {{11}, {0, 0, 2, -2, 128, 256, INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN, 0}}));
  CHECK(i64.to_vector() == std::vector<int64_t>{0, 0, 2, -2, 128, 256, 1L << 31, -(1L << 40), INT64_MAX, INT64_MIN, 0});
  CHECK(same(boolean, {{11}, {0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}}));
}

TEMPLATE_TEST_CASE("an integer converts to every type as in C++", "", int8_t, uint8_t, int32_t, int64_t, bool) {
  const auto device = GENERATE(from_range(test_devices()));
  const std::vector<TestType> values = hard_values<TestType>();
  const auto x = sm::tensor<TestType>({std::ssize(values)}, values, {device});
  const auto check = [&]<class To>(const sm::Tensor<To>& actual) {
    INFO("to " << to_string(sm::dtype_of<To>));
    CHECK(same(actual, sm::tensor<To>(x.shape(), {values.begin(), values.end()})));
  };
  std::apply(
      [&](const auto&... results) { (check(results), ...); },
      sm::eval(sm::cast<int8_t>(x), sm::cast<uint8_t>(x), sm::cast<int32_t>(x), sm::cast<int64_t>(x), sm::cast<bool>(x),
               sm::cast<float>(x), sm::cast<double>(x), sm::cast<Float16>(x), sm::cast<BFloat16>(x)));
}

TEST_CASE("a cast to a narrow float rounds to nearest, ties to even, even if it is widened again") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list({2049, 2051, 2049.5, 257, 259, 65519, 65520, 0x1p-25, 0x3p-25, -0x1.ffp127, not_a_number});
  const Values halves{{11}, {2048, 2052, 2050, 257, 259, 65504, infinity, 0, 0x1p-23, -infinity, not_a_number}};
  const Values brains{{11}, {2048, 2048, 2048, 256, 260, 65536, 65536, 0x1p-25, 0x3p-25, -infinity, not_a_number}};
  const auto [f16, bf16] = sm::eval(sm::cast<Float16>(x), sm::cast<BFloat16>(x));
  CHECK(same(f16, halves));
  CHECK(same(bf16, brains));

  const auto [through_f16, through_bf16, from_f16, from_bf16] =
      sm::eval(sm::cast<float>(sm::cast<Float16>(x)), sm::cast<float>(sm::cast<BFloat16>(x)), sm::cast<double>(f16),
               sm::cast<double>(bf16));
  CHECK(same(through_f16, halves));
  CHECK(same(through_bf16, brains));
  CHECK(same(from_f16, halves));
  CHECK(same(from_bf16, brains));
}

TEMPLATE_TEST_CASE("activations follow their formulas", "", float, double, Float16, BFloat16) {
  using T = TestType;
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.reals<T>({3, 23}, -4, 4);
  const auto [sigmoid, silu, tanh, gelu, approximate_gelu] =
      sm::eval(sm::sigmoid(x), sm::silu(x), sm::tanh(x), sm::gelu(x), sm::gelu(x, {sm::GeluApproximation::tanh}));
  const Tolerance relative{.relative = roundoff<T> + 8 * arithmetic_roundoff<T>};
  CHECK(near(sigmoid, mapped(x, logistic), relative));
  CHECK(near(silu, mapped(x, [](double v) { return v * logistic(v); }), relative));
  CHECK(near(tanh, mapped(x, [](double v) { return std::tanh(v); }), relative));

  // 1 + erf cancels for negative x, which leaves erf's error times x / 2.
  const Tolerance cancelling{.absolute = 8 * arithmetic_roundoff<T>, .relative = relative.relative};
  const auto cubic = [](double v) { return std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v); };
  CHECK(near(gelu, mapped(x, [](double v) { return v * std::erfc(-v / std::numbers::sqrt2) / 2; }), cancelling));
  CHECK(near(approximate_gelu, mapped(x, [&](double v) { return v * logistic(2 * cubic(v)); }), cancelling));
}

TEST_CASE("activations reach their limits without overflow") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list({-0x1p100, -200, 200, 0x1p100, infinity, not_a_number});
  const auto [sigmoid, silu, gelu, approximate_gelu] =
      sm::eval(sm::sigmoid(x), sm::silu(x), sm::gelu(x), sm::gelu(x, {sm::GeluApproximation::tanh}));
  CHECK(same(sigmoid, {{6}, {0, 0, 1, 1, 1, not_a_number}}));
  for (const auto& ramp : {silu, gelu, approximate_gelu}) {
    CHECK(same(ramp, {{6}, {0, 0, 200, 0x1p100, infinity, not_a_number}}));
  }
}

TEST_CASE("pointwise operators refuse shapes that do not broadcast and numbers that do not fit") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto a = make.counting({2, 3});
  const auto b = make.counting({4});
  CHECK(refused(a + b, "add: the shapes [2, 3] and [4] do not broadcast"));
  CHECK(refused(sm::maximum(b, a), "maximum: the shapes [4] and [2, 3] do not broadcast"));
  CHECK(refused(a < b, "less: the shapes [2, 3] and [4] do not broadcast"));
  CHECK(refused(a > b, "greater: the shapes"));
  CHECK(refused(a >= b, "greater_equal: the shapes"));
  CHECK(refused(sm::where(a > 0, b, 0), "where: the shapes [2, 3] and [4] do not broadcast"));
  CHECK(refused(sm::clamp(a, 0, b), "clamp: the shapes [2, 3] and [4] do not broadcast"));
  CHECK(refused([&] { return make.counting<uint8_t>({2}) + 256; }, "the number 256 does not fit in u8"));
}

TEST_CASE("logit gives PyTorch's values, and refuses an eps that leaves no interval") {
  CHECK_CASE("torch/logit", floats, (Real x), logit(x), logit(x, {.eps = 0.125}));
  CHECK_CASE("torch/logit at its edges", f32, (Real x), logit(x), logit(x, {.eps = 0.125}));
  CHECK(refused(sm::logit(sm::zeros<float>({2}), {.eps = 0.6}), "logit: eps is 0.6, but must be from 0 to 0.5"));
}

TEST_CASE("tan is right near its poles too") {
  const Values x{{6}, {0, 0.5, -1.5703125, 1.578125, 100, -3}};
  const auto input =
      sm::tensor<float>({6}, {x.elements.begin(), x.elements.end()}, {GENERATE(from_range(test_devices()))});
  CHECK(near(sm::tan(input), mapped(x, [](double v) { return std::tan(v); }), {.relative = 8 * roundoff<float>}));
}

TEST_CASE("activations give PyTorch's values") {
  CHECK_CASE("torch/piecewise linear activations", floats, (Real x), hardshrink(x), softshrink(x), hardsigmoid(x),
             hardswish(x), hardtanh(x), relu6(x));
  CHECK_CASE("torch/exponential activations", floats, (Real x), elu(x), celu(x), selu(x), logsigmoid(x));
  CHECK_CASE("torch/smooth activations", floats, (Real x), softplus(x), mish(x), softsign(x), tanhshrink(x));
  CHECK_CASE("torch/activations with options", f32 | f64 | f16, (Real x), elu(x, {.alpha = 0.3}),
             celu(x, {.alpha = 1.7}), hardshrink(x, {.lambd = 1}), softshrink(x, {.lambd = 0.25}),
             hardtanh(x, {.min_val = -0.5, .max_val = 3}), leaky_relu(x, {.negative_slope = -0.2}),
             threshold(x, 0.5, -4), softplus(x, {.beta = 2, .threshold = 1}));
  CHECK_CASE("torch/glu", f64 | bf16, (Real x), glu(x, 1));
  CHECK_CASE("torch/softmin", f32 | f64, (Real x), softmin(x, -2));
  CHECK_CASE("torch/prelu", f64 | f16, (Real x, Real w, Real one), prelu(x, w), prelu(x, one));
  CHECK_CASE("torch/prelu of a scalar", f32, (Real x, Real one), prelu(x, one));
  CHECK_CASE("torch/empty activations", f32, (Real x), glu(x, 1), mish(x), softmin(x, 0));
}

TEST_CASE("activations give Paddle's values") {
  const int groups = 3;
  CHECK_CASE("paddle/CELU", f32, (Real x), celu(x));
  CHECK_CASE("paddle/ELU", f32, (Real x), elu(x));
  CHECK_CASE("paddle/GELU", f32, (Real x), gelu(x));
  CHECK_CASE("paddle/GLU", f32, (Real x), glu(x));
  CHECK_CASE("paddle/Hardshrink", f32, (Real x), hardshrink(x));
  CHECK_CASE("paddle/Hardsigmoid", f32, (Real x), hardsigmoid(x));
  CHECK_CASE("paddle/Hardswish", f32, (Real x), hardswish(x));
  CHECK_CASE("paddle/Hardtanh", f32, (Real x), hardtanh(x));
  CHECK_CASE("paddle/LeakyReLU", f32, (Real x), leaky_relu(x));
  CHECK_CASE("paddle/LogSigmoid", f32, (Real x), logsigmoid(x));
  CHECK_CASE("paddle/LogSoftmax", f32, (Real x), log_softmax(x, -1));
  CHECK_CASE("paddle/Maxout", f32, (Real x), maxout(x, groups));
  CHECK_CASE("paddle/Mish", f32, (Real x), mish(x));
  CHECK_CASE("paddle/PReLU", f32, (Real x, Real weight), prelu(x, weight));
  CHECK_CASE("paddle/ReLU", f32, (Real x), relu(x));
  CHECK_CASE("paddle/ReLU6", f32, (Real x), relu6(x));
  CHECK_CASE("paddle/SELU", f32, (Real x), selu(x));
  CHECK_CASE("paddle/Sigmoid", f32, (Real x), sigmoid(x));
  CHECK_CASE("paddle/Silu", f32, (Real x), silu(x));
  CHECK_CASE("paddle/Swish", f32, (Real x), silu(x));
  CHECK_CASE("paddle/Softmax", f32, (Real x), softmax(x, -1));
  CHECK_CASE("paddle/Softmax2D", f32, (Real x), softmax(x, -3));
  CHECK_CASE("paddle/Softplus", f32, (Real x), softplus(x));
  CHECK_CASE("paddle/Softshrink", f32, (Real x), softshrink(x));
  CHECK_CASE("paddle/Softsign", f32, (Real x), softsign(x));
  CHECK_CASE("paddle/Tanh", f32, (Real x), tanh(x));
  CHECK_CASE("paddle/Tanhshrink", f32, (Real x), tanhshrink(x));
  CHECK_CASE("paddle/ThresholdedReLU", f32, (Real x), threshold(x, 1, 0));
  CHECK_CASE("paddle/Maxout last", f16, (Real x), maxout(x, 2, -1));
  CHECK_CASE("paddle/activations with options", f32, (Real x, Real weight), selu(x, {.scale = 1.5, .alpha = 0.5}),
             hardsigmoid(x, {.slope = 0.2, .offset = 0.4}), prelu(x, weight, {.axis = -1}));
}

TEST_CASE("activations give Torch7's values") {
  CHECK_CASE("torch/nn.ReLU", f32, (Real x), relu(x));
  CHECK_CASE("torch/nn.LeakyReLU", f32, (Real x), leaky_relu(x));
  CHECK_CASE("torch/nn.PReLU", f32, (Real x, Real weight), prelu(x, weight));
  CHECK_CASE("torch/nn.Sigmoid", f32, (Real x), sigmoid(x));
  CHECK_CASE("torch/nn.Tanh", f32, (Real x), tanh(x));
  CHECK_CASE("numpy/nn.SoftMax", f32, (Real x), softmax(x, 1));
  CHECK_CASE("numpy/nn.LogSoftMax", f32, (Real x), log_softmax(x, 1));
  CHECK_CASE("numpy/cudnn.LogSoftMax", f32, (Real x), reshape(log_softmax(flatten(x, 1), 1), x.shape()));
}

TEST_CASE("activations refuse bad options") {
  const auto x = unset({2, 5});
  CHECK(refused(sm::celu(x, {.alpha = 0}), "celu: alpha is 0, but must be a number other than 0"));
  CHECK(refused(sm::softplus(x, {.beta = 0}), "softplus: beta is 0"));
  CHECK(refused(sm::glu(x), "glu: axis -1 of [2, 5] must have an even extent"));
  CHECK(refused(sm::softmin(x, 2), "softmin: axis 2 is out of range for rank 2"));
  CHECK(refused(sm::softshrink(x, {.lambd = -1}), "softshrink: lambd is -1"));
  CHECK(refused(sm::hardtanh(x, {.min_val = 2}), "hardtanh: min_val=2 must be at most max_val=1"));
  CHECK(refused(sm::prelu(x, unset({2})), "prelu: the weight has the shape [2], but must have [5]"));
  CHECK(refused(sm::maxout(x, 2), "maxout: groups=2 must be positive and divide axis 1 of [2, 5]"));
  CHECK(refused(sm::maxout(x, 0), "maxout: groups=0"));
}

// Values and gradients at zero, at kinks and far into the tails.
#include "support/slopes.hpp"

#include <numbers>

#include "support/devices.hpp"

namespace sm = smelt;

namespace {

constexpr Exact inv_sqrtpi = std::numbers::inv_sqrtpi_v<Exact>;
constexpr Exact sqrt2 = std::numbers::sqrt2_v<Exact>;
constexpr Exact ln2 = std::numbers::ln2_v<Exact>;
constexpr Exact undefined = not_a_number;

Exact squared(Exact x) { return x * x; }
Exact normal_cdf(Exact x) { return std::erfc(-x / sqrt2) / 2; }
Exact cubic(Exact x) { return 2 * sqrt2 * inv_sqrtpi * (x + 0.044715L * x * x * x); }
Exact cubic_slope(Exact x) { return 2 * sqrt2 * inv_sqrtpi * (1 + 3 * 0.044715L * x * x); }

/// x cosh(x) - sinh(x) by its series, whose terms have one sign, over cosh(x).
Exact exact_tanhshrink(Exact x) {
  if (std::abs(x) > 2) return x - std::tanh(x);
  Exact total = 0;
  for (int n = 1; n < 20; ++n) total += 2 * n * std::pow(x, 2 * n + 1) / std::tgamma(Exact(2 * n + 2));
  return total / std::cosh(x);
}

template <class T>
sm::Lazy<T> part(const sm::Lazy<T>& x, std::int64_t start, std::int64_t stop) {
  return sm::slice(x, 0, {start, stop});
}

}  // namespace

TEMPLATE_TEST_CASE("elementary functions keep their digits everywhere", "", float, double) {
  using X = const sm::Lazy<TestType>&;
  check_curves<TestType>(
      GENERATE(from_range(test_devices())),
      {
          {"expm1", [](X x) { return sm::expm1(x); }, expm1l, expl},
          {"log1p", [](X x) { return sm::log1p(x); }, log1pl, [](Exact x) { return 1 / (1 + x); }},
          {"tanh", [](X x) { return sm::tanh(x); }, tanhl, [](Exact x) { return 1 / squared(std::cosh(x)); }},
          {"tan", [](X x) { return sm::tan(x); }, tanl, [](Exact x) { return 1 / squared(std::cos(x)); }},
          {"erf", [](X x) { return sm::erf(x); }, erfl, [](Exact x) { return 2 * inv_sqrtpi * std::exp(-x * x); }},
          {"rsqrt", [](X x) { return sm::rsqrt(x); }, [](Exact x) { return 1 / std::sqrt(x); },
           [](Exact x) { return -0.5L / x / std::sqrt(x); }},
          {"a quotient", [](X x) { return 0x1p60 / x; }, [](Exact x) { return 0x1p60L / x; },
           [](Exact x) { return -0x1p60L / x / x; }},
          {"a power", [](X x) { return sm::pow(x, 1.5); }, [](Exact x) { return x * std::sqrt(x); },
           [](Exact x) { return 1.5L * std::sqrt(x); }},
          {"an exponent", [](X x) { return sm::pow(2, x); }, exp2l, [](Exact x) { return ln2 * std::exp2(x); }},
      });
}

TEMPLATE_TEST_CASE("activations keep their digits everywhere", "", float, double) {
  using X = const sm::Lazy<TestType>&;
  check_curves<TestType>(
      GENERATE(from_range(test_devices())),
      {
          {"sigmoid", [](X x) { return sm::sigmoid(x); }, exact_logistic, exact_bell},
          {"silu", [](X x) { return sm::silu(x); }, exact_silu, exact_silu_slope},
          {"gelu", [](X x) { return sm::gelu(x); }, [](Exact x) { return x * normal_cdf(x); },
           [](Exact x) { return normal_cdf(x) + x * inv_sqrtpi / sqrt2 * std::exp(-x * x / 2); }},
          {"gelu by tanh", [](X x) { return sm::gelu(x, {sm::GeluApproximation::tanh}); },
           [](Exact x) { return x * exact_logistic(cubic(x)); },
           [](Exact x) { return exact_logistic(cubic(x)) + x * cubic_slope(x) * exact_bell(cubic(x)); }},
          {"elu", [](X x) { return sm::elu(x); }, [](Exact x) { return x > 0 ? x : std::expm1(x); },
           [](Exact x) { return x > 0 ? 1 : std::exp(x); }},
          {"celu", [](X x) { return sm::celu(x, {2}); }, [](Exact x) { return x > 0 ? x : 2 * std::expm1(x / 2); },
           [](Exact x) { return x > 0 ? 1 : std::exp(x / 2); }},
          {"selu", [](X x) { return sm::selu(x, {0.5, 3}); },
           [](Exact x) { return x > 0 ? x / 2 : 1.5L * std::expm1(x); },
           [](Exact x) { return x > 0 ? 0.5L : 1.5L * std::exp(x); }},
          {"softplus", [](X x) { return sm::softplus(x, {.threshold = 1e3}); }, exact_softplus, exact_logistic},
          {"logsigmoid", [](X x) { return sm::logsigmoid(x); }, [](Exact x) { return -exact_softplus(-x); },
           [](Exact x) { return exact_logistic(-x); }},
          {"mish", [](X x) { return sm::mish(x); }, [](Exact x) { return x * std::tanh(exact_softplus(x)); },
           [](Exact x) {
             return std::tanh(exact_softplus(x)) + exact_silu(x) / squared(std::cosh(exact_softplus(x)));
           }},
          {"softsign", [](X x) { return sm::softsign(x); }, [](Exact x) { return x / (1 + std::abs(x)); },
           [](Exact x) { return 1 / squared(1 + std::abs(x)); }},
          {"tanhshrink", [](X x) { return sm::tanhshrink(x); }, exact_tanhshrink,
           [](Exact x) { return squared(std::tanh(x)); }},
          {"logit", [](X x) { return sm::logit(x); }, [](Exact x) { return std::log(x / (1 - x)); },
           [](Exact x) { return 1 / (x * (1 - x)); }},
          {"hardswish", [](X x) { return sm::hardswish(x); },
           [](Exact x) { return x * std::clamp(x + 3, 0.0L, 6.0L) / 6; },
           [](Exact x) { return x <= -3 ? 0
                                : x < 3 ? x / 3 + 0.5L
                                        : 1; }},
      });
}

TEMPLATE_TEST_CASE("losses of elements keep their digits everywhere", "", float, double) {
  using X = const sm::Lazy<TestType>&;
  constexpr auto none = sm::Reduction::none;
  const auto all = [](X x, double target) { return sm::stop_gradient(x) * 0 + target; };
  check_curves<TestType>(
      GENERATE(from_range(test_devices())),
      {
          {"huber_loss", [&](X x) { return sm::huber_loss(x, all(x, 0), {.reduction = none}); },
           [](Exact x) { return std::abs(x) < 1 ? x * x / 2 : std::abs(x) - 0.5L; },
           [](Exact x) { return std::clamp(x, -1.0L, 1.0L); }},
          {"binary_cross_entropy_with_logits",
           [&](X x) { return sm::binary_cross_entropy_with_logits(x, all(x, 0), {.reduction = none}); }, exact_softplus,
           exact_logistic},
          {"sigmoid_focal_loss", [&](X x) { return sm::sigmoid_focal_loss(x, all(x, 0), {.reduction = none}); },
           [](Exact x) { return 0.75L * squared(exact_logistic(x)) * exact_softplus(x); },
           [](Exact x) {
             return 0.75L * exact_logistic(x) * (squared(exact_logistic(x)) + 2 * exact_bell(x) * exact_softplus(x));
           }},
          {"log_loss", [&](X x) { return sm::log_loss(x, all(x, 0)); },
           [](Exact x) {
             return x < 0 || x > 1 ? undefined : -std::log1p(1e-4L - x) + (x == TestType(1e-4) ? undefined : 0);
           },
           [](Exact x) { return 1 / (1 - x + 1e-4L); }},
          {"gaussian_nll_loss",
           [&](X x) { return sm::gaussian_nll_loss(x, all(x, 0), all(x, 0x1p60), {.reduction = none}); },
           [](Exact x) { return 30 * ln2 + x * x * 0x1p-61L; }, [](Exact x) { return x * 0x1p-60L; }},
      });
}

TEMPLATE_TEST_CASE("a branch that is not taken has no gradient, whatever its slope", "", float, double) {
  using X = const sm::Lazy<TestType>&;
  const auto device = GENERATE(from_range(test_devices()));
  check_curves<TestType>(
      device,
      {
          {"a root", [](X x) { return sm::where(x > 0, sm::sqrt(x), 0); },
           [](Exact x) { return x > 0 ? std::sqrt(x) : 0; }, [](Exact x) { return x > 0 ? 0.5L / std::sqrt(x) : 0; }},
          {"two sides", [](X x) { return sm::where(x > 1, sm::log(x), sm::where(x < -1, 1 / x, sm::exp(x))); },
           [](Exact x) { return x > 1    ? std::log(x)
                                : x < -1 ? 1 / x
                                         : std::exp(x); },
           [](Exact x) { return x > 1    ? 1 / x
                                : x < -1 ? -1 / x / x
                                         : std::exp(x); }},
          {"a minimum", [](X x) { return sm::minimum(sm::exp(x), 2); },
           [](Exact x) { return std::min(std::exp(x), 2.0L); }, [](Exact x) { return x < ln2 ? std::exp(x) : 0; }},
      });
  check_surfaces<TestType>(
      device, {
                  {"a sum and a view",
                   [](X x) {
                     return sm::where(sm::sum(x) > 0, sm::sum(sm::flip(sm::sqrt(x), 0) * sm::sigmoid(sm::log(x))), 0);
                   },
                   {{{0, 0}, 0, {0, 0}}, {{1, 1}, 1, {0.5, 0.5}}}},
                  {"a broadcast",
                   [](X x) { return sm::where(x > 0, x / sm::sqrt(sm::sum(x)), 0); },
                   {{{0, 0}, 0, {0, 0}}, {{4, 0}, 2, {0.25, -0.25}}}},
                  {"a value that a branch and the rest both read",
                   [](X x) { return sm::where(x > 1, sm::sqrt(x), 0) + sm::where(x > 2, sm::sqrt(x), 0) + x; },
                   {{{0, 4}, 8, {1, 1.5}}}},
                  {"a rule of one's own that makes something of a zero",
                   [](X x) { return sm::where(x > 0, sm::custom_gradient(x + 0, [=](X dy) { return dy + x; }, x), 0); },
                   {{{-2, 3}, 3, {-2, 4}}}},
              });
}

TEST_CASE("a cotangent that merely is zero still has its own gradient") {
  const auto x = Inputs(GENERATE(from_range(test_devices()))).list({1});
  const auto [dx] = sm::grad(sm::sum(sm::square(sm::log(x))), x);
  CHECK(same(std::get<0>(sm::grad(sm::sum(dx), x)), {{1}, {2}}));
}

TEST_CASE("higher orders of the gates are right at zero and in the tails") {
  const auto x = Inputs(GENERATE(from_range(test_devices()))).list<double>({0, 1e-20, 40, -800});
  const auto derivative = [&](const sm::Lazy<double>& y) { return std::get<0>(sm::grad(sm::sum(y), x)); };
  const auto of_tanh = derivative(derivative(sm::tanh(x)));
  const auto of_sigmoid = derivative(derivative(sm::sigmoid(x)));
  const Tolerance relative{.relative = 1e-14};
  CHECK(near(of_tanh, {{4}, {0, -2e-20, -8 * std::exp(-80), 0}}, relative));
  CHECK(near(derivative(of_tanh), {{4}, {-2, -2, 16 * std::exp(-80), 0}}, relative));
  CHECK(near(of_sigmoid, {{4}, {0, -1e-20 / 8, -std::exp(-40), 0}}, relative));
  CHECK(near(derivative(of_sigmoid), {{4}, {-0.125, -0.125, std::exp(-40), 0}}, relative));
}

TEMPLATE_TEST_CASE("the slopes of narrow floats keep their digits in the tails", "", sm::Float16, sm::BFloat16) {
  const auto x = Inputs(GENERATE(from_range(test_devices()))).list<TestType>({-9, -4, 0, 4, 9});
  const auto slope = [&](const auto& y) { return std::get<0>(sm::grad(sm::sum(y), x)); };
  const auto [tanh, sigmoid, expm1] = sm::eval(slope(sm::tanh(x / 2)), slope(sm::sigmoid(x)), slope(sm::expm1(x)));
  const Tolerance relative{.relative = 1.1 * roundoff<TestType>};
  CHECK(near(tanh, mapped(x, [](double at) { return 2 * exact_bell(at); }), relative));
  CHECK(near(sigmoid, mapped(x, exact_bell), relative));
  CHECK(near(expm1, mapped(x, expl), relative));
}

TEMPLATE_TEST_CASE("a class with nearly all the probability keeps its small loss and slopes", "", float, double) {
  using X = const sm::Lazy<TestType>&;
  const auto device = GENERATE(from_range(test_devices()));
  const auto label = Inputs(device).from<std::int64_t>({{}, {0}});
  const Exact small = exact_logistic(-40);
  const Exact tiny = exact_softplus(-40);
  const std::vector<typename Surface<TestType>::Spot> surprises{{{40, 0, -infinity}, tiny, {-small, small, 0}},
                                                                {{0, 40, -infinity}, 40, {-1, 1, 0}},
                                                                {{3, 3, -1e30}, ln2, {-0.5, 0.5, 0}}};
  check_surfaces<TestType>(
      device,
      {
          {"softmax",
           [](X x) { return part<TestType>(sm::softmax(x, 0), 0, 1); },
           {{{40, 0, -infinity}, 1, {small, -small, 0}},
            {{0, 40, -infinity}, small, {small, -small, 0}},
            {{3, 3, -1e30}, 0.5, {0.25, -0.25, 0}}}},
          {"log_softmax", [](X x) { return -part<TestType>(sm::log_softmax(x, 0), 0, 1); }, surprises},
          {"cross_entropy", [&](X x) { return sm::cross_entropy(x, label); }, surprises},
          {"logsumexp",
           [](X x) { return sm::logsumexp(x, 0); },
           {{{0, -40}, tiny, {1, small}}, {{0, 0}, ln2, {0.5, 0.5}}, {{-infinity, -infinity}, -infinity, {0, 0}}}},
      });
}

TEMPLATE_TEST_CASE("norms and products are right at zero and at the ends of the range", "", float, double) {
  using X = const sm::Lazy<TestType>&;
  const double big = sizeof(TestType) == 4 ? 0x1p90 : 0x1p700;
  const Exact root = std::pow(2.0L, 0.125L);
  const auto first = [](X x) { return sm::unsqueeze(part(x, 0, 2), 0); };
  const auto second = [](X x) { return sm::unsqueeze(part(x, 2, 4), 0); };
  check_surfaces<TestType>(
      GENERATE(from_range(test_devices())),
      {
          {"vector_norm",
           [](X x) { return sm::vector_norm(x); },
           {{{0, 0}, 0, {0, 0}},
            {{3 * big, -4 * big}, 5 * big, {0.6L, -0.8L}},
            {{3 / big, -4 / big}, 5 / big, {0.6L, -0.8L}},
            {{big, 1}, big, {1, 1 / big}}}},
          {"vector_norm of order 8",
           [](X x) { return sm::vector_norm(x, 8); },
           {{{0, 0}, 0, {0, 0}}, {{big, -big}, root * big, {root / 2, -root / 2}}, {{1 / big, 0}, 1 / big, {1, 0}}}},
          {"vector_norm of order -2",
           [](X x) { return sm::vector_norm(x, -2); },
           {{{3 * big, 4 * big}, 2.4L * big, {0.512L, 0.216L}}, {{3 / big, 4 / big}, 2.4L / big, {0.512L, 0.216L}}}},
          {"normalize",
           [](X x) { return part<TestType>(sm::normalize(x, {.axis = 0}), 0, 1); },
           {{{0, 0}, 0, {1e12L, 0}}, {{3 * big, 4 * big}, 0.6L, {0.128L / big, -0.096L / big}}}},
          {"cosine_similarity",
           [&](X x) { return sm::cosine_similarity(first(x), second(x)); },
           {{{0, 0, 3, 4}, 0, {0.6e8L, 0.8e8L, 0, 0}},
            {{3 * big, 4 * big, 3 * big, -4 * big},
             -0.28L,
             {0.1536L / big, -0.1152L / big, 0.1536L / big, 0.1152L / big}}}},
          {"cdist",
           [&](X x) { return sm::cdist(first(x), second(x)); },
           {{{1, 2, 1, 2}, 0, {0, 0, 0, 0}},
            {{3 / big, 0, 0, 4 / big}, 5 / big, {0.6L, -0.8L, -0.6L, 0.8L}},
            {{3 * big, 0, 0, 4 * big}, 5 * big, {0.6L, -0.8L, -0.6L, 0.8L}}}},
          {"stddev", [](X x) { return sm::stddev(x); }, {{{7, 7, 7}, 0, {0, 0, 0}}}},
          {"lp_pool1d",
           [](X x) { return sm::lp_pool1d(sm::unsqueeze(x, 0), 8, {.kernel = 2}); },
           {{{0, 0}, 0, {0, 0}}, {{0x1p30, 0}, 0x1p30, {1, 0}}, {{0, 0x1p-30}, 0x1p-30, {0, 1}}}},
          {"prod",
           [](X x) { return sm::prod(x); },
           {{{0, 2, 3}, 0, {6, 0, 0}},
            {{0, 2, 0}, 0, {0, 0, 0}},
            {{0x1p-90, 0x1p-90, 1}, 0x1p-180L, {0x1p-90L, 0x1p-90L, 0x1p-180L}}}},
      });
}

TEST_CASE("relu cuts off an infinite slope behind it") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::tensor<float>({2}, {0, 4}, {device});
  CHECK(same(std::get<0>(sm::grad(sm::sum(sm::relu(sm::log(x))), x)), {{2}, {0, 0.25}}));
}

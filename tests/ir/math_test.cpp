// Holds the transcendental functions to the bounds in docs/math.md, with libm's long double as the truth.
#include <cmath>
#include <fstream>
#include <limits>
#include <numbers>
#include <random>

#include "smelt/smelt.hpp"
#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/folders.hpp"

namespace sm = smelt;

namespace {

constexpr int samples_per_range = 4000;

template <class T>
using Limits = std::numeric_limits<T>;

/// The error in units of the last place. NaNs, infinities, zeros and signs must be exactly right.
template <class T>
double ulp_error(T actual, long double exact) {
  constexpr double wrong = Limits<double>::infinity();
  if (std::isnan(actual) || std::isnan(exact)) return std::isnan(actual) && std::isnan(exact) ? 0 : wrong;
  if (std::signbit(actual) != std::signbit(exact)) return wrong;
  if (exact == 0 || std::isinf(static_cast<T>(exact))) return actual == static_cast<T>(exact) ? 0 : wrong;
  const int exponent = std::max(std::ilogb(exact), Limits<T>::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(actual - exact), Limits<T>::digits - 1 - exponent));
}

/// The values that C99 singles out, and their neighbours, with both signs.
template <class T>
std::vector<T> special_values() {
  constexpr T epsilon = Limits<T>::epsilon();
  std::vector<T> values{Limits<T>::quiet_NaN()};
  for (const T value : {T{0}, Limits<T>::denorm_min(), Limits<T>::min(), T{0.5}, 1 - epsilon / 2, T{1}, 1 + epsilon,
                        T{2}, T{2.5}, T{3}, 1 / epsilon + 1, 2 / epsilon, Limits<T>::max(), Limits<T>::infinity()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

/// Special values, then samples in which huge and moderate arguments share vectors.
template <class T>
std::vector<T> arguments() {
  std::vector<T> values = special_values<T>();
  // The edges of overflow and underflow in exp, and the f32 and f64 that are closest to a multiple of pi/2.
  for (const T edge : {std::log(Limits<T>::max()), std::log(Limits<T>::min()), std::log(Limits<T>::denorm_min())}) {
    values.insert(values.end(), {std::nextafter(edge, T{0}), edge, std::nextafter(edge, 2 * edge)});
  }
  values.push_back(static_cast<T>(sizeof(T) == 4 ? 0x1.f37c8ap+95 : 0x1.6ac5b262ca1ffp+849));

  std::mt19937_64 engine(1);
  const auto uniform = [&](double low, double high) { return std::uniform_real_distribution(low, high)(engine); };
  for (int i = 0; i < samples_per_range; ++i) {
    for (const double value : {
             std::exp2(uniform(Limits<T>::min_exponent - Limits<T>::digits, Limits<T>::max_exponent)),
             std::exp2(uniform(-30, 44)),
             uniform(0, 1),
             uniform(0, 7),
             uniform(0, 0.75 * Limits<T>::max_exponent),
             1 + uniform(-1, 1) * 0x1p-12,
             std::floor(std::exp2(uniform(0, 44))) * std::numbers::pi / 2,
         }) {
      values.push_back(static_cast<T>(engine() % 2 == 0 ? value : -value));
    }
  }
  return values;
}

template <class T>
sm::Tensor<T> on(sm::Device device, const std::vector<T>& values) {
  return sm::tensor<T>({std::ssize(values)}, values, {.device = device});
}

template <class T>
void check_pow(const std::vector<T>& x, const std::vector<T>& y, const std::vector<T>& actual, double bound) {
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double error = ulp_error(actual[i], powl(x[i], y[i]));
    if (error > bound) FAIL(fmt::format("pow({}, {}) gives {}, off by {} ULP", x[i], y[i], actual[i], error));
  }
}

/// The second column of the function's row in the manual.
double documented_bound(const std::string& function) {
  std::ifstream page(in_repository("docs/math.md"));
  const std::string start = "| `" + function + "` | ";
  std::string line;
  while (std::getline(page, line) && !line.starts_with(start)) continue;
  REQUIRE(line.starts_with(start));
  return std::stod(line.substr(start.size()));
}

}  // namespace

TEMPLATE_TEST_CASE("functions of one argument keep their bounds and C99's special cases", "[math]", float, double) {
  const auto device = GENERATE(from_range(test_devices()));
  const std::vector<TestType> values = arguments<TestType>();
  const auto x = on(device, values);
  const auto check = [&](const char* name, const sm::Tensor<TestType>& result, long double (*exact)(long double)) {
    const double bound = documented_bound(name);
    const std::vector<TestType> actual = result.to_vector();
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double error = ulp_error(actual[i], exact(values[i]));
      if (error > bound) FAIL(fmt::format("{}({}) gives {}, off by {} ULP", name, values[i], actual[i], error));
    }
  };
  check("exp", sm::eval(sm::exp(x)), expl);
  check("expm1", sm::eval(sm::expm1(x)), expm1l);
  check("log", sm::eval(sm::log(x)), logl);
  check("log1p", sm::eval(sm::log1p(x)), log1pl);
  check("tanh", sm::eval(sm::tanh(x)), tanhl);
  check("erf", sm::eval(sm::erf(x)), erfl);
  check("sin", sm::eval(sm::sin(x)), sinl);
  check("cos", sm::eval(sm::cos(x)), cosl);
}

TEMPLATE_TEST_CASE("gelu keeps its bound down to where its gate underflows", "[math]", float, double) {
  const std::vector<TestType> values = arguments<TestType>();
  const auto actual = sm::eval(sm::gelu(on(GENERATE(from_range(test_devices())), values))).to_vector();
  const double bound = documented_bound("gelu");
  for (std::size_t i = 0; i < values.size(); ++i) {
    const long double gate = erfcl(-values[i] * std::sqrt(0.5L)) / 2;
    // In the tail of an f64, the rounding of erfc's argument to a long double counts too.
    const double own_error =
        std::pow(std::min<double>(values[i], 0), 2) * 0x1p-64 * std::exp2(Limits<TestType>::digits);
    const double error = ulp_error(actual[i], values[i] * gate);
    if (gate >= Limits<TestType>::min() && error > bound + own_error) {
      FAIL(fmt::format("gelu({}) gives {}, off by {} ULP", values[i], actual[i], error));
    }
  }
}

TEMPLATE_TEST_CASE("saturating functions reach their limits exactly", "[math]", float, double) {
  const auto device = GENERATE(from_range(test_devices()));
  using Values = std::vector<TestType>;
  constexpr TestType infinity = Limits<TestType>::infinity();
  const auto x = on(device, Values{-infinity, -800, 0, 800, infinity});
  CHECK(sm::eval(sm::exp(x)).to_vector() == Values{0, 0, 1, infinity, infinity});
  CHECK(sm::eval(sm::expm1(x)).to_vector() == Values{-1, -1, 0, infinity, infinity});
  CHECK(sm::eval(sm::tanh(x)).to_vector() == Values{-1, -1, 0, 1, 1});
  CHECK(sm::eval(sm::erf(x)).to_vector() == Values{-1, -1, 0, 1, 1});
}

TEMPLATE_TEST_CASE("a sigmoid's short exponential gives the bits that exp would", "[math]", float, double) {
  const auto device = GENERATE(from_range(test_devices()));
  std::vector<TestType> values = arguments<TestType>();
  for (int step = -7200; step <= 7200; ++step) values.push_back(static_cast<TestType>(step * 0.1));
  const auto x = on(device, values);
  const std::vector<TestType> powers = sm::eval(sm::exp(x)).to_vector();
  const std::vector<TestType> sigmoids = sm::eval(sm::sigmoid(-x)).to_vector();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const TestType expected = 1 / (1 + powers[i]);
    if (sigmoids[i] != expected && !(std::isnan(sigmoids[i]) && std::isnan(expected))) {
      FAIL(fmt::format("sigmoid({}) gives {}, not {}", -values[i], sigmoids[i], expected));
    }
  }
}

TEMPLATE_TEST_CASE("pow keeps its bound from underflow to overflow", "[math]", float, double) {
  const auto device = GENERATE(from_range(test_devices()));
  const std::vector<TestType> x = arguments<TestType>();
  std::vector<TestType> y(x.size());
  std::mt19937_64 engine(2);
  std::uniform_real_distribution<double> result_exponent(-1.2 * Limits<TestType>::max_exponent,
                                                         1.05 * Limits<TestType>::max_exponent);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const auto exponent = static_cast<TestType>(result_exponent(engine) / std::log2(std::abs(x[i])));
    y[i] = x[i] < 0 ? std::round(exponent) : exponent;
  }
  check_pow(x, y, sm::eval(sm::pow(on(device, x), on(device, y))).to_vector(), documented_bound("pow"));
}

TEMPLATE_TEST_CASE("pow has C99's special cases, with a number on either side", "[math]", float, double) {
  const auto device = GENERATE(from_range(test_devices()));
  const std::vector<TestType> values = special_values<TestType>();
  const auto tensor = on(device, values);
  for (const TestType number : values) {
    const std::vector<TestType> repeated(values.size(), number);
    check_pow(values, repeated, sm::eval(sm::pow(tensor, number)).to_vector(), documented_bound("pow"));
    check_pow(repeated, values, sm::eval(sm::pow(number, tensor)).to_vector(), documented_bound("pow"));
  }
}

TEMPLATE_TEST_CASE("pow of small integers is exact", "[math]", float, double) {
  const auto device = GENERATE(from_range(test_devices()));
  std::vector<TestType> x;
  std::vector<TestType> y;
  for (int base = -4096; base <= 4096; ++base) {
    for (int exponent = 1; exponent <= 24 && std::abs(std::pow(base, exponent)) <= 0x1p24; ++exponent) {
      x.push_back(base);
      y.push_back(exponent);
    }
  }
  check_pow(x, y, sm::eval(sm::pow(on(device, x), on(device, y))).to_vector(), 0);
}

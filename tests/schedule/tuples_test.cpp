// Stages that carry a tuple, and terms that are computed once where several stages or lines need them.
#include <algorithm>
#include <cmath>
#include <functional>

#include "support/catch.hpp"
#include "support/counts.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/long_rows.hpp"

namespace sm = smelt;
using Floats = sm::Tensor<float>;

namespace {

/// Holds each candidate, for exact and for varying sizes, against `expected`. The default's summary has `words`.
template <class T>
void check_candidates(const sm::Lazy<T>& expression, sm::Device device, const Values& expected, Tolerance tolerance,
                      const std::string& words) {
  Scheduled<T> scheduled(expression, device);
  for (const bool is_dynamic : {false, true}) {
    scheduled.target.is_dynamic = is_dynamic;
    for (std::size_t config = 0; config < (is_dynamic ? 1 : scheduled.configs()); ++config) {
      const Values result = scheduled.run(config);
      INFO(scheduled.summary);
      CHECK(near(result, expected, tolerance));
      if (config == 0) CHECK(scheduled.summary.find(words) != std::string::npos);
    }
  }
}

using Series = std::function<double(std::int64_t)>;

/// A matrix with each of `series` in a row, or in a column, and the axis along which they run.
template <class T>
std::pair<sm::Tensor<T>, int> lines_of(const std::vector<Series>& series, std::int64_t length, bool in_rows,
                                       sm::Device device) {
  const std::int64_t count = std::ssize(series);
  const auto x = sm::empty<T>(in_rows ? sm::Shape{count, length} : sm::Shape{length, count}, {sm::Device::cpu()});
  for (std::int64_t line = 0; line < count; ++line) {
    for (std::int64_t at = 0; at < length; ++at)
      x.data()[in_rows ? line * length + at : at * count + line] = static_cast<T>(series[line](at));
  }
  return {x.to(device), in_rows ? 1 : 0};
}

/// In two passes, and in more precision than the elements have.
template <class T>
Values variances_of(const std::vector<Series>& series, std::int64_t length) {
  std::vector<double> variances;
  for (const Series& each : series) {
    const auto element = [&](std::int64_t at) -> long double { return static_cast<T>(each(at)); };
    long double shift = 0;
    long double squares = 0;
    for (std::int64_t at = 0; at < length; ++at) shift += element(at) - element(1);
    for (std::int64_t at = 0; at < length; ++at) squares += std::pow(element(at) - element(1) - shift / length, 2);
    variances.push_back(static_cast<double>(squares / length));
  }
  return {{std::ssize(series)}, variances};
}

double noise(std::int64_t at) { return std::sin(static_cast<double>(at * at % 10007)); }

/// How often a CPU's or a GPU's code takes an exponential: each starts by scaling its argument with 1 / log(2).
std::int64_t exponentials_in(const sm::ir::Function& function) {
  return std::ranges::count_if(function.body, [&](const sm::ir::Instruction& instruction) {
    const auto is_factor = [&](int operand) {
      return std::abs(function.body[operand].number.real * std::log(2.0) - 1) < 1e-6;
    };
    return instruction.opcode == sm::ir::Opcode::fma && std::ranges::any_of(instruction.operands, is_factor);
  });
}

}  // namespace

TEMPLATE_TEST_CASE("a variance in one pass loses nothing to a large mean, a drift or an outlier", "", float, double) {
  const auto device = GENERATE(from_range(test_devices()));
  const auto [length, in_rows] = GENERATE(table<std::int64_t, bool>({{70001, true}, {9001, false}}));
  const double mean = sizeof(TestType) == 4 ? 1e6 : 1e14;
  const std::vector<Series> series{[&](auto at) { return mean + noise(at); },
                                   [&](auto at) { return -mean + 0.1 * noise(at); },
                                   [](auto at) { return 1000 + 0.37 * static_cast<double>(at); },
                                   [](auto at) { return at == 0 ? 12345.678 : noise(at); },
                                   [](auto at) { return at == 5000 ? 12345.678 : 7 + noise(at); },
                                   [](auto at) { return at < 300 ? -777.7 : 293.15; },
                                   [](auto at) { return at % 16 == 0 ? 3.3 : 293.15; },
                                   [](auto) { return 293.15; }};
  const auto [x, axis] = lines_of<TestType>(series, length, in_rows, device);
  check_candidates<TestType>(sm::var(x, axis, {.correction = 0}), device, variances_of<TestType>(series, length),
                             {.relative = sizeof(TestType) == 4 ? 2e-6 : 4e-15}, "moments");
}

TEST_CASE("a variance in one pass keeps small integers exact, and infinities and NaN as two passes give them") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto [length, in_rows] = GENERATE(table<std::int64_t, bool>({{66000, true}, {6000, false}}));
  const auto spike = [](std::int64_t place, double value) {
    return [=](std::int64_t at) { return at == place ? value : 1; };
  };
  const auto [x, axis] = lines_of<float>(
      {[](auto at) { return at % 2 * 2; }, [](auto at) { return at % 5 + 100; }, spike(0, INFINITY),
       spike(length - 1, -INFINITY), spike(77, NAN), spike(0, 1e30), spike(4000, -1e30), [](auto) { return 3e38; }},
      length, in_rows, device);
  check_candidates<float>(sm::var(x, axis, {.correction = 0}), device,
                          {{8}, {1, 2, NAN, NAN, NAN, INFINITY, INFINITY, 0}}, {}, "moments");
}

TEST_CASE("an argmax in one pass gives the first of equal extremes, and the first NaN") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto [length, in_rows] =
      GENERATE(table<std::int64_t, bool>({{101, true}, {70001, true}, {101, false}, {9001, false}}));
  const std::int64_t last = length - 1;
  const std::vector<Series> series{[](auto at) { return at >= 37 && at % 3 == 1 ? 2 : noise(at); },
                                   [](auto) { return -INFINITY; },
                                   [](auto at) { return at == 3    ? INFINITY
                                                        : at >= 70 ? NAN
                                                                   : 0; },
                                   [](auto at) { return static_cast<double>(at); },
                                   [](auto at) { return at < 66       ? -1
                                                        : at % 2 == 0 ? -0.0
                                                                      : 0.0; },
                                   [&](auto at) { return at == last ? NAN : INFINITY; },
                                   [](auto) { return NAN; },
                                   [&](auto at) { return at == last ? -3e38 : -INFINITY; }};
  const auto end = static_cast<double>(last);
  const Values expected{{8}, {37, 0, 70, end, 66, end, 0, end}};
  const auto [x, axis] = lines_of<float>(series, length, in_rows, device);
  check_candidates<float>(sm::cast<float>(sm::argmax(x, axis)), device, expected, {}, "position of maximum");
  check_candidates<float>(sm::cast<float>(sm::argmin(-x, axis)), device, expected, {}, "position of minimum");
}

TEST_CASE("an argmax that does not follow the order of memory still gives the first of equal extremes") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::zeros<std::int8_t>({40, 50}, {device});
  x.select(0, 3).select(0, 20).assign(5);
  x.select(0, 30).select(0, 4).assign(5);
  check_candidates<float>(sm::cast<float>(sm::argmax(x.permute({1, 0}))), device, {{}, {4 * 40 + 30}}, {}, "position");
}

TEST_CASE("a variance that a user spells out takes one pass, unless its centre is no mean of its own terms") {
  const auto x = unset({40000, 40});
  const auto centred = x - sm::unsqueeze(sm::mean(x, 0), 0);
  CHECK(families(sm::sum(centred * centred, 0)).size() == 1);
  CHECK(families(sm::mean(sm::square(sm::mean(x, 0) - x), 0)).size() == 1);
  CHECK(families(sm::sum(sm::square(x - sm::flip(sm::mean(x, 0), {0})), 0)).size() == 2);
  CHECK(families(sm::sum(sm::square(x - sm::mean(x * x, 0)), 0)).size() == 2);

  // Here the mean of a row is taken from a column.
  const auto device = GENERATE(from_range(test_devices()));
  const auto square = Inputs(device).reals({1100, 1100});
  const sm::Lazy<float> crossed = sm::sum(sm::square(square - sm::mean(square, 1)), 0);
  CHECK(near(crossed, interpreted(crossed), {.relative = 1e-5}));
}

TEST_CASE("a training batch norm reads its input once for all its statistics, forward and backward") {
  const auto x = unset({8, 16, 56, 56});
  const auto weight = unset({16});
  const auto bias = unset({16});
  const auto norm = sm::batch_norm_training(x, unset({16}), unset({16}), weight, bias);
  const auto count_passes = [](const Families& all) { return std::ssize(all) - std::ranges::count(all, "pointwise"); };
  CHECK(count_passes(families(norm.output, norm.running_mean, norm.running_var)) == 1);
  const auto [dx, dweight, dbias] = sm::vjp(norm.output, unset(x.shape()), x, weight, bias);
  CHECK(count_passes(families(dx, dweight, dbias)) == 2);
}

TEST_CASE("long sums that share a loop are split together") {
  const auto device = GENERATE(from_range(test_devices()));
  Inputs make(device);
  const sm::Lazy<float> dx = batch_norm_backward<float>(make, {3, 8, 77, 75}, GENERATE(false, true));
  check_candidates(dx, device, interpreted(dx), {.absolute = 2e-5, .relative = 2e-5}, "moments");
  const auto x = make.reals({2, 70001});
  const sm::Lazy<float> mixed = sm::max(x, 1) + sm::mean(x * x, 1) + sm::cast<float>(sm::argmin(x, 1));
  CHECK(families(mixed).size() == 1);
  check_candidates(mixed, device, interpreted(mixed), {.relative = 1e-6}, "carrying");
}

TEST_CASE("a GPU reads a long variance's or argmax's input once") {
  if (test_devices().size() < 2) return;
  const auto x = Inputs(sm::Device::cuda()).reals({2, 80000});
  for (const sm::Lazy<float>& each :
       {sm::Lazy<float>(sm::var(x, 1)), sm::Lazy<float>(sm::cast<float>(sm::argmax(x, 1)))}) {
    const auto counts = count([&] { sm::eval(each); });
    if (counts) CHECK(counts->requested < 1.1 * sizeof(float) * 2 * 80000);
  }
}

TEST_CASE("a softmax takes each exponential once") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto count_exponentials = [&](const sm::Lazy<float>& expression) {
    return exponentials_in(Scheduled<float>(expression, device).lowered()[0].launches[0].function);
  };
  const auto [shape, axis] = GENERATE(table<sm::Shape, int>({{{300, 1000}, 1}, {{24, 4096}, 0}}));
  const auto x = unset(shape, device);
  const auto powers = sm::exp(x - sm::max(x, axis, {.keepdim = true}));
  const auto total = sm::sum(powers, axis, {.keepdim = true});
  const std::int64_t once = count_exponentials(x / total);
  CHECK(once > 0);
  CHECK(count_exponentials(powers / total) == once);
  CHECK(count_exponentials(sm::softmax(x, axis)) == once);
}

TEST_CASE("terms that a CPU keeps for a later stage are right in ragged rows and columns") {
  const sm::Device cpu = sm::Device::cpu();
  Inputs make(cpu);
  const auto [shape, axis] = GENERATE(table<Point, int>({{{5, 37}, 1}, {{3, 1001}, 1}, {{2, 70, 37}, 1}}));
  const auto x = make.reals(shape);
  const sm::Lazy<float> y = sm::softmax(x, axis);
  check_candidates(y, cpu, interpreted(y), {.relative = 2e-6}, "keeping terms");
  const sm::Lazy<float> dx = std::get<0>(sm::vjp(y, make.reals(shape), x));
  check_candidates(dx, cpu, interpreted(dx), {.absolute = 1e-7, .relative = 1e-5}, "keeping terms");
}

TEST_CASE("a CPU takes the root of a batch norm's variance once for each channel") {
  const sm::Device cpu = sm::Device::cpu();
  Inputs make(cpu);
  const auto x = make.reals({700, 100});
  const sm::Lazy<float> y = sm::batch_norm(x, make.reals({100}), make.reals({100}, 1, 2));
  Scheduled<float> scheduled(y, cpu);
  CHECK(near(scheduled.run(), interpreted(y), {.absolute = 1e-6, .relative = 1e-6}));
  const auto kernels = scheduled.lowered();
  REQUIRE(kernels[0].launches.size() == 2);
  CHECK(std::ranges::count(kernels[0].launches[1].function.body, sm::graph::MapOp::sqrt, &sm::ir::Instruction::op) ==
        0);
}

TEST_CASE("a CPU cuts a channels-last norm of long columns by passes") {
  const sm::Device cpu = sm::Device::cpu();
  Inputs make(cpu);
  const auto x = make.reals({1100, 19});
  for (const sm::Lazy<float>& y :
       {group_norm_silu<float>(make, {2, 30, 33, 35}, 3, true), batch_norm_backward<float>(make, {3, 20, 21, 23}, true),
        sm::Lazy<float>(sm::softmax(x, 0))}) {
    check_candidates(y, cpu, interpreted(y), {.absolute = 1e-5, .relative = 1e-5}, "");
    CHECK(Scheduled<float>(y, cpu).lowered().back().launches.size() >= 3);
  }
  // The last stage takes all the channels as one line, whatever their groups.
  const sm::Lazy<float> grouped = group_norm_silu<float>(make, {1, 40, 33, 35}, 4, true);
  check_candidates(grouped, cpu, interpreted(grouped), {.absolute = 1e-5, .relative = 1e-5}, "");
  CHECK(Scheduled<float>(grouped, cpu).lowered().back().launches.back().summary.find("axis of 40,") !=
        std::string::npos);
  const Values expected = interpreted(sm::softmax(x, 0));
  x.assign(sm::softmax(x, 0));
  CHECK(near(x, expected, {.relative = 1e-5}));
}

// A CPU's products of a few rows with narrow weights. All sums here are of small whole numbers, and so are exact.
#include <functional>

#include "support/catch.hpp"
#include "support/packed_weights.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;

namespace {

using Floats = sm::Lazy<float>;
using Element = std::function<double(std::int64_t row, std::int64_t column)>;

const sm::Device cpu = sm::Device::cpu();

template <class T>
sm::Lazy<T> matrix(std::int64_t rows, std::int64_t columns, const Element& element, bool is_constant = true) {
  std::vector<T> values;
  values.reserve(rows * columns);
  for (std::int64_t at = 0; at < rows * columns; ++at) values.push_back(T(float(element(at / columns, at % columns))));
  const auto tensor = sm::tensor<T>({rows, columns}, values, {cpu});
  return is_constant ? sm::Lazy(sm::constant(tensor)) : sm::Lazy(tensor);
}

/// Takes every value from `low` to `high`.
Element between(int low, int high) {
  return [=](std::int64_t row, std::int64_t column) {
    return static_cast<double>(low +
                               (row * 37 + column * 11 + row * column / 3 + column * column / 7) % (high - low + 1));
  };
}

const Element input = between(-5, 5);
const Element scale = between(1, 7);

/// x * transpose(weight), by the definition.
Values product_of(std::int64_t m, std::int64_t n, std::int64_t k, const Element& weight, const Element& x = input) {
  Values sums{{m, n}, std::vector<double>(m * n)};
  for (std::int64_t at = 0; at < m * n; ++at) {
    for (std::int64_t step = 0; step < k; ++step) sums.elements[at] += x(at / n, step) * weight(at % n, step);
  }
  return sums;
}

/// On this machine's instructions, with dynamic shapes or not, and on narrower vectors.
void check_on_each_target(const Floats& y, const Values& expected, const std::string& manner) {
  Scheduled<float> scheduled(y, cpu);
  std::vector<sm::target::Target> targets{scheduled.target, scheduled.target};
  targets[1].is_dynamic = true;
  if (scheduled.target.has(sm::target::Feature::avx512)) targets.push_back(sm::target::named_target("x86-64-v3"));
  for (const sm::target::Target& target : targets) {
    scheduled.target = target;
    INFO(target.architecture << (target.is_dynamic ? ", dynamic" : ""));
    CHECK(same(scheduled.run(), expected));
    INFO(scheduled.summary);
    CHECK(scheduled.summary.find(manner) != std::string::npos);
  }
}

/// Of the constants that a plan computes and keeps.
std::int64_t packed_bytes(const Floats& y) {
  std::int64_t bytes = 0;
  for (const sm::fuse::Parameter& buffer : Scheduled<float>(y, cpu).own_buffers()) {
    bytes += buffer.is_constant ? buffer.offsets.size() * size_of(buffer.dtype) : 0;
  }
  return bytes;
}

sm::Lazy<std::int8_t> rows_in_pairs(std::int64_t n, std::int64_t k, const Element& level, bool is_constant) {
  const auto pair = [&](std::int64_t row, std::int64_t column) {
    return 16 * level(2 * row + 1, column) + (static_cast<int>(level(2 * row, column)) & 15);
  };
  return matrix<std::int8_t>((n + 1) / 2, k, pair, is_constant);
}

}  // namespace

TEST_CASE("a few rows times a weight-only matrix follow the definition, packed or in place") {
  const auto [bits, group, m, n, k] = GENERATE(table<int, int, int, int, int>(
      {{4, 32, 1, 192, 576}, {4, 24, 19, 171, 408}, {8, 64, 2, 100, 704}, {8, -1, 5, 70, 1003}}));
  const bool is_constant = GENERATE(true, false);
  CAPTURE(bits, group, m, is_constant);
  const Element level = bits == 4 ? between(-8, 7) : between(-128, 127);
  const int size = group < 0 ? k : group;
  const auto weight =
      bits == 4 ? rows_in_pairs(n, k, level, is_constant) : matrix<std::int8_t>(n, k, level, is_constant);
  const Floats scales = matrix<float>(k / size, n, scale, is_constant);
  check_on_each_target(
      sm::weight_only_linear(matrix<float>(m, k, input, false), weight,
                             group < 0 ? Floats(sm::reshape(scales, {n})) : scales, {bits, group}),
      product_of(m, n, k, [&](std::int64_t o, std::int64_t i) { return level(o, i) * scale(i / size, o); }),
      is_constant ? fmt::format("{} bits packed", bits) : "in place along K");
}

TEST_CASE("fields along a row are packed in their own bits, with zero points and a short last group") {
  const auto [bits, group, m, k] =
      GENERATE(table<int, int, int, int>({{4, 32, 1, 556}, {2, 64, 3, 512}, {8, 16, 8, 536}}));
  CAPTURE(bits);
  const int n = 130;
  const int width = bits;
  const int size = group;
  const Element level = between(0, (1 << bits) - 1);
  const auto bytes = [&](std::int64_t row, std::int64_t column) {
    double byte = 0;
    for (int field = 0; field < 8 / width; ++field)
      byte += level(row, column * 8 / width + field) * (1 << field * width);
    return byte;
  };
  const auto zero_point = [&](std::int64_t o, std::int64_t which) { return level(which, o); };
  const std::int64_t groups = (k + group - 1) / group;
  const auto weight =
      sm::ops::make_expr(ExpandFields{bits, group}, matrix<std::uint8_t>(n, k * bits / 8, bytes),
                         matrix<sm::Float16>(n, groups, scale), matrix<std::uint8_t>(n, groups, zero_point));
  const Floats y = sm::linear(matrix<float>(m, k, input, false), weight);
  const auto expanded = [&](std::int64_t o, std::int64_t i) {
    return (level(o, i) - zero_point(o, i / size)) * scale(o, i / size);
  };
  check_on_each_target(y, product_of(m, n, k, expanded), fmt::format("{} bits packed in groups of {}", bits, group));
  // No panel has over 32 columns.
  CHECK(packed_bytes(y) <= 160 * groups * (group * bits / 8 + 3));
}

TEMPLATE_TEST_CASE("narrow floats stay narrow, whichever way they lie", "", sm::Float16, sm::BFloat16) {
  const bool is_constant = GENERATE(true, false);
  const int m = std::is_same_v<TestType, sm::Float16> ? 7 : 2;
  const int n = 90;
  const int k = 301;
  const Element level = between(-100, 100);
  const Floats x = matrix<float>(m, k, input, false);
  const Floats by_rows = sm::linear(x, sm::cast<float>(matrix<TestType>(n, k, level, is_constant)));
  const auto transposed = [&](std::int64_t i, std::int64_t o) { return level(o, i); };
  const Floats by_columns = sm::matmul(x, sm::cast<float>(matrix<TestType>(k, n, transposed, is_constant)));
  check_on_each_target(by_rows, product_of(m, n, k, level), is_constant ? "16 bits packed" : "along K");
  check_on_each_target(by_columns, product_of(m, n, k, level), is_constant ? "16 bits packed" : "along N");
  for (const Floats& y : {by_rows, by_columns}) CHECK(packed_bytes(y) <= (is_constant ? 2 * 96 * 304 : 0));
}

TEST_CASE("one row goes through a gated pair of weights and a low-rank adapter in one GEMV") {
  const int n = 256;
  const int k = 320;
  const Floats x = matrix<float>(1, k, input, false);
  const Element gate = between(-1, 1);
  const Element up = between(-2, 3);
  const Element adapter = between(0, 9);
  const Floats y = sm::relu(sm::linear(x, sm::cast<float>(matrix<std::int8_t>(n, k, gate)))) *
                       sm::linear(x, sm::cast<float>(matrix<sm::BFloat16>(n, k, up))) +
                   sm::linear(matrix<float>(1, 4, input, false), matrix<float>(n, 4, adapter));
  Values expected = product_of(1, n, 4, adapter);
  const Values gates = product_of(1, n, k, gate);
  const Values ups = product_of(1, n, k, up);
  for (int o = 0; o < n; ++o) expected.elements[o] += std::max(gates.elements[o], 0.0) * ups.elements[o];
  check_on_each_target(y, expected, "GEMV");
  CHECK(Scheduled<float>(y, cpu).kernels() == 1);
}

TEST_CASE("scaling a group's sum late neither overflows nor hides an infinite scale") {
  const int n = 160;
  const int k = 512;
  const Element level = between(-8, 7);
  const Element huge = [](std::int64_t row, std::int64_t i) { return input(row, i) * 0x1p124; };
  const Element infinite = [](std::int64_t group, std::int64_t o) { return group == 1 && o == 40 ? INFINITY : 1; };
  const Element tiny = [](std::int64_t, std::int64_t) { return 0x1p-100; };
  for (const auto& operands : {std::pair(huge, tiny), std::pair(input, infinite)}) {
    const auto expanded = [&](std::int64_t o, std::int64_t i) { return level(o, i) * operands.second(i / 32, o); };
    Scheduled<float> y(
        sm::weight_only_linear(matrix<float>(1, k, operands.first, false), rows_in_pairs(n, k, level, true),
                               matrix<float>(k / 32, n, operands.second), {4, 32}),
        cpu);
    CHECK(same(y.run(), product_of(1, n, k, expanded, operands.first)));
    CHECK(y.summary.find("4 bits packed") != std::string::npos);
  }
}

TEST_CASE("a GEMV's code serves new numbers of rows, and a weight in place that grows") {
  const Element level = between(-128, 127);
  const auto weight = sm::cast<float>(matrix<std::int8_t>(130, 544, level));
  std::int64_t compiled = 0;
  for (int turn = 0; turn < 8; ++turn) {
    if (turn == 5) compiled = sm::stats().kernels_compiled + sm::stats().kernels_loaded;
    const int m = 17 + turn * 5 % 16;
    const int n = 133 + 20 * turn;
    const int k = 259 + 7 * turn;
    CHECK(same(sm::linear(matrix<float>(m, 544, input, false), weight), product_of(m, 130, 544, level)));
    CHECK(same(sm::linear(matrix<float>(1, k, input, false), sm::cast<float>(matrix<std::int8_t>(n, k, level, false))),
               product_of(1, n, k, level)));
  }
  CHECK(sm::stats().kernels_compiled + sm::stats().kernels_loaded == compiled);
}

// The primitives whose accesses depend on data, compiled and held against the interpreter or plain loops.
#include <algorithm>
#include <smelt/core/philox.hpp>
#include <smelt/graph/indexing.hpp>

#include "support/catch.hpp"
#include "support/counts.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/seeds.hpp"

namespace sm = smelt;
using sm::graph::MapOp;
using sm::graph::OutOfRange;
using sm::graph::Value;

namespace {

using Positions = sm::Tensor<std::int64_t>;

/// An operator that a lambda over graph values defines.
template <class T, class Definition>
struct Custom {
  static constexpr std::string_view name = "custom";
  template <class...>
  using Result = T;

  template <class... Operands>
    requires(std::is_same_v<Operands, Value> && ...)
  static Value lower(Operands... operands) {
    return Definition()(operands...);
  }
};

template <class T = float, class Definition>
sm::Lazy<T> custom(Definition /*definition*/, const auto&... operands) {
  return sm::expr::make_expr(Custom<T, Definition>{}, operands...);
}

template <int axis, OutOfRange out_of_range = OutOfRange::fault, class X>
auto pick(const X& x, const auto& positions) {
  return custom<typename X::value_type>([](Value a, Value b) { return gather(a, axis, b, out_of_range); }, x,
                                        positions);
}

Positions positions(const sm::Shape& shape, std::int64_t low, std::int64_t high, sm::Device device) {
  Draws draws(1);
  std::vector<std::int64_t> elements(shape.numel());
  for (std::int64_t& element : elements) element = draws.between(low, high);
  return sm::tensor(shape, elements, {device});
}

template <class T = float>
sm::Tensor<T> noise(const sm::Shape& shape, sm::Device device) {
  return sm::randn<T>(shape, {.seed = shape.numel(), .device = device});
}

Verdict agrees(const auto& expression) { return near(expression, interpreted(expression), {1e-4, 1e-4}); }

Verdict faults(const auto& expression) {
  return refused([&] { return Values(expression); }, "custom: an index is out of range");
}

}  // namespace

TEST_CASE("a gather reads strided sources, and gives zero out of range") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::tensor<float>({2, 3}, {1, 2, 3, 4, 5, 6}, {device});
  const auto index = sm::tensor<std::int64_t>({1, 5}, {2, -1, 0, 3, std::int64_t{1} << 32}, {device});
  const Values expected({2, 5}, {3, 0, 1, 0, 0, 6, 0, 4, 0, 0});
  CHECK(same(pick<1, OutOfRange::zero>(x, index), expected));
  CHECK(same(interpreted(pick<1, OutOfRange::zero>(x, index)), expected));
  CHECK(agrees(pick<1>(noise({9, 40}, device).slice(0, {.start = 7, .step = -1}).transpose(0, 1),
                       positions({40, 21}, 0, 7, device))));
  CHECK(agrees(pick<0>(sm::exp(noise({9, 21}, device)), sm::cast<std::uint8_t>(positions({5, 1}, 0, 8, device)))));
  CHECK(agrees(pick<0>(sm::reshape(sm::transpose(noise<sm::Float16>({6, 5}, device), 0, 1), {30}),
                       positions({37}, 0, 29, device))));
  CHECK(same(pick<1, OutOfRange::zero>(sm::empty<float>({1, 0}, {device}), index), {{1, 5}, {0, 0, 0, 0, 0}}));
  CHECK(faults(pick<1>(sm::empty<float>({1, 0}, {device}), index)));
}

TEST_CASE("a gather of rows fuses, and reads whole vectors") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto table = noise({50, 64}, device);
  const auto rows = pick<0>(sm::reshape(sm::unsqueeze(table, 0), {50, 64}), positions({128, 1}, 0, 49, device));
  const auto normalised = sm::layer_norm(rows * 2, {64});
  CHECK(sm::explain(normalised).kernels.size() == 1);
  CHECK(agrees(normalised));
  if (const auto counts = count([&] { sm::eval(rows); }); counts && device.is_cuda()) {
    CHECK(counts->wide_loads == 128 * 64 * sizeof(float));
  }
}

TEST_CASE("a gather may overwrite its source, and feed or follow a contraction") {
  const auto device = GENERATE(from_range(test_devices()));
  auto x = noise({33, 40}, device);
  const auto shuffled = pick<0>(x, positions({33, 1}, 0, 32, device));
  const Values expected = interpreted(shuffled);
  x.assign(shuffled);
  CHECK(same(x, expected));
  const auto weight = noise({40, 19}, device);
  CHECK(agrees(sm::matmul(x, pick<1>(weight, positions({1, 5}, 0, 18, device)))));
  CHECK(agrees(sm::matmul(x, weight) + pick<0>(weight, positions({33, 1}, 0, 39, device))));
}

TEST_CASE("the padding of a contraction's tiles raises no fault") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto table = noise<sm::Float16>({11, 40}, device);
  const auto rows = [&](std::int64_t count) { return pick<0>(table, positions({count, 1}, 1, 11, device) - 1); };
  const auto weight = noise<sm::Float16>({40, 40}, device);
  const auto close = [](const auto& expression) { return near(expression, interpreted(expression), {2e-2, 2e-3}); };
  CHECK(close(sm::matmul(rows(37), weight.slice(1, {.stop = 8}))));
  CHECK(close(sm::matmul(noise<sm::Float16>({5, 21}, device), rows(21))));
  CHECK(close(sm::matmul(noise<sm::Float16>({37, 40}, device), weight) + rows(37)));
  CHECK(close(sm::conv1d(sm::transpose(rows(19), 0, 1), noise<sm::Float16>({4, 40, 3}, device), {.padding = 1})));
}

TEST_CASE("tuning, which runs on made-up values, raises no fault") {
  const auto ones = sm::ones<float>({256, 256});
  // With a small number for the 255, these would be negative.
  const auto bias = pick<0>(ones, 255 - sm::compute({256, 1}, [](sm::Index i, sm::Index) { return i; }));
  CHECK(same(sm::matmul(ones, ones) + bias, ones * 257));
}

TEST_CASE("a bad index throws once, and only if it is an element's") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = noise({7}, device);
  const auto ones = sm::ones<std::int64_t>({1001}, {device});
  // A masked load gives zero, which is out of range here.
  const auto valid = pick<0>(x, ones - 1);
  CHECK(agrees(valid));
  CHECK(agrees(sm::pad(valid, {3, 2})));
  CHECK(agrees(sm::sum(valid)));
  CHECK(agrees(sm::sum(pick<0>(x, sm::ones<std::int64_t>({70001}, {device}) - 1) * 0)));
  CHECK(faults(pick<0>(x, ones - 2)));
  CHECK(agrees(valid));
  CHECK(refused([&] { return interpreted(pick<0>(x, ones + 6)); }, "custom: an index is out of range"));

  const auto folded = pick<0>(sm::constant(x), sm::constant(ones + 6)) * 2;
  CHECK(faults(folded));
  CHECK(faults(folded));
  CHECK(refused([&] { sm::eval(folded), sm::synchronize(device); }, "out of range"));
  CHECK_NOTHROW(sm::synchronize(device));
}

TEST_CASE("random numbers are Philox's, however the kernel is laid out") {
  const auto device = GENERATE(from_range(test_devices()));
  const std::int64_t columns = GENERATE(48, 13);
  const std::int64_t seed = -0x123456789ABCDEF;
  const auto drawn = custom([](Value like, Value key) { return random_uniform(key, like.shape(), 3); },
                            sm::empty<float>({5, columns}, {device}), sm::expr::as_operand<std::int64_t>(+seed));
  Values expected({5, columns}, {});
  for (std::uint32_t position = 0; position < 5 * columns; ++position) {
    expected.elements.push_back((sm::core::philox(seed, {position / 4, 0, 3, 1})[position % 4] >> 8) / 16777216.0);
  }
  CHECK(same(drawn, expected));
  CHECK(same(interpreted(drawn), expected));
  const auto moved = sm::pad(sm::transpose(drawn, 0, 1), {1, 1, 2, 0});
  CHECK(same(moved, interpreted(moved)));
}

TEST_CASE("integers shift and leave remainders") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto a = sm::tensor<std::int32_t>({6}, {-7, -7, 7, 7, 7, -7}, {device});
  const auto b = sm::tensor<std::int32_t>({6}, {2, 32, 2, 30, -1, 0}, {device});
  const auto check = [](const auto& expression, const std::vector<double>& expected) {
    CHECK(same(expression, {{6}, expected}));
    CHECK(same(interpreted(expression), {{6}, expected}));
  };
  check(custom<std::int32_t>([](Value x, Value y) { return x << y; }, a, b), {-28, 0, 28, -1073741824, 0, -7});
  check(custom<std::int32_t>([](Value x, Value y) { return x >> y; }, a, b), {-2, -1, 1, 0, 0, -7});
  check(custom<std::int32_t>([](Value x, Value y) { return x % y; }, a, b), {-1, -7, 1, 7, 0, -7});
  check(custom<std::uint8_t>([](Value x) { return ((cast(x, sm::DType::u8) >> 4) & 13) | 16; }, a),
        {29, 29, 16, 16, 16, 29});
}

TEST_CASE("a scatter applies its updates in order, whoever owns the elements") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto assigned = [](Value x, Value at, Value values) { return scatter(x, 0, at, values, {}, OutOfRange::zero); };
  const auto added = [](Value x, Value at, Value values) { return scatter(x, 0, at, values, MapOp::add); };
  const auto exact = [](const sm::Lazy<float>& expression) { return same(expression, interpreted(expression)); };
  CHECK(exact(custom(assigned, noise({37}, device), positions({300}, -3, 40, device), noise({300}, device))));
  CHECK(exact(custom(added, noise({9, 70}, device), positions({40, 1}, 0, 8, device), noise({40, 70}, device))));
  CHECK(agrees(sm::relu(custom(added, sm::softmax(noise({9, 8}, device), 1), positions({40, 8}, 0, 8, device),
                               sm::softmax(noise({40, 8}, device), 0)))));
  CHECK(exact(custom(added, noise({9, 70}, device), positions({11, 70}, 0, 8, device), noise({11, 70}, device))));
  CHECK(faults(custom(added, noise({9, 70}, device), positions({40, 1}, 0, 9, device), noise({40, 70}, device))));

  auto x = noise({9, 8}, device);
  const auto at = positions({3, 1}, 0, 8, device);
  const auto updated = custom(added, x, at, noise({3, 8}, device));
  // One kernel checks the positions, and one applies the updates. None copies the base.
  CHECK(sm::explain(sm::assign(x, updated)).kernels.size() == 2);
  for (const auto& update : {updated, custom(added, x, at, x.slice(0, {.stop = 3}))}) {
    const Values expected = interpreted(update);
    const auto [first, second] = sm::eval(update, update);
    CHECK(same(first, expected));
    CHECK(same(second, expected));
    x.assign(update);
    CHECK(same(x, expected));
  }
}

TEST_CASE("scans of long rows agree with a loop") {
  const auto device = GENERATE(from_range(test_devices()));
  const Positions x = positions({1029, 2}, -1000, 1000, device);
  Values sums(x);
  Values largest(x);
  for (std::size_t i = 2; i < sums.elements.size(); ++i) {
    sums.elements[i] += sums.elements[i - 2];
    largest.elements[i] = std::max(largest.elements[i], largest.elements[i - 2]);
  }
  CHECK(same(custom<std::int64_t>([](Value a) { return scan(MapOp::add, a, 0); }, x), sums));
  CHECK(same(custom([](Value a) { return scan(MapOp::maximum, a, 0); }, sm::cast<float>(x)), largest));
}

TEST_CASE("sorts of long rows are stable") {
  const auto device = GENERATE(from_range(test_devices()));
  const Positions x = positions({2, 277}, -40, 40, device);
  const std::vector<std::int64_t> keys = x.to_vector();
  Values order({2, 277}, {});
  Values first({2, 5}, {});
  Values very_first({2, 3}, {});
  for (const auto row : {keys.begin(), keys.begin() + 277}) {
    std::vector<int> indices(277);
    std::iota(indices.begin(), indices.end(), 0);
    std::sort(indices.begin(), indices.end(), [&](int a, int b) { return row[a] != row[b] ? row[a] > row[b] : a < b; });
    order.elements.insert(order.elements.end(), indices.begin(), indices.end());
    first.elements.insert(first.elements.end(), indices.begin(), indices.begin() + 5);
    very_first.elements.insert(very_first.elements.end(), indices.begin(), indices.begin() + 3);
  }
  const auto sorted = [](Value a) { return argsort(a, 1, true); };
  CHECK(same(custom<std::int64_t>(sorted, sm::cast<float>(x)), order));
  CHECK(same(custom<std::int64_t>(sorted, x * 0x50000001), order));
  CHECK(same(custom<std::int64_t>([](Value a) { return argsort(a, 1, true, 5); }, sm::cast<float>(x)), first));
  CHECK(same(custom<std::int64_t>([](Value a) { return argsort(a, 1, true, 3); }, x), very_first));
  // The keys, two kernels for runs of 32, and one for each doubling from there.
  CHECK(sm::explain(custom<std::int64_t>(sorted, sm::empty<float>({1, 1 << 16}, {device}))).kernels.size() <= 3 + 11);
}

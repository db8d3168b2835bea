// The loop primitive, on the interpreter and on every device. The numbers are whole, so all results are exact.
#include <smelt/graph/indexing.hpp>
#include <smelt/graph/loop.hpp>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/reference.hpp"

namespace sm = smelt;
using sm::graph::LoopBuilder;
using sm::graph::Value;

namespace {

using Floats = sm::Lazy<float>;
using Operands = std::span<const Value>;
using Definition = sm::core::Vector<Value> (*)(Operands operands, std::int64_t option);

template <Definition definition>
struct Looping {
  static constexpr std::string_view name = "looping";
  std::int64_t option;
  int result;

  Value lower(Operands operands) const { return definition(operands, option).at(result); }
};

template <Definition definition>
Floats result_of(int result, std::vector<Floats> operands, std::int64_t option = 0) {
  return sm::expr::make_expr(Looping<definition>{option, result}, sm::expr::List<float>{std::move(operands)});
}

void check_both(const Floats& actual, const Values& expected) {
  CHECK(same(interpreted(actual), expected));
  CHECK(same(actual, expected));
}

/// total = total * gain + x[step] + step. It gives the last total, and all of them.
sm::core::Vector<Value> running_total(Operands operands, std::int64_t is_reversed) {
  const Value x = operands[0];
  LoopBuilder loop(x.graph(), x.shape()[0], is_reversed != 0);
  const Value total =
      loop.carry(operands[1]) * loop.capture(operands[2]) + loop.element(x) + cast(loop.step(), x.dtype());
  const auto [carried, stacked] = loop.finish({total}, {total});
  return {carried[0], stacked[0]};
}

sm::core::Vector<Value> fibonacci(Operands operands, std::int64_t steps) {
  LoopBuilder loop(operands[0].graph(), steps);
  const Value first = loop.carry(operands[0]);
  const Value second = loop.carry(operands[0]);
  return loop.finish({second, first + second}).carried;
}

/// For each matrix of x, the sum of its rows times the product of both steps' numbers, added to the sums so far.
sm::core::Vector<Value> nested(Operands operands, std::int64_t) {
  const Value x = operands[0];
  LoopBuilder outer(x.graph(), x.shape()[0]);
  const Value so_far = outer.carry(operands[1]);
  const Value matrix = outer.element(x);
  LoopBuilder inner(matrix.graph(), matrix.shape()[0], true);
  const Value gain = cast(inner.step() * inner.capture(outer.step()), x.dtype());
  const Value total = inner.finish({inner.carry(so_far) + inner.element(matrix) * gain}).carried[0];
  return outer.finish({total}, {total}).stacked;
}

/// Each step multiplies the state by all the weights in turn, so it has temporaries of its own.
sm::core::Vector<Value> products(Operands operands, std::int64_t steps) {
  LoopBuilder loop(operands[0].graph(), steps);
  Value state = loop.carry(operands[0]);
  for (int weight = 1; weight < std::ssize(operands); ++weight) {
    state = sm::ops::Matmul::lower(state, loop.capture(operands[weight]));
  }
  return loop.finish({state}).carried;
}

/// The sum of each block of `size` columns of x [rows, columns].
sm::core::Vector<Value> block_sums(Operands operands, std::int64_t size) {
  LoopBuilder loop(operands[0].graph(), operands[0].shape()[1] / size);
  return loop.finish({}, {reshape(sum(loop.slice(operands[0], 1, size), {0, 1}), {})}).stacked;
}

/// The running sum of the captured base, after the step has added 10 to the element of its own number.
sm::core::Vector<Value> scattering(Operands operands, std::int64_t steps) {
  LoopBuilder loop(operands[0].graph(), steps);
  const Value base = loop.capture(operands[0]);
  const Value marked =
      scatter(base, 0, unsqueeze(loop.step(), 0), unsqueeze(base.literal(10), 0), sm::graph::MapOp::add);
  return loop.finish({}, {scan(sm::graph::MapOp::add, marked, 0)}).stacked;
}

/// Multiplying by it moves each column `distance` places to the right, round the end.
Values rotation(std::int64_t size, std::int64_t distance) {
  return tabulate({size, size}, [&](const Point& p) { return (p[0] + distance) % size == p[1] ? 1 : 0; });
}

Values rotated(const Values& x, std::int64_t distance) {
  const std::int64_t size = x.shape[1];
  return tabulate(x.shape, [&](const Point& p) { return at(x, {p[0], (p[1] + size - distance % size) % size}); });
}

std::int64_t launches_of(const Floats& expression) {
  sm::eval(expression);
  const std::int64_t before = sm::stats().kernels_launched;
  sm::eval(expression);
  return sm::stats().kernels_launched - before;
}

}  // namespace

TEST_CASE("a loop carries, captures, slices, counts and stacks, in either direction") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const std::int64_t steps = GENERATE(0, 1, 4, 5);
  const int is_reversed = GENERATE(0, 1);
  // Rows of 9 floats, read backwards from an offset, are aligned differently in each step.
  const auto x = inputs.integers({steps, 9}).slice(0, {.step = -1}).slice(1, {.start = 1});
  const auto first = inputs.integers({8});

  const Values rows = x;
  Values total = first;
  Values totals = rows;
  for (std::int64_t taken = 0; taken < steps; ++taken) {
    const std::int64_t step = is_reversed != 0 ? steps - 1 - taken : taken;
    total = tabulate(
        {8}, [&](const Point& p) { return 2 * at(total, p) + at(rows, {step, p[0]}) + static_cast<double>(step); });
    std::ranges::copy(total.elements, totals.elements.begin() + 8 * step);
  }
  const std::vector<Floats> operands{x, first, sm::expr::as_operand<float>(2.0F)};
  check_both(result_of<running_total>(0, operands, is_reversed), total);
  check_both(result_of<running_total>(1, operands, is_reversed), totals);
}

TEST_CASE("a step reads all that is carried before it replaces any") {
  const Inputs inputs(GENERATE(from_range(test_devices())));
  check_both(result_of<fibonacci>(0, {inputs.list({1, 2})}, 9), {{2}, {55, 110}});
  check_both(result_of<fibonacci>(1, {inputs.list({1, 2})}, 10), {{2}, {144, 288}});
}

TEST_CASE("loops nest") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto x = inputs.integers({4, 3, 5});
  const Values elements = x;
  check_both(result_of<nested>(0, {x, inputs.counting({5})}), tabulate({4, 5}, [&](const Point& p) {
               auto total = static_cast<double>(p[1]);
               for_each_point({p[0] + 1, 3}, [&](const Point& q) {
                 total += at(elements, {q[0], q[1], p[1]}) * static_cast<double>(q[0] * q[1]);
               });
               return total;
             }));
}

TEST_CASE("results of one loop share it, and other loops do not") {
  Inputs inputs(sm::Device::cpu());
  const std::vector<Floats> operands{inputs.integers({7, 8}), inputs.integers({8}), inputs.integers({8})};
  const auto repeated = [](const sm::Explanation& explanation) {
    return std::ranges::count(explanation.kernels, 7, &sm::KernelInfo::steps);
  };
  const Floats last = result_of<running_total>(0, operands);
  CHECK(repeated(sm::explain(last, result_of<running_total>(1, operands))) == 1);
  CHECK(repeated(sm::explain(last, result_of<running_total>(1, operands, 1))) == 2);
  CHECK_THAT(to_string(sm::explain(last)), mentions("in each of 7 steps"));
  // The start, the body and the copy to the output meet only in the carried value.
  for (const int reader : {1, 2}) CHECK(sm::explain(last).kernels.at(reader).producers == std::vector{reader - 1});
  CHECK(sm::emit_ptx(last, "sm_80").size() == sm::explain(last).kernels.size());
}

TEST_CASE("another number of steps compiles nothing") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto last_of = [&](std::int64_t steps) {
    sm::eval(result_of<running_total>(0, {inputs.integers({steps, 12}), inputs.integers({12}), inputs.integers({})}));
    return sm::stats().kernels_compiled + sm::stats().kernels_loaded;
  };
  const std::int64_t kernels = last_of(3);
  CHECK(last_of(40) == kernels);
}

TEST_CASE("what a body reads outlives the body's own temporaries") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto x = inputs.integers({16, 16});
  std::vector<Floats> operands{x};
  for (const int distance : {1, 2, 4}) operands.emplace_back(sm::abs(-inputs.from(rotation(16, distance))));
  check_both(result_of<products>(0, operands, 3), rotated(x, 21));
}

TEST_CASE("a weight is folded and repacked once, not in each step") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto x = inputs.integers({64, 48});
  const auto negated = sm::eval(-inputs.from(rotation(48, 1)));
  const auto after = [&](std::int64_t steps, const Floats& weight) {
    return result_of<products>(0, {x, sm::abs(weight)}, steps);
  };
  const Floats fixed = sm::constant(negated);
  CHECK(same(after(5, fixed), rotated(x, 5)));
  CHECK(same(after(5, negated), rotated(x, 5)));
  CHECK(sm::explain(after(5, fixed)).setup_launches > 0);
  // Apart from the steps, there are only the copies into the loop and out of it.
  CHECK(launches_of(after(5, fixed)) == 5 + 2);
  CHECK(launches_of(after(9, negated)) - launches_of(after(5, negated)) == 4);
}

TEST_CASE("a scatter in a body starts from its base in each step") {
  const Inputs inputs(GENERATE(from_range(test_devices())));
  check_both(result_of<scattering>(0, {inputs.list({1, 2, 3})}, 3), {{3, 3}, {11, 13, 16, 1, 13, 16, 1, 3, 16}});
  CHECK(refused([&] { return Values(result_of<scattering>(0, {inputs.list({1, 2, 3})}, 4)); }, "looping: an index"));
}

TEST_CASE("a loop's result may be assigned to what it reads") {
  const Inputs inputs(GENERATE(from_range(test_devices())));
  const auto x = inputs.counting({3, 2});
  const auto first = inputs.list({10, 20});
  const std::vector<Floats> operands{x, first, inputs.counting({}, 1)};
  sm::eval(sm::assign(x, result_of<running_total>(1, operands, 1)),
           sm::assign(first, result_of<running_total>(0, operands, 1) + first));
  CHECK(same(x, {{3, 2}, {19, 32, 19, 31, 16, 27}}));
  CHECK(same(first, {{2}, {29, 52}}));
}

TEST_CASE("work that several loops and their sequel need is done once") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto x = inputs.integers({8, 8});
  const auto weight = inputs.from(rotation(8, 1));
  Floats y = x;
  for (int layer = 0; layer < 3; ++layer) {
    y = sm::matmul(y, weight);
    y = y + result_of<fibonacci>(0, {y}, 2);
  }
  check_both(y, mapped(rotated(x, 3), [](double element) { return 27 * element; }));
  CHECK(std::ranges::count(sm::explain(y).kernels, "contraction", &sm::KernelInfo::family) == 3);
}

TEST_CASE("a slice of a view, a broadcast or a function of positions stores none of them") {
  const auto device = GENERATE(from_range(test_devices()));
  Inputs inputs(device);
  const auto x = inputs.integers({70, 50});
  const auto row = inputs.integers({66});
  const auto whole = [&](const Floats& source) {
    const auto steps = sm::compute({50, 66}, [](sm::Index i, sm::Index j) { return sm::cast<float>(i - 2 * j); });
    return sm::slice(sm::transpose(source, 0, 1), 1, {.start = 4}) * row + steps;
  };
  const Values elements = whole(x);
  const Values expected = tabulate({8}, [&](const Point& block) {
    return total_of(
        tabulate({50, 8}, [&](const Point& p) { return at(elements, {p[0], 8 * block[0] + p[1]}); }).elements);
  });
  const auto sums = [&](const Floats& source) { return result_of<block_sums>(0, {whole(source)}, 8); };
  check_both(sums(x), expected);
  CHECK(sm::compile(sums, x).workspace_bytes() < 50 * 8 * 4);

  // No one address serves a slice of this view.
  const auto flipped = sm::slice(sm::pad(inputs.counting({1, 5}), {1, 0}), 1, {.step = -1});
  check_both(result_of<block_sums>(0, {flipped}, 2), {{3}, {7, 3, 0}});
}

#include <set>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/reference.hpp"

namespace {

namespace sm = smelt;
using Real = sm::Lazy<float>;
using Count = sm::Lazy<std::int64_t>;

/// Horner's rule: the polynomial with these coefficients, and its partial results.
auto horner(const Real& coefficients, const Real& x, const Real& zero, const sm::ScanOptions& options = {}) {
  return sm::scan([&](const Real& total, const Real& c) { return std::pair(total * x + c, total); }, zero, coefficients,
                  options);
}

struct Tally {
  Real sum;
  Count positives;
};

}  // namespace

TEST_CASE("scan carries a state, and has gradients for it, the sequence and what it captures") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto coefficients = inputs.list({1, 2, 3});
  const auto half = inputs.from({{}, {5}});
  const auto start = inputs.from({{}, {4}});
  const auto [total, partial] = horner(coefficients, half * 2, start);
  const auto [by_coefficients, by_half, by_start] = sm::grad(total, coefficients, half, start);
  const auto all = sm::eval(std::vector{total, partial, by_coefficients, by_half, by_start});
  CHECK(same(all[0], {{}, {4123}}));
  CHECK(same(all[1], {{3}, {4, 41, 412}}));
  CHECK(same(all[2], {{3}, {100, 10, 1}}));
  CHECK(same(all[3], {{}, {2 * (3 * 400 + 2 * 10 + 2)}}));
  CHECK(same(all[4], {{}, {1000}}));
}

TEST_CASE("scan goes in reverse, over no steps, and over structures") {
  Inputs inputs(sm::Device::cpu());
  const auto zero = inputs.from({{}, {0}});
  const auto ten = inputs.from({{}, {10}});
  const auto [total, partial] = sm::eval_all(horner(inputs.list({1, 2, 3}), ten, zero, {.reverse = true}));
  CHECK(same(total, {{}, {321}}));
  CHECK(same(partial, {{3}, {32, 3, 0}}));

  const auto none = horner(inputs.list({}), ten, ten);
  CHECK(same(none.state, {{}, {10}}));
  CHECK(same(none.outputs, {{0}, {}}));

  const auto add = [&](const Tally& tally, const std::tuple<Real, Count>& element) {
    const auto& [x, times] = element;
    const Tally next{tally.sum + x * sm::cast<float>(times), tally.positives + sm::cast<std::int64_t>(x > 0)};
    return std::pair(next, std::tuple(std::vector<Real>{x, ten}, x < 0));
  };
  const auto [tally, outputs] =
      sm::eval_all(sm::scan(add, Tally{zero, inputs.from<std::int64_t>({{}, {0}})},
                            std::tuple(inputs.list({1, -2, 3}), sm::arange<std::int64_t>(3))));
  CHECK(same(tally.sum, {{}, {4}}));
  CHECK(same(tally.positives, {{}, {2}}));
  CHECK(same(std::get<0>(outputs)[0], {{3}, {1, -2, 3}}));
  CHECK(same(std::get<0>(outputs)[1], {{3}, {10, 10, 10}}));
  CHECK(same(std::get<1>(outputs), {{3}, {0, 1, 0}}));
}

TEST_CASE("a step may hold a scan, a gradient or a custom gradient") {
  Inputs inputs(sm::Device::cpu());
  const auto zero = inputs.from({{}, {0}});
  const auto two = inputs.from({{}, {2}});
  // Each row is a polynomial, taken at the last one's value: p(x) = x + 1, then 2 x + 3.
  const auto compose = [&](const Real& x, const Real& row) {
    return std::pair(horner(row, x, zero).state, std::tuple());
  };
  const Real composed = sm::scan(compose, two, inputs.from({{2, 2}, {1, 1, 2, 3}})).state;
  CHECK(same(composed, {{}, {9}}));
  CHECK(same(std::get<0>(sm::grad(composed, two)), {{}, {2}}));

  // Each step of descent on x^2 multiplies x by 1 - 2 rate.
  const auto rates = inputs.list({0.25, 0.125});
  const auto descend = [](const Real& x, const Real& rate) {
    return std::pair(x - rate * std::get<0>(sm::grad(x * x, x)), std::tuple());
  };
  const Real lowest = sm::scan(descend, two, rates).state;
  CHECK(same(lowest, {{}, {0.75}}));
  CHECK(same(std::get<0>(sm::grad(lowest, rates)), {{2}, {-3, -2}}));

  // The value does not depend on the step, but its gradient does.
  const auto pretend = [&](const Real& x, const Real& rate) {
    return std::pair(sm::custom_gradient(two, [=](const Real& dy) { return dy * 3 * rate; }, x), std::tuple());
  };
  const auto start = inputs.from({{}, {7}});
  CHECK(same(std::get<0>(sm::grad(sm::scan(pretend, start, rates).state, start)), {{}, {0.75 * 0.375}}));
}

TEST_CASE("a longer scan runs the same kernels, and an equal one the same plan") {
  Inputs inputs(sm::Device::cpu());
  const auto x = inputs.from({{}, {0.5}});
  const auto gradient_for = [&](std::int64_t length) {
    return std::get<0>(sm::grad(horner(inputs.counting({length}), x, x).state, x));
  };
  CHECK(sm::explain(gradient_for(4)).kernels.size() == sm::explain(gradient_for(4000)).kernels.size());
  sm::eval(gradient_for(4));
  const sm::Stats before = sm::stats();
  sm::eval(gradient_for(4));
  CHECK(sm::stats().plans_built == before.plans_built);
}

TEST_CASE("a dropout in a step draws anew in each, unless it has a seed or is outside") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto ones = inputs.integers({4, 64}, 1, 1);
  const Real outside = sm::dropout(ones.select(0, 0));
  const auto drop = [&](std::tuple<> none, const Real& x) {
    return std::pair(none, std::vector<Real>{sm::dropout(x), sm::dropout(x, 0.5, {.seed = 1}), x * outside});
  };
  std::vector<Real> outputs = sm::scan(drop, std::tuple(), ones).outputs;
  outputs.push_back(std::get<0>(sm::grad(sm::sum(outputs[0]), ones)));
  const auto all = sm::eval(outputs);
  const auto distinct_rows = [](const sm::Tensor<float>& masks) {
    std::set<std::vector<float>> rows;
    for (int step = 0; step < 4; ++step) rows.insert(masks.select(0, step).to_vector());
    return rows.size();
  };
  CHECK(distinct_rows(all[0]) == 4);
  CHECK(distinct_rows(all[1]) == 1);
  CHECK(distinct_rows(all[2]) == 1);
  CHECK(same(all[3], all[0]));
}

TEST_CASE("eval_all copies no tensor") {
  const auto x = sm::ones<float>({2});
  const auto [kept, doubled] = sm::eval_all(std::pair(x, x + x));
  x.assign(5);
  CHECK(same(kept, {{2}, {5, 5}}));
  CHECK(same(doubled, {{2}, {2, 2}}));
}

TEST_CASE("a scan's mistakes are named") {
  const auto x = sm::ones<float>({3, 2});
  const auto one = sm::ones<float>({});
  const auto keep = [](const Real& state, const auto&) { return std::pair(state, state); };
  CHECK(refused(horner(x, one, one).state, "turns tensor 0 of the state from [] into [2], but must keep its shape"));
  CHECK(refused(horner(one, one, one).state, "scan: a sequence must have an axis"));
  CHECK(refused(sm::scan(keep, one, std::pair(x, x.transpose(0, 1))).state, "[3, 2] and [2, 3] differ in length"));
  CHECK(refused([&] { return sm::scan(keep, one, std::tuple()); }, "the sequence has no tensor"));

  using Step = std::function<Real(const Real&)>;
  const auto run = [&](const Step& step) {
    return sm::scan([&](const Real& state, const Real&) { return std::pair(step(state), state); }, one, x).state;
  };
  CHECK(refused([&] { return run([](const Real&) { return Real(); }); }, "a state of 0 tensors for one of 1"));
  CHECK(refused([&] { return run([](const Real& state) { return sm::eval(state); }); }, "no value outside"));
  CHECK(refused(run([&](const Real& state) { return sm::with_update(state, sm::assign(one, state * 2)); }),
                "so an update, such as a batch norm's in training, cannot read it"));
  CHECK(one.item() == 1);
}

// Chains that are far too long for any pass to recurse along. bench/long_chains.cpp times them.
#include <pthread.h>

#include <algorithm>
#include <exception>
#include <functional>
#include <smelt/expr/updates.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace sm = smelt;

namespace {

/// Runs `work` on a thread with 256 KiB of stack, which is under three bytes for each operator of the longest chain.
void on_small_stack(const std::function<void()>& work) {
  std::exception_ptr failure;
  std::function<void()> guarded = [&] {
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, 256 << 10) == 0);
  pthread_t thread{};
  const int status = pthread_create(&thread, &attributes, start, &guarded);
  if (status == 0) pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  REQUIRE(status == 0);  // only now, since two threads may not assert at once
  if (failure != nullptr) std::rethrow_exception(failure);
}

}  // namespace

TEST_CASE("a chain of 100,000 operators is built, evaluated twice and destroyed on a small stack") {
  const auto device = GENERATE(from_range(test_devices()));
  on_small_stack([&] {
    // Each step is a bijection of integers that wrap, so a fault in any of them reaches the result.
    std::vector<std::uint32_t> expected{1, 2, 3, 4};
    sm::Lazy<int> x = sm::tensor<int>({2, 2}, {1, 2, 3, 4}, {device});
    for (int step = 0; step < 20'000; ++step) {
      const sm::Lazy<int> turned = sm::transpose(x, 0, 1);
      x = turned + turned * 2 + sm::full<int>({2, 2}, step, {device}) - 7;
      std::swap(expected[1], expected[2]);
      for (std::uint32_t& element : expected) element = 3 * element + step - 7;
    }
    const std::vector<int> signed_expected(expected.begin(), expected.end());
    CHECK(x.shape() == sm::Shape{2, 2});
    CHECK(sm::eval(x).to_vector() == signed_expected);
    const std::int64_t plans = sm::stats().plans_built;
    CHECK(sm::eval(x).to_vector() == signed_expected);
    CHECK(sm::stats().plans_built == plans);
  });
}

TEST_CASE("each of thousands of weights gets its own gradient, and is updated in place") {
  const auto device = GENERATE(from_range(test_devices()));
  constexpr int steps = 2048;
  on_small_stack([&] {
    // Slices of one tensor, so that each output must be told from thousands of neighbours.
    const sm::Tensor<double> all = sm::full<double>({steps, 2}, -1, {device});
    std::vector<sm::Tensor<double>> weights;
    sm::Lazy<double> x = sm::tensor<double>({2}, {1, 2}, {device});
    for (int step = 0; step < steps; ++step) x = x * weights.emplace_back(all.select(0, step)) + (step % 2);
    const std::vector<sm::Lazy<double>> gradients = sm::grad(sm::sum(x), weights);
    std::vector<sm::Assignment<double, sm::Lazy<double>>> updates;
    updates.reserve(steps);
    for (int step = 0; step < steps; ++step) updates.emplace_back(weights[step], weights[step] + gradients[step]);
    sm::eval(updates);

    // A weight's gradient is the value that meets it, times the weights after it.
    std::vector<double> expected;
    std::vector<double> values{1, 2};
    for (int step = 0; step < steps; ++step) {
      for (double& value : values) {
        expected.push_back(-1 + ((steps - 1 - step) % 2 == 0 ? value : -value));
        value = step % 2 - value;
      }
    }
    CHECK(same(all, {{steps, 2}, expected}));
  });
}

TEST_CASE("a chain of loops, each with a constant that is made from the one before, is explained and run") {
  const auto device = GENERATE(from_range(test_devices()));
  constexpr int loops = 500;
  on_small_stack([&] {
    const sm::Lazy<float> one = sm::constant(sm::ones<float>({2}, {device}));
    const sm::Tensor<float> sequence = sm::ones<float>({3, 2}, {device});
    sm::Lazy<float> count = one;
    sm::Lazy<float> total = sm::zeros<float>({2}, {device});
    for (int loop = 0; loop < loops; ++loop, count = count + one) {
      const auto step = [&](const sm::Lazy<float>& sum, const sm::Lazy<float>& x) {
        return std::pair(sum + x * count, sum);
      };
      total = sm::scan(step, total, sequence).state;
    }
    const sm::Explanation explanation = sm::explain(total);
    CHECK(std::ranges::count(explanation.kernels, 3, &sm::KernelInfo::steps) == loops);
    CHECK(same(total, {{2}, std::vector<double>(2, 1.5 * loops * (loops + 1))}));
  });
}

TEST_CASE("each step of a chain updates one tensor, from what the step before left") {
  const auto device = GENERATE(from_range(test_devices()));
  on_small_stack([&] {
    const sm::Tensor<int> total = sm::zeros<int>({2}, {device});
    sm::Lazy<int> x = sm::zeros<int>({2}, {device});
    for (int step = 0; step < 3000; ++step) x = sm::with_update(x + 1, sm::assign(total, total + x));
    CHECK(same(x, {{2}, {3000, 3000}}));
    CHECK(same(total, {{2}, std::vector<double>(2, 2999 * 1500)}));
  });
}

TEST_CASE("a gather reads a long chain of views whose indices do not simplify") {
  const auto device = GENERATE(from_range(test_devices()));
  on_small_stack([&] {
    // Transposing [2, 3] and reading it as [2, 3] again moves the element at 3p mod 5 to p, but for the last.
    std::vector<double> expected{0, 1, 2, 3, 4, 5};
    sm::Lazy<float> x = sm::arange<float>(6, {device});
    for (int step = 0; step < 201; ++step) {
      x = sm::reshape(sm::transpose(sm::reshape(x, {2, 3}), 0, 1), {6});
      expected = {expected[0], expected[3], expected[1], expected[4], expected[2], expected[5]};
    }
    CHECK(same(sm::gather(x, 0, sm::arange<std::int64_t>(6, {device})), {{6}, expected}));
  });
}

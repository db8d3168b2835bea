#include <atomic>
#include <cstdlib>
#include <latch>
#include <new>
#include <thread>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace sm = smelt;

namespace {

std::atomic<int> allocations = 0;
std::atomic<int> failing_allocation = -1;

using Unary = sm::Plan<sm::Tensor<float>(sm::Tensor<float>)>;

/// Two kernels, with a temporary between them: each row of x, times 2 * identity, less its largest element.
Unary two_kernels(const sm::Tensor<float>& example) {
  const auto identity = sm::compute({8, 8}, [](sm::Index i, sm::Index j) { return sm::where(i == j, 2.0F, 0.0F); });
  const auto weight = sm::constant(sm::eval(identity).to(example.device()));
  return sm::compile(
      [=](const sm::Lazy<float>& x) {
        const auto y = sm::matmul(x, weight);
        return y - sm::max(y, 1, {.keepdim = true});
      },
      example);
}

}  // namespace

void* operator new(std::size_t bytes) {
  if (allocations++ == failing_allocation) throw std::bad_alloc();
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
// A sanitizer's own would not call the one above.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

TEST_CASE("a plan takes tensors and numbers, reads what it captured anew, and compiles nothing more") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto offset = sm::zeros<float>({}, {device});
  const auto x = sm::tensor<float>({3}, {1, 2, 3}, {device});
  const auto plan = sm::compile(
      [=](const sm::Lazy<float>& a, const sm::Lazy<float>& gain) { return std::tuple(a * gain + offset, sm::max(a)); },
      x, 1.0F);
  offset.assign(100);

  const std::int64_t built = sm::stats().plans_built;
  const auto [scaled, largest] = plan(sm::tensor<float>({3}, {4, 6, 5}, {device}), 2.0F);
  CHECK(sm::stats().plans_built == built);
  CHECK(scaled.to_vector() == std::vector<float>{108, 112, 110});
  CHECK(largest.item() == 6);
}

TEST_CASE("a plan's assignments happen in each run") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto total = sm::zeros<float>({2}, {device});
  const auto step = sm::compile([=](const sm::Lazy<float>& x) { return sm::assign(total, total + x); }, total);
  CHECK(same(total, {{2}, {0, 0}}));
  step(sm::tensor<float>({2}, {1, 2}, {device}));
  CHECK(same(step(total), {{2}, {2, 4}}));
}

TEST_CASE("a plan takes and returns vectors of tensors, in which an undefined one stays so") {
  using List = std::vector<sm::Tensor<float>>;
  using Lazys = std::vector<sm::Lazy<float>>;
  const auto device = GENERATE(from_range(test_devices()));
  const auto filled = [&](std::int64_t size, float value) { return sm::full<float>({size}, value, {device}); };
  const List examples{filled(1, 0), {}, filled(2, 0)};
  const auto plan = sm::compile(
      [](const Lazys& none, const Lazys& parts, const sm::Lazy<float>& gain, const sm::Lazy<float>& last) {
        return std::tuple(sm::sum(parts[2]), Lazys{parts[2] * gain, parts[1], parts[0] + last}, none, -last);
      },
      List(), examples, 1.0F, filled(1, 0));

  const auto outputs = plan({}, {filled(1, 3), {}, filled(2, 5)}, 2, filled(1, 7));
  const auto& [total, list, empty, negated] = outputs;
  REQUIRE((list.size() == 3 && !list[1].defined() && empty.empty()));
  CHECK(same(sm::concat(Lazys{total.view({1}), list[0], list[2], negated}), {{5}, {10, 10, 10, 10, -7}}));
  plan.run({List(), List{filled(1, 1), {}, filled(2, 2)}, 3, filled(1, 4)}, outputs);
  CHECK(same(sm::concat(Lazys{total.view({1}), list[0], list[2], negated}), {{5}, {4, 6, 6, 5, -4}}));

  const auto refuses = [&](const List& parts, const sm::Tensor<float>& last, const char* message) {
    return refused([&] { return plan({}, parts, 1, last); }, message);
  };
  const auto one = filled(1, 0);
  CHECK(refuses({one}, one, "argument 1 has 1 tensors, but the plan was compiled for 3"));
  CHECK(refuses({one, one, one}, one, "argument 1[1] is defined, but the plan was compiled for one that is not"));
  CHECK(refuses({one, {}, one}, one, "argument 1[2] is [1]"));
  CHECK(refuses(examples, filled(2, 0), "argument 3 is [2]"));
  CHECK(refused([&] { plan.run({List(), examples, 1, one}, {total, {}, {}, negated}); }, "output 1 has 0 tensors"));
  CHECK(refused([] { return sm::compile([] { return Lazys(); }); }, "returns no expression and no assignment"));
}

TEST_CASE("a plan makes a vector of assignments, and allocates nothing for its vectors") {
  const std::vector totals{sm::zeros<float>({1}), sm::zeros<float>({2})};
  const std::vector ones{sm::ones<float>({1}), sm::ones<float>({2})};
  const auto plan = sm::compile(
      [&](const std::vector<sm::Lazy<float>>& parts) {
        return std::vector{sm::assign(totals[0], totals[0] + parts[0]), sm::assign(totals[1], totals[1] + parts[1])};
      },
      ones);
  CHECK(plan(ones).at(1).data() == totals[1].data());
  const int before = allocations;
  plan.run(ones, totals);
  const int after = allocations;
  CHECK(after == before);
  CHECK(same(totals[1], {{2}, {2, 2}}));
  CHECK(refused([&] { plan.run(ones, ones); }, "output 0[0] must be the destination of its assignment"));
}

TEST_CASE("a plan is right for other strides, and for an output that is its input") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::arange<float>(4, {device}).view({2, 2});
  const Unary plan = sm::compile([](const sm::Lazy<float>& a) { return sm::transpose(a, 0, 1) + 1; }, x);
  CHECK(same(plan(x.transpose(0, 1)), {{2, 2}, {1, 2, 3, 4}}));
  plan.run(x, x);
  CHECK(same(x, {{2, 2}, {1, 3, 2, 4}}));
}

TEST_CASE("a plan runs in the caller's workspace") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::arange<float>(32, {device}).view({4, 8});
  const Unary plan = two_kernels(x);
  const auto y = sm::empty<float>({4, 8}, {device});
  const auto room = sm::zeros<std::uint8_t>({plan.workspace_bytes()}, {device});
  const std::span workspace(room.data(), room.numel());
  plan.run(x, y, {.workspace = workspace});
  CHECK(same(y.select(0, 3), {{8}, {-14, -12, -10, -8, -6, -4, -2, 0}}));
  CHECK(sm::eval(sm::max(room)).item() > 0);
  CHECK(refused([&] { plan.run(x, y, {.workspace = workspace.first(1)}); }, "the workspace has 1 bytes"));
}

TEST_CASE("a warm run allocates nothing") {
  const auto x = sm::ones<float>({4, 8});
  const Unary plan = two_kernels(x);
  const auto y = plan(x);
  const int before = allocations;
  plan.run(x, y);
  const int after = allocations;
  CHECK(after == before);
}

TEST_CASE("whichever small allocation fails, the caller gets std::bad_alloc, and the next evaluation works") {
  const auto x = sm::arange<float>(32).view({4, 8});
  const auto is_right = [&] { return sm::eval(sm::sum(two_kernels(x)(x))).item() == -56 * 4; };
  // LLVM cannot be unwound through, so the code is loaded first.
  REQUIRE(is_right());
  const int before = allocations;
  REQUIRE(is_right());
  const int needed = allocations - before;
  int thrown = 0;
  for (int granted = 0; granted < needed; granted += needed / 200 + 1) {
    failing_allocation = allocations + granted;
    try {
      is_right();
    } catch (const std::bad_alloc&) {
      ++thrown;
    }
    failing_allocation = -1;
    REQUIRE(is_right());
  }
  CHECK(thrown > 150);
}

TEST_CASE("eight threads share a plan and an expression's plan, from their first use on") {
  const auto device = GENERATE(from_range(test_devices()));
  const Unary plan = two_kernels(sm::empty<float>({2048, 8}, {device}));
  std::latch start(8);
  std::atomic<int> right = 0;
  std::vector<std::thread> threads(8);
  int number = 0;
  for (std::thread& thread : threads) {
    thread = std::thread([&, own = ++number] {
      const auto gain = static_cast<float>(own);
      // Half of them bring strides that the plan has not met.
      const auto x =
          own % 2 == 0 ? sm::empty<float>({8, 2048}, {device}).transpose(0, 1) : sm::empty<float>({2048, 8}, {device});
      start.arrive_and_wait();
      x.assign(sm::arange<float>(8, {device}) * gain);
      for (int run = 0; run < 5; ++run) right += sm::eval(sm::sum(plan(x))).item() == -56 * 2048 * gain;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == 40);
}

TEST_CASE("misuse of a plan is an error that names the cause") {
  const auto x = sm::ones<float>({4, 8});
  const Unary plan = two_kernels(x);
  CHECK(refused([&] { return plan(sm::ones<float>({5, 8})); },
                "argument 0 is [5, 8] on cpu, but the plan was compiled for [4, 8]"));
  CHECK(refused([&] { return plan(x.to(sm::Device::cuda())); }, "argument 0 is [4, 8] on cuda:0"));
  CHECK(refused([&] { plan.run(x, sm::empty<float>({4})); }, "output 0 is [4]"));
  CHECK(refused([&] { return Unary()(x); }, "the plan is undefined"));
  CHECK(refused([&] { return sm::compile([](const sm::Lazy<float>& a) { return sm::eval(-a); }, x); },
                "has no value until the plan runs"));
}

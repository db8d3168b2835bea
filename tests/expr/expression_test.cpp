#include <atomic>
#include <cstdlib>
#include <sstream>
#include <thread>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace sm = smelt;

namespace {

sm::Lazy<float> leaky_relu(const sm::Lazy<float>& x) { return sm::maximum(x, x * 0.5F); }

}  // namespace

TEST_CASE("an operator that Smelt has gained does not displace a user's own of that name") {
  const auto x = sm::tensor<float>({1}, {-100});
  CHECK(same(leaky_relu(x), {{1}, {-50}}));
  CHECK(same(leaky_relu(x + 0), {{1}, {-50}}));
  CHECK(near(sm::leaky_relu(x), {{1}, {-1}}, {.relative = 1e-6}));
}

namespace {

template <class X>
concept HasExp = requires(X x) { sm::exp(x); };
template <class A, class B>
concept Adds = requires(A a, B b) { a + b; };

sm::Lazy<float> sqrt(const sm::Lazy<std::int32_t>& x) { return sm::sqrt(sm::cast<float>(x)); }
sm::Lazy<float> operator*(const sm::Lazy<bool>& mask, const sm::Lazy<float>& x) { return sm::where(mask, x, 0); }

template <class... Others>
std::size_t any(std::string_view text, const Others&...) {
  return text.size();
}

}  // namespace

TEST_CASE("a call that Smelt refuses can be detected, and be given a meaning by the user") {
  STATIC_REQUIRE(HasExp<sm::Tensor<float>>);
  STATIC_REQUIRE_FALSE(HasExp<sm::Tensor<std::int32_t>>);
  STATIC_REQUIRE(Adds<sm::Tensor<float>, sm::Lazy<float>>);
  STATIC_REQUIRE_FALSE(Adds<sm::Tensor<float>, sm::Lazy<double>>);
  STATIC_REQUIRE_FALSE(std::is_constructible_v<bool, sm::Lazy<bool>>);

  CHECK(same(sqrt(sm::tensor<std::int32_t>({1}, {9})), {{1}, {3}}));
  CHECK(same(sm::tensor<bool>({2}, {true, false}) * sm::ones<float>({2}), {{2}, {1, 0}}));
  using namespace smelt;
  CHECK(any("four") == 4);
}

TEST_CASE("an expression reads its tensors when it is evaluated") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::ones<float>({2}, {device});
  const auto snapshot = sm::constant(x);
  const auto sum = x + snapshot;
  x.assign(10);
  CHECK(same(sum, {{2}, {11, 11}}));
}

TEST_CASE("a warm evaluation builds nothing, whatever its tensors and numbers hold") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto run = [&](float gain) { return sm::eval(sm::relu(sm::full<float>({37}, gain, {device}) * gain)); };
  run(2);
  const sm::Stats before = sm::stats();
  CHECK(run(3).to_vector()[36] == 9);
  CHECK(sm::stats().plans_built == before.plans_built);
  CHECK(sm::stats().kernels_launched == before.kernels_launched + 1);
}

TEST_CASE("expressions of one type do not share a plan if options, strides, constants or repeated leaves differ") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto a = sm::tensor<float>({2, 2}, {1, 2, 3, 4}, {device});
  const auto b = sm::tensor<float>({2, 2}, {4, 3, 2, 1}, {device});
  CHECK(same(a - a, {{2, 2}, {0, 0, 0, 0}}));
  CHECK(same(a - b, {{2, 2}, {-3, -1, 1, 3}}));
  CHECK(same(a - b.transpose(0, 1), {{2, 2}, {-3, 0, 0, 3}}));
  CHECK(same(sm::sum(a, 0), {{2}, {4, 6}}));
  CHECK(same(sm::sum(a, 1), {{2}, {3, 7}}));
  CHECK(same(a + -sm::constant(a), {{2, 2}, {0, 0, 0, 0}}));
  CHECK(same(a + -sm::constant(b), {{2, 2}, {-3, -1, 1, 3}}));
  CHECK(same(sm::pad(a, {1, 0}, {.value = 7}), {{2, 3}, {7, 1, 2, 7, 3, 4}}));
  CHECK(same(sm::pad(a, {1, 0}, {.value = 8}), {{2, 3}, {8, 1, 2, 8, 3, 4}}));
}

TEST_CASE("a chain of many operators is walked, fused and destroyed without recursion") {
  sm::Lazy<float> x = sm::zeros<float>({2});
  for (int step = 0; step < 30000; ++step) {
    x = x + 1;
    if (step % 100 == 0) REQUIRE(x.shape() == sm::Shape{2});
  }
  CHECK(same(x, {{2}, {30000, 30000}}));
}

TEST_CASE("a large tree erases itself") {
  const auto twice = [](const auto& x) { return x + x; };
  const auto x = twice(twice(twice(twice(twice(twice(twice(twice(twice(twice(sm::ones<float>({1})))))))))));
  CHECK(sizeof x < 1024);
  CHECK(same(x, {{1}, {1024}}));
}

TEST_CASE("an assignment is right when its source reads its destination") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto line = sm::arange<float>(5000, {device});
  line.slice(0, {.start = 1}).assign(line.slice(0, {.stop = -1}));
  CHECK(same(sm::slice(line, 0, {.start = 1}), sm::arange<float>(4999)));

  const auto square = sm::tensor<float>({2, 2}, {1, 2, 3, 4}, {device});
  square.assign(sm::matmul(square, square));
  CHECK(same(square, {{2, 2}, {7, 10, 15, 22}}));
  square.assign(square - sm::max(square, 0));
  CHECK(same(square, {{2, 2}, {-8, -12, 0, 0}}));

  const auto stack = sm::randn<float>({80000, 5, 5}, {.device = device});
  const auto expected = stack.transpose(1, 2).to_vector();
  stack.assign(sm::transpose(stack, 1, 2));
  CHECK((stack.to_vector() == expected));
}

TEST_CASE("one evaluation reads everything before it writes anything") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto a = sm::tensor<float>({2}, {1, 2}, {device});
  const auto b = sm::tensor<float>({2}, {3, 4}, {device});
  const auto total = sm::full<float>({}, 10, {device});
  sm::eval(sm::assign(a, b), sm::assign(b, a));
  CHECK(same(sm::concat({a, b}), {{4}, {3, 4, 1, 2}}));

  const auto [unused, old_total, also_unused] =
      sm::eval(sm::assign(a, a * total), total + 0, sm::assign(total, sm::sum(a)));
  CHECK(same(a, {{2}, {30, 40}}));
  CHECK(old_total.item() == 10);
  CHECK(total.item() == 7);

  sm::eval(sm::assign(b, 5), sm::assign(b.slice(0, {.start = 1}), 6));
  CHECK(same(b, {{2}, {5, 6}}));
}

TEST_CASE("mismatched operands are errors that name the cause, and nothing is written") {
  const auto x = sm::ones<float>({2, 3});
  CHECK(refused(x + sm::ones<float>({4}), "add: the shapes [2, 3] and [4] do not broadcast"));
  CHECK(refused(x + x.to(sm::Device::cuda()), "is on cpu, and a tensor [2, 3] is on cuda:0"));
  CHECK(refused([&] { return x.assign(sm::zeros<float>({5, 2, 3})); },
                "assign: the shape [5, 2, 3] does not broadcast to [2, 3]"));
  CHECK(refused([&] { return x.select(0, 0).expand({2, 3}).assign(0); }, "one element at several indices"));
  CHECK(refused([] { return sm::ones<std::uint8_t>({1}) + 300; }, "300 does not fit in u8"));
  CHECK(refused(sm::Lazy<float>() + 1, "the Lazy is undefined"));
  CHECK(same(sm::sum(x), {{}, {6}}));
}

TEST_CASE("compute defines an operator by a formula for one element") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto v = sm::tensor<float>({4}, {1, 4, 9, 16}, {device});
  CHECK(same(sm::compute({3}, [=](sm::Index i) { return v(i + 1) - v(i); }), {{3}, {3, 5, 7}}));
  CHECK(same(sm::compute({2, 3}, [=](sm::Index i, sm::Index j) { return v(3 - j) * sm::cast<float>(i) + v(0); }),
             {{2, 3}, {1, 1, 1, 17, 10, 5}}));
  CHECK(same(sm::compute({5}, [=](sm::Index i) { return v((i - 2).clamp(0, 3)) + (v * 100)(i - i % 2 - i / 4); }),
             {{5}, {101, 101, 901, 904, 1609}}));

  const auto running = sm::compute(
      {4}, [=](sm::Index i) { return sm::sum_over(4, [=](sm::Index k) { return sm::where(k <= i, v(k), 0); }); });
  CHECK(same(running, {{4}, {1, 5, 14, 30}}));
  const auto spread = sm::max_over(
      4, [=](sm::Index i) { return sm::min_over(4, [=](sm::Index j) { return v(i) - v(j) / sm::sum(v); }); });
  CHECK(near(spread, {{}, {16 - 16.0 / 30}}, {.relative = 1e-6}));
  CHECK(same(sm::compute({2}, [=](sm::Index i) { return sm::sum_over(3, [=](sm::Index) { return v(i); }); }),
             {{2}, {3, 12}}));
  CHECK(same(sm::compute({0}, [=](sm::Index i) { return v(i + 9); }), {{0}, {}}));
}

TEST_CASE("mistakes in index notation are errors") {
  const auto v = sm::ones<float>({4});
  CHECK(refused(sm::compute({4}, [=](sm::Index i) { return v(i + 1); }), "axis 0 of a tensor [4] is read from 1 to 4"));
  CHECK(refused(sm::compute({4}, [=](sm::Index i) { return v(i, i); }), "read with 2 indices"));
  CHECK(refused(sm::compute({4}, [=](sm::Index i) { return v(i) + v; }), "meets a whole tensor [4]"));
  CHECK(refused(sm::compute({4}, [=](sm::Index i) { return sm::softmax(v(i), 0); }), "softmax: needs a whole tensor"));
  CHECK(refused([&] { return sm::compute({4, 4}, [=](sm::Index i) { return v(i); }); }, "takes 1 indices"));
  CHECK(refused([&] { return sm::compute({4}, [=](sm::Index i) { return v(i / 0); }); }, "divided by 0"));
}

TEST_CASE("a number is compared with narrow floats as one of them") {
  const auto device = GENERATE(from_range(test_devices()));
  CHECK(same(sm::full<sm::Float16>({2}, 0.1F, {device}) == 0.1, {{2}, {1, 1}}));
  CHECK(same(sm::full<sm::BFloat16>({2}, 0.1F, {device}) > 0.1, {{2}, {0, 0}}));
}

TEST_CASE("an index or extent that overflows is an error") {
  const auto v = sm::ones<float>({5});
  CHECK(refused(sm::compute({5}, [=](sm::Index i) { return v(i * (1LL << 62)); }), "overflows 64 bits"));
  CHECK(refused(sm::pad(v, {INT64_MAX, INT64_MAX}), "overflows 64 bits"));
}

TEST_CASE("an expression describes itself and prints, as a tensor does") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::arange<float>(3, {device});
  CHECK((x * 2).rank() == 1);
  CHECK((x * 2).numel() == 3);
  CHECK(fmt::format("{:.1f}", x * 2) == fmt::format("[0.0, 2.0, 4.0] (f32 [3] on {})", device));
  CHECK(fmt::format("{}", sm::Lazy<float>()) == "undefined");
  std::ostringstream stream;
  stream << x.shape() << ' ' << x * 2;
  CHECK(stream.str() == fmt::format("[3] [0, 2, 4] (f32 [3] on {})", device));
}

namespace {

template <class T>
std::ostream& operator<<(std::ostream& stream, const sm::Constant<T>&) {
  return stream << "mine";
}

namespace own {

template <class Stream>
Stream& operator<<(Stream& stream, sm::DType) {
  stream << "for any stream";
  return stream;
}

std::ostream& operator<<(std::ostream& stream, const sm::Lazy<double>&) { return stream << "by conversion"; }

}  // namespace own
}  // namespace

TEST_CASE("a user's own operator for streams is still the one that is called") {
  std::ostringstream stream;
  stream << sm::constant(sm::zeros<float>({1}));
  CHECK(stream.str() == "mine");

  using own::operator<<;
  stream << ", " << sm::DType::f32 << ", " << sm::zeros<double>({1}) + 1;
  CHECK(stream.str() == "mine, for any stream, by conversion");
}

TEST_CASE("a compound assignment rebinds a Lazy, and leaves its tensor alone") {
  const auto x = sm::arange<float>(3, {GENERATE(from_range(test_devices()))});
  sm::Lazy<float> h = x;
  h += h * x;
  h -= 1;
  h *= x;
  h /= 2;
  CHECK(same(h, {{3}, {0, 0.5, 5}}));
  CHECK(same(x, {{3}, {0, 1, 2}}));
}

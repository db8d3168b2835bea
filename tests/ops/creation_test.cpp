#include <map>
#include <smelt/core/philox.hpp>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/reference.hpp"
#include "support/statistics.hpp"

namespace sm = smelt;
using sm::BFloat16, sm::Float16;

namespace {

constexpr std::int64_t sample_size = 20000;

}  // namespace

TEMPLATE_TEST_CASE("new tensors have the shape, device and elements asked for", "", float, double, Float16, BFloat16,
                   std::int8_t, std::uint8_t, std::int32_t, std::int64_t) {
  using T = TestType;
  const auto device = GENERATE(from_range(test_devices()));
  const auto check = [&](const sm::Tensor<T>& made, const Values& expected) {
    CHECK(made.device() == device);
    CHECK(made.is_contiguous());
    CHECK(same(made, expected));
  };
  check(sm::tensor<T>({2, 2}, {4, 3, 2, 1}, {device}), {{2, 2}, {4, 3, 2, 1}});
  check(sm::zeros<T>({1, 3}, {device}), {{1, 3}, {0, 0, 0}});
  check(sm::ones<T>({}, {device}), {{}, {1}});
  check(sm::full<T>({2}, 7, {device}), {{2}, {7, 7}});
  check(sm::arange<T>(4, {device}), {{4}, {0, 1, 2, 3}});
  check(sm::arange<T>(0, {device}), {{0}, {}});
  check(sm::empty<T>({3, 0}, {device}), {{3, 0}, {}});
  check(sm::eye<T>(2, {device}), {{2, 2}, {1, 0, 0, 1}});
  const auto column = sm::arange<T>(4, {device}).view({2, 2}).select(1, 0);
  check(sm::zeros_like(column), {{2}, {0, 0}});
  check(sm::ones_like(column), {{2}, {1, 1}});
  check(sm::full_like(column, 7), {{2}, {7, 7}});
}

TEST_CASE("linspace has both ends exactly") {
  const auto device = GENERATE(from_range(test_devices()));
  CHECK(same(sm::linspace<float>(1, -1, 5, {device}), {{5}, {1, 0.5, 0, -0.5, -1}}));
  CHECK(same(sm::linspace<double>(0.1, 0.7, 8, {device}).slice(0, {.step = 7}), {{2}, {0.1, 0.7}}));
  CHECK(same(sm::linspace<float>(3, 4, 1, {device}), {{1}, {3}}));
}

TEST_CASE("linspace gives whole numbers for a whole step") {
  CHECK(sm::linspace<double>(0, 49, 50).to_vector() == sm::arange<double>(50).to_vector());
  CHECK(sm::linspace<double>(0.1, 0.1, 50).to_vector() == std::vector<double>(50, 0.1));
}

TEST_CASE("randint and randperm give each outcome equally often") {
  // Six outcomes in 6,000 draws: a count's standard deviation is 29.
  const auto check_even = [](const auto& counts) {
    CHECK(counts.size() == 6);
    for (const auto& [outcome, count] : counts) CHECK(std::abs(count - 1000) < 120);
  };
  std::map<std::int64_t, int> numbers;
  const auto device = GENERATE(from_range(test_devices()));
  for (const std::int64_t number : sm::randint(-2, 4, {6000}, {.seed = 1, .device = device}).to_vector())
    ++numbers[number];
  check_even(numbers);
  CHECK(numbers.begin()->first == -2);
  CHECK(numbers.rbegin()->first == 3);

  std::map<std::vector<std::int64_t>, int> orders;
  for (std::uint64_t seed = 0; seed < 6000; ++seed) ++orders[sm::randperm(3, {.seed = seed}).to_vector()];
  check_even(orders);
  CHECK(orders.begin()->first == std::vector<std::int64_t>{0, 1, 2});
  CHECK(sm::randperm(0, {.device = device}).device() == device);
  CHECK(refused([] { return sm::randint(2, 2, {1}); }, "randint: low=2 must be below high=2"));
}

TEST_CASE("new tensors hold booleans") {
  const auto device = GENERATE(from_range(test_devices()));
  CHECK(sm::tensor<bool>({3}, {true, false, true}, {device}).to_vector() == std::vector{true, false, true});
  CHECK(sm::ones<bool>({2}, {device}).to_vector() == std::vector{true, true});
}

TEST_CASE("wrap reads and writes the caller's memory, through any strides") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto memory = sm::arange<float>(6, {device});
  CHECK(same(sm::wrap(memory.data(), {2, 3}, {device}), {{2, 3}, {0, 1, 2, 3, 4, 5}}));
  const auto mirrored = sm::wrap(memory.data() + 2, {2, 2}, {.device = device, .strides = {-1, 3}});
  CHECK(same(mirrored, {{2, 2}, {2, 5, 1, 4}}));
  mirrored.assign(mirrored * 10);
  CHECK(same(memory, {{6}, {0, 10, 20, 3, 40, 50}}));
}

// The known answers of Random123, the library by Philox's authors.
TEST_CASE("Philox4x32-10 gives the published known answers") {
  using Words = std::array<std::uint32_t, 4>;
  CHECK(sm::core::philox(0, {0, 0, 0, 0}) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(sm::core::philox(UINT64_MAX, {~0U, ~0U, ~0U, ~0U}) == Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(sm::core::philox(0x299f31d0a4093822, {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("rand takes the leading bits of Philox, keyed by the seed") {
  const sm::RandomOptions options{.seed = 0, .device = GENERATE(from_range(test_devices()))};
  CHECK(sm::rand<float>({}, options).item() == 0x0.6627e8p0F);
  CHECK(sm::rand<double>({}, options).item() == 0x0.6627e8d5e169c0p0);
}

TEST_CASE("a random element depends on the seed and its position alone") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto drawn = sm::randn<float>({5, 7}, {.seed = 1, .device = device});
  CHECK(drawn.device() == device);
  CHECK(
      same(drawn.view({35}), sm::randn<float>({100}, {.seed = 1, .device = sm::Device::cpu()}).slice(0, {.stop = 35})));
  CHECK_FALSE(same(drawn, sm::randn<float>({5, 7}, {.seed = 2, .device = device})));
  CHECK_FALSE(same(sm::rand<float>({9}, {.device = device}), sm::rand<float>({9}, {.device = device})));
}

TEMPLATE_TEST_CASE("rand is uniform and never 1, and randn is normal", "", float, double, Float16, BFloat16) {
  const sm::RandomOptions options{.seed = 3, .device = GENERATE(from_range(test_devices()))};
  const Values uniform = sm::rand<TestType>({sample_size}, options);
  CHECK(smallest_of(uniform.elements) >= 0);
  CHECK(largest_of(uniform.elements) < 1);
  CHECK(follows(uniform, [](double x) { return x; }));
  CHECK(
      follows(sm::randn<TestType>({sample_size}, options), [](double x) { return std::erfc(-x / std::sqrt(2)) / 2; }));
}

TEST_CASE("creation refuses impossible shapes and pointers") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto memory = sm::empty<float>({6}, {device});
  CHECK(refused([&] { return sm::tensor<float>({2, 2}, {1, 2, 3}, {device}); },
                "tensor: the shape [2, 2] has 4 elements, but 3 were given"));
  CHECK(refused([&] { return sm::zeros<float>({2, -1}, {device}); }, "zeros: the shape [2, -1] has a negative extent"));
  CHECK(refused([&] { return sm::arange<float>(-3, {device}); }, "arange: the shape [-3] has a negative extent"));
  CHECK(refused([] { return sm::linspace<float>(0, 1, -3); }, "linspace: the shape [-3] has a negative extent"));
  CHECK(refused([] { return sm::eye<float>(INT64_MAX); }, "eye: the shape"));
  CHECK(refused([] { return sm::randint(0, 2, {-3}); }, "randint: the shape [-3] has a negative extent"));
  CHECK(refused([] { return sm::randperm(-3); }, "randperm: the shape [-3] has a negative extent"));
  CHECK(refused([&] { return sm::empty<float>({1L << 40, 1L << 40}, {device}); }, "has too many elements"));
  CHECK(refused([&] { return sm::wrap(memory.data(), {2, 3}, {.device = device, .strides = {1}}); },
                "wrap: the shape [2, 3] needs 2 strides, but got [1]"));
  CHECK(refused([&] { return sm::wrap<float>(nullptr, {2}, {device}); }, "wrap: the pointer is null"));
}

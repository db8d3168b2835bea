#include <cmath>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace sm = smelt;

TEST_CASE("a tensor's views share its memory") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::arange<float>(12, {device}).view({3, -1});
  CHECK(x.strides() == sm::Strides{4, 1});
  CHECK(same(x.transpose(0, 1).select(0, -1), {{3}, {3, 7, 11}}));
  CHECK(same(x.slice(1, {.start = -1, .stop = 0, .step = -2}), {{3, 2}, {3, 1, 7, 5, 11, 9}}));
  CHECK(x.slice(0, {.start = 7}).to_vector().empty());
  CHECK(x.select(1, 2).unsqueeze(1).expand({-1, 2}).to_vector() == std::vector<float>{2, 2, 6, 6, 10, 10});
  CHECK(x.permute({1, 0}).unsqueeze(0).squeeze(0).to_vector()[1] == 4);

  const auto copy = x.clone();
  x.select(0, 1).slice(0, {.step = 2}).assign(-1);
  CHECK(x.to_vector() == std::vector<float>{0, 1, 2, 3, -1, 5, -1, 7, 8, 9, 10, 11});
  CHECK(copy.select(0, 1).select(0, 0).item() == 4);
}

TEST_CASE("a tensor moves between devices with its elements in order") {
  const auto x = sm::arange<std::int32_t>(6, {sm::Device::cpu()}).view({2, 3}).transpose(0, 1);
  const auto there = x.to(sm::Device::cuda());
  CHECK(there.device() == sm::Device::cuda());
  CHECK(there.is_contiguous());
  CHECK(there.slice(0, {.step = -1}).to(sm::Device::cpu()).to_vector() == std::vector<std::int32_t>{2, 5, 1, 4, 0, 3});
}

TEST_CASE("wrap uses the caller's memory and strides") {
  std::vector<double> memory{1, 2, 9, 3, 4, 9};
  const auto x = sm::wrap(memory.data(), {2, 2}, {.strides = {3, 1}});
  x.assign(x * 2);
  CHECK(memory == std::vector<double>{2, 4, 9, 6, 8, 9});
  CHECK(refused([] { return sm::wrap<float>(nullptr, {2}); }, "wrap: the pointer is null"));
  CHECK(refused([&] { return sm::wrap(memory.data(), {2, 2}, {.strides = {1}}); }, "needs 2 strides"));
}

TEST_CASE("misuse of a tensor is an error that names the cause") {
  const auto x = sm::zeros<float>({2, 3});
  CHECK(refused([&] { return x.item(); }, "has 6 elements"));
  CHECK(refused([&] { return x.shape()[2]; }, "[2, 3] has no axis 2"));
  CHECK(refused([&] { return x.transpose(0, 1).view({6}); }, "not contiguous"));
  CHECK(refused([] { return sm::Tensor<float>().shape(); }, "undefined"));
  CHECK(refused([] { return sm::empty<float>({2, -1}); }, "negative extent"));
  CHECK(refused([] { return sm::empty<float>({1LL << 40, 1LL << 40}); }, "too many elements"));
  CHECK(refused([] { return sm::empty<float>({1LL << 55}); }, "out of memory on cpu"));
  CHECK(refused([] { return sm::Device::parse("cuda:x"); }, "'cuda:x' is not a device"));
  CHECK(refused([] { return sm::zeros<float>({1}, {sm::Device::cuda(64)}); }, "there is no cuda:64"));
}

TEST_CASE("tensors and their parts print through fmt") {
  CHECK(fmt::format("{}", sm::tensor<float>({2, 2}, {1, -2.5F, 30, 4})) ==
        "[[   1, -2.5],\n [  30,    4]] (f32 [2, 2] on cpu)");
  CHECK(fmt::format("{}", sm::arange<std::int64_t>(2000)) ==
        "[   0,    1,    2, ..., 1997, 1998, 1999] (i64 [2000] on cpu)");
  CHECK(fmt::format("{}", sm::full<bool>({}, true, {sm::Device::cuda()})) == "true (bool [] on cuda:0)");
  CHECK(fmt::format("{}", sm::zeros<std::uint8_t>({0, 2})) == "[] (u8 [0, 2] on cpu)");
  CHECK(fmt::format("{:>6}|{:.2f}", sm::DType::bf16, sm::Float16(0.5F)) == "  bf16|0.50");
}

TEST_CASE("a format for numbers applies to each element, and another to the whole tensor") {
  CHECK(fmt::format("{:.2f}", sm::tensor<float>({2}, {1, -2.5F})) == "[ 1.00, -2.50] (f32 [2] on cpu)");
  CHECK(fmt::format("{:.1e}", sm::full<std::int32_t>({}, 1200)) == "1.2e+03 (i32 [] on cpu)");
  CHECK(fmt::format("{:.2f}|{:>10}", sm::Tensor<float>(), sm::Tensor<float>()) == "undefined| undefined");
}

TEST_CASE("every finite half has the value that IEEE 754 gives it, and midpoints round to even") {
  const auto value_of = [](unsigned bits) {
    const int exponent = static_cast<int>(bits >> 10);
    return std::ldexp(static_cast<float>((bits & 0x3FFU) + (exponent > 0 ? 0x400 : 0)), std::max(exponent, 1) - 25);
  };
  int wrong = 0;
  for (unsigned bits = 0; bits < 0x7C00; ++bits) {
    const float midpoint = (value_of(bits) + value_of(bits + 1)) / 2;
    wrong += static_cast<float>(std::bit_cast<sm::Float16>(static_cast<std::uint16_t>(bits))) != value_of(bits);
    wrong += sm::Float16(-value_of(bits)).bits != (bits | 0x8000U);
    wrong += sm::Float16(midpoint).bits != bits + bits % 2;
    wrong += sm::Float16(std::nextafter(midpoint, 0.0F)).bits != bits;
    wrong += sm::Float16(std::nextafter(midpoint, INFINITY)).bits != bits + 1;
  }
  CHECK(wrong == 0);
  CHECK(std::isnan(static_cast<float>(sm::Float16(NAN))));
  CHECK(static_cast<float>(sm::Float16(1e9F)) == INFINITY);
  CHECK(sm::BFloat16(1.00390625F).bits == 0x3F80);
  CHECK(sm::BFloat16(1.01171875F).bits == 0x3F82);
}

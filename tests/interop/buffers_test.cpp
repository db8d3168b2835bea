// Const and owned memory, spans and pitched images.
#include <sys/mman.h>

#include <numeric>
#include <smelt/interop/image.hpp>
#include <smelt/interop/span.hpp>
#include <smelt/nn.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace sm = smelt;

namespace {

template <class X>
concept GivesSpan = requires { sm::as_span(std::declval<X>()); };
static_assert(GivesSpan<sm::Tensor<float>&> && !GivesSpan<sm::Tensor<float>>);

}  // namespace

TEST_CASE("nothing writes to const memory, or to a view of it") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto memory = sm::arange<float>(4, {device});
  const sm::Tensor<float> x = sm::wrap<const float>(memory.data(), {2, 2}, {device});
  const sm::Tensor<float> writable = x.clone();
  CHECK((x.is_read_only() && !writable.is_read_only()));

  // The same work on a writable tensor comes first, so that a plan for it is at hand.
  const auto plan = sm::compile([](const sm::Lazy<float>& value) { return value + 1; }, x);
  plan.run(x, writable);
  writable.assign(7);
  CHECK(refused([&] { plan.run(writable, x); }, "the tensor [2, 2] is read-only"));
  CHECK(refused([&] { x.assign(7); }, "read-only"));
  CHECK(refused([&] { x.view({4}).slice(0, {.start = 1}).assign(7); }, "the tensor [3] is read-only"));
  CHECK(refused(sm::with_update(writable, sm::assign(x, writable)), "read-only"));
  CHECK(refused([&] { sm::nn::init::ones(x); }, "read-only"));
  CHECK(same(plan(x), {{2, 2}, {1, 2, 3, 4}}));
  CHECK(same(memory, {{4}, {0, 1, 2, 3}}));
}

TEST_CASE("an owner lives as long as the tensor, its views and expressions of them") {
  const auto device = GENERATE(from_range(test_devices()));
  auto memory = std::make_shared<sm::Tensor<float>>(sm::arange<float>(4, {device}));
  const std::weak_ptr<void> watched = memory;
  sm::Lazy<float> doubled = sm::wrap(memory->data(), {2, 2}, {.device = device, .owner = memory}).select(0, 1) * 2;
  memory = nullptr;
  CHECK(same(doubled, {{2}, {4, 6}}));
  CHECK(!watched.expired());
  doubled = {};
  CHECK(watched.expired());
}

TEST_CASE("a span and a tensor share their elements") {
  std::vector<float> memory{1, 2, 3, 4, 5, 6};
  const auto all = sm::wrap(std::span(memory), {2, 3});
  all.assign(all * 10);
  CHECK(memory == std::vector<float>{10, 20, 30, 40, 50, 60});
  CHECK(same(sm::wrap(std::span(memory), {2, 2}, {.strides = {1, 4}}), {{2, 2}, {10, 50, 20, 60}}));

  const auto last_row = all.select(0, 1);
  sm::as_span(last_row).back() = -1;
  const auto flat = sm::wrap(std::span(std::as_const(memory)));
  CHECK(same(flat, {{6}, {10, 20, 30, 40, 50, -1}}));
  CHECK(sm::as_span<const float>(flat).data() == memory.data());
  CHECK(sm::wrap(std::span<float>()).shape() == sm::Shape{0});

  const auto columns = all.transpose(0, 1);
  const auto on_gpu = all.to(sm::Device::cuda());
  CHECK(refused([&] { return sm::as_span(flat); }, "read-only; ask for a const type"));
  CHECK(refused([&] { return sm::as_span(columns); }, "is not contiguous"));
  CHECK(refused([&] { return sm::as_span(on_gpu); }, "is on cuda:0"));
  CHECK(refused([&] { return sm::wrap(std::span(memory), {2, 2}); }, "has 4 elements, but the span has 6"));
  const auto strided = [&](std::int64_t stride) { return sm::wrap(std::span(memory), {3}, {.strides = {stride}}); };
  CHECK(refused([&] { return strided(3); }, "reaches the elements 0 to 6, but the span has 6"));
  CHECK(refused([&] { return strided(-1); }, "reaches the elements -2 to 0"));
  CHECK(refused([&] { return strided(INT64_MIN); }, "reach past any memory"));
}

TEST_CASE("a pitched image is read and written in place, and its gaps are left alone") {
  const auto device = GENERATE(from_range(test_devices()));
  const bool planar = GENERATE(false, true);
  const bool bottom_up = GENERATE(false, true);
  constexpr std::int64_t height = 3, width = 19, channels = 3, row = 61, plane = height * row + 5;
  const auto place = [&](std::int64_t channel, std::int64_t y, std::int64_t x) {
    return (bottom_up ? height - 1 - y : y) * row + (planar ? channel * plane + x : x * channels + channel);
  };
  std::vector<double> seen;
  std::vector<double> after(channels * plane);
  std::iota(after.begin(), after.end(), 0);
  for (std::int64_t i = 0; i < channels * height * width; ++i) {
    const std::int64_t at = place(i / width / height, i / width % height, i % width);
    seen.push_back(at);
    after[at] = -2 * at;
  }

  const auto memory = sm::arange<float>(channels * plane, {device});
  const auto image =
      sm::wrap_image(memory.data() + place(0, 0, 0),
                     {height, width, channels, (bottom_up ? -4 : 4) * row, planar, planar ? 4 * plane : 0, device});
  CHECK(same(image, {{channels, height, width}, seen}));
  image.assign(image * -2);
  CHECK(same(memory, {memory.shape(), after}));
}

TEST_CASE("a frame in pages that cannot be written is read up to its last byte and no further") {
  constexpr std::int64_t page = 4096, height = 5, width = 7, pitch = 23, bytes = (height - 1) * pitch + 3 * width;
  auto* const pages =
      static_cast<std::uint8_t*>(mmap(nullptr, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(mprotect(pages, page, PROT_READ | PROT_WRITE) == 0);
  std::uint8_t* const first = pages + page - bytes;
  for (int i = 0; i < bytes; ++i) first[i] = i % pitch < 3 * width ? 10 * (i % pitch % 3 + 1) : 255;
  REQUIRE(mprotect(pages, page, PROT_READ) == 0);

  const auto frame = sm::wrap_image<const std::uint8_t>(first, {height, width, 3, pitch}).unsqueeze(0);
  const auto resized =
      sm::interpolate(sm::cast<float>(frame), {.size = {9, 20}, .mode = sm::InterpolateMode::bilinear});
  CHECK(near(sm::max(resized, {0, 2, 3}), {{3}, {10, 20, 30}}, {.relative = 1e-6}));
  munmap(pages, 2 * page);
}

TEST_CASE("an image's pitches default to no gaps, and must make sense") {
  float pixels[64] = {};
  const auto strides = [&](const sm::ImageOptions& image) { return sm::wrap_image(pixels, image).strides(); };
  CHECK(strides({2, 4, 3}) == sm::Strides{1, 12, 3});
  CHECK(strides({2, 4, 3, 0, true}) == sm::Strides{8, 4, 1});
  CHECK(strides({2, 4, 3, 20, true}) == sm::Strides{10, 5, 1});
  CHECK(refused([&] { return strides({2, 4, 3, 50}); }, "pitch of 50 bytes is not a multiple of the 4"));
  CHECK(refused([&] { return strides({2, 4, 3, 12}); }, "pitch is 12 bytes, but must pass over 12 elements of 4"));
  CHECK(refused([&] { return strides({2, 4, 3, 20, true, 32}); }, "plane_pitch is 32 bytes, but must pass over 9"));
  CHECK(refused([&] { return strides({2, 4, 3, 0, false, 64}); }, "only a planar image"));
  CHECK(refused([&] { return strides({.width = 4}); }, "must be positive"));
}

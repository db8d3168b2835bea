// Fusions that are priced against storing.
#include <smelt/ir/cycles.hpp>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;

namespace {

sm::Lazy<float> fixed(const sm::Shape& shape) { return sm::constant(sm::ones<float>(shape)); }

int count_cuts(const sm::Lazy<float>& root) {
  return static_cast<int>(std::ranges::count_if(sm::explain(root).kernels, [](const sm::KernelInfo& kernel) {
    return kernel.fusion_barrier.find("more than storing it") != std::string::npos;
  }));
}

/// Of a function whose tasks each run `body` for 64 vectors of an array.
double cycles_of(std::int64_t tasks, sm::core::FunctionRef<void(sm::ir::Builder&, int, const sm::ir::Index&)> body) {
  const sm::target::Target target = sm::target::named_target("x86-64-v4");
  sm::ir::Builder builder(target, "counted");
  const int memory = builder.argument(sm::DType::f32, 64, true);
  builder.task(tasks);
  builder.loop(64, [&](const sm::ir::Index& vector) { body(builder, memory, vector); });
  return sm::ir::estimate_cycles(builder.finish(), target);
}

}  // namespace

TEST_CASE("a convolution keeps its wide tiles before a pixel shuffle") {
  const auto shuffled =
      sm::pixel_shuffle(sm::conv2d(unset({1, 64, 128, 128}), fixed({48, 64, 3, 3}), {.padding = 1}), 4);
  CHECK(families(shuffled) == Families{"contraction", "pointwise"});
  CHECK(count_cuts(shuffled) == 1);
}

TEST_CASE("a product of two rotary embeddings is a contraction") {
  const auto rotated = [](const sm::Lazy<float>& x) {
    const std::vector<sm::Lazy<float>> halves = sm::chunk(x, 2, -1);
    const auto cosine = unset({512, 32});
    const auto sine = unset({512, 32});
    return sm::concat<float>({halves[0] * cosine - halves[1] * sine, halves[1] * cosine + halves[0] * sine}, -1);
  };
  const auto scores = sm::matmul(rotated(unset({9, 512, 64})), sm::transpose(rotated(unset({9, 512, 64})), 1, 2));
  CHECK(families(scores).back() == "contraction");
}

TEST_CASE("what each tap or stage would gather or draw again is stored") {
  const auto phases = sm::conv_transpose2d(unset({1, 32, 64, 64}), fixed({32, 32, 3, 3}),
                                           {.stride = 2, .padding = 1, .output_padding = 1});
  CHECK(count_cuts(sm::conv2d(phases, fixed({32, 1, 3, 3}), {.padding = 1, .groups = 32})) > 0);
  CHECK(families(sm::tile(sm::dropout(unset({16, 224, 224}), 0.1), {3, 1})) == Families(2, "pointwise"));
}

TEST_CASE("a fusion that costs nothing stays") {
  const auto x = unset({4, 64, 56, 56});
  CHECK(families(sm::relu(sm::conv2d(x, fixed({64, 64, 3, 3}), {.padding = 1}) + x)).size() == 1);
  CHECK(families(sm::conv2d(x, fixed({64, 64, 3, 3}), {.padding = 1, .padding_mode = sm::PadMode::reflect})).size() ==
        1);
  CHECK(families(sm::transpose(sm::relu(x), 1, 2) * 2).size() == 1);
  CHECK(families(sm::softmax(sm::flip(unset({512, 1024}), 0) * 2, 1)).size() == 1);
}

TEST_CASE("a cut changes no result") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto whole = [&](const sm::Shape& shape) {
    return sm::eval(sm::round(sm::randn<float>(shape, {.seed = 1, .device = device})));
  };
  const sm::Lazy<float> y = sm::conv2d(whole({1, 16, 24, 24}), whole({48, 16, 3, 3}), {.padding = 1});
  if (device.is_cpu()) CHECK(count_cuts(sm::pixel_shuffle(y, 4)) == 1);
  CHECK(same(sm::pixel_shuffle(y, 4), sm::pixel_shuffle(sm::eval(y), 4)));
}

TEST_CASE("a function's cycles follow its tasks, its branches and its strides") {
  using sm::ir::Builder;
  using sm::ir::Index;
  const auto copy_by = [](std::int64_t stride) {
    return [=](Builder& builder, int memory, const Index& vector) {
      const Index position = vector * 16 + sm::ir::lane(16);
      builder.store(memory, position, builder.load(memory, position * stride));
    };
  };
  const double contiguous = cycles_of(1, copy_by(1));
  const double gathered = cycles_of(1, copy_by(100));
  CHECK(cycles_of(10, copy_by(1)) == Approx(10 * contiguous));
  CHECK(gathered > 4 * contiguous);
  CHECK(cycles_of(1, copy_by(1024)) > 2 * gathered);
  const double in_a_quarter = cycles_of(1, [&](Builder& builder, int memory, const Index& vector) {
    builder.when(sm::ir::Mask().require_nonnegative(15 - vector), [&] { copy_by(100)(builder, memory, vector); });
  });
  CHECK(in_a_quarter == Approx(gathered / 4).epsilon(0.3));
}

// What the tests of operators do not reach: the tilings that only the tuner picks, and the form of the code.
#include <smelt/expr/lowering.hpp>
#include <smelt/fuse/program.hpp>
#include <smelt/runtime/executable.hpp>
#include <smelt/runtime/kernel_cache.hpp>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"

namespace sm = smelt;

namespace {

/// Checks an expression of one kernel and no scalars under each of its candidate tilings.
void check_every_tiling(const sm::Lazy<float>& expression, sm::Device device) {
  sm::expr::Recording recording;
  sm::expr::record(recording, expression);
  recording.finish();
  sm::graph::Graph graph;
  const auto result = sm::empty<float>(expression.shape(), {device});
  sm::fuse::Request request{graph, {}, {{recording.lower(graph)[0].id(), {result.strides(), 16}}}};
  std::vector<std::byte*> buffers;
  for (const sm::core::Array* input : recording.tensors) {
    request.inputs.push_back({{input->strides, 16}, input->constant_id != 0});
    buffers.push_back(input->data);
  }
  buffers.push_back(reinterpret_cast<std::byte*>(result.data()));

  const sm::fuse::Program program = make_program(request);
  REQUIRE(program.kernels.size() == 1);
  const sm::schedule::Target target = sm::runtime::target_of(device);
  const Values expected = interpreted(expression);
  const auto tilings = candidates(program.kernels[0], target);
  REQUIRE(tilings.size() > 1);
  for (const sm::schedule::Tiling& tiling : tilings) {
    INFO(to_string(tiling));
    result.assign(NAN);
    sm::runtime::Executable(device, {lower(program.kernels[0], target, tiling)}, buffers).run(buffers, {});
    CHECK(near(result, expected, {.absolute = 1e-4, .relative = 1e-5}));
  }
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace

TEST_CASE("every tiling of a contraction gives the same result") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto random = [&](const sm::Shape& shape) { return sm::randn<float>(shape, {.device = device}); };
  check_every_tiling(sm::relu(sm::conv2d(random({1, 17, 9, 19}), sm::constant(random({70, 17, 3, 3})), {.padding = 1})),
                     device);
  check_every_tiling(sm::matmul(sm::sigmoid(random({133, 131})), random({131, 52})), device);
}

TEST_CASE("a contraction too deep for one tile is split") {
  const auto device = GENERATE(from_range(test_devices()));
  constexpr std::int64_t depth = 40001;
  const auto product = sm::matmul(sm::ones<float>({3, depth}, {device}) + 1, sm::ones<float>({depth, 5}, {device}));
  CHECK(sm::explain(product).kernels.at(0).launches > 1);
  CHECK(same(product, {{3, 5}, std::vector<double>(15, 2 * depth)}));
}

TEST_CASE("GPU kernels use 16-byte accesses where alignment allows") {
  const auto x = sm::empty<float>({2, 4, 63, 63});
  const auto channels = sm::empty<float>({4});
  const std::string aligned = sm::emit_ptx(sm::batch_norm(x, channels, channels), "sm_80").at(0);
  CHECK(occurrences(aligned, "ld.global.nc.v4") == 1);
  CHECK(occurrences(aligned, "st.global.v4") == 1);
  const std::string shifted = sm::emit_ptx(-x.view({-1}).slice(0, {.start = 1}), "sm_80").at(0);
  CHECK(occurrences(shifted, "ld.global.nc.v4") == 0);
}

TEST_CASE("a GPU's softmax reads a short row once, and folds it by shuffles") {
  const std::string ptx = sm::emit_ptx(sm::softmax(sm::empty<float>({64, 256}), -1), "sm_80").at(0);
  CHECK(occurrences(ptx, "ld.global") == 2);
  CHECK(occurrences(ptx, "shfl.sync.bfly") == 10);
}

TEST_CASE("a GPU's contraction goes through shared memory, in the oldest PTX that its architecture allows") {
  const auto a = sm::empty<float>({256, 256});
  const std::string ptx = sm::emit_ptx(sm::matmul(a, a), "sm_75").at(0);
  CHECK_THAT(
      ptx, mentions("ld.shared.v4") && mentions("ld.global.nc.v4") && mentions("bar.sync") && mentions(".version 6.3"));
  CHECK(refused([&] { return sm::emit_ptx(-a, "sm_1"); }, "'sm_1' is not a GPU architecture"));
}

TEST_CASE("offsets past 2^31 are computed in 64 bits") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto wide = sm::arange<float>(7, {device}).unsqueeze(0).expand({1LL << 31, 7});
  CHECK(same(sm::slice(sm::flatten(wide), 0, {.start = -10, .step = 3}), {{4}, {4, 0, 3, 6}}));
  const auto positions = sm::compute({5}, [](sm::Index i) { return i * 3'000'000'000LL / 7; });
  CHECK(same(positions, {{5}, {0, 428571428, 857142857, 1285714285, 1714285714}}));
}

TEST_CASE("long sums keep their precision beside other stages") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::full<float>({1, 16}, 0.1F, {device}).expand({1 << 19, 16});
  const Values tenths{{16}, std::vector<double>(16, 0.1)};
  const auto [mean, largest] = sm::eval(sm::mean(x, 0), sm::max(x, 0));
  CHECK(near(mean, tenths, {.relative = 1e-4}));
  CHECK(near(sm::stddev(x, 0) + largest, tenths, {.relative = 1e-4}));
  CHECK(sm::explain(sm::sum(x) / sm::sum(largest)).kernels.size() == 2);
}

TEST_CASE("a widely dilated window is staged tap by tap") {
  const auto x = sm::randn<float>({1, 4, 3000});
  const auto conv = sm::conv1d(x, sm::randn<float>({8, 4, 3}), {.padding = 700, .dilation = 700});
  CHECK(near(conv, interpreted(conv), {.absolute = 1e-5}));
}

TEST_CASE("a product cancels against itself, however the difference is written") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto product = sm::full<float>({3}, 1.2345678e10F, {device}) * 3.3F;
  CHECK(same(sm::abs(product - product) + sm::abs(product + -product) + sm::abs(-product + product),
             sm::zeros<float>({3})));
}

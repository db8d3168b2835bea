// Reduction groups that span the blocks of a cluster, and the loop IR beneath them.
#include <smelt/ir/builder.hpp>

#include "support/catch.hpp"
#include "support/counts.hpp"
#include "support/long_rows.hpp"

namespace sm = smelt;
using sm::Float16;

namespace {

const sm::Device gpu = sm::Device::cuda();

bool has_clusters() {
  const bool has = sm::runtime::target_of(gpu).has(sm::target::Feature::clusters);
  if (!has) skip("the GPU has no clusters");
  return has;
}

template <class T>
void check_clusters(const sm::Lazy<T>& expression, int blocks, const std::string& words = "") {
  CHECK_THAT(check_config(expression, sm::schedule::gpu::ReduceConfig{.blocks = blocks}),
             mentions(words + ", in clusters of " + std::to_string(blocks)));
}

}  // namespace

TEMPLATE_TEST_CASE("a cluster shares a norm's rows and columns", "", float, Float16) {
  if (!has_clusters()) return;
  const int blocks = GENERATE(2, 4, 8);
  Inputs make(gpu);
  check_clusters(group_norm_silu<TestType>(make, {1, 10, 32, 40}, 2, false), blocks);
  check_clusters(group_norm_silu<TestType>(make, {1, 20, 21, 23}, 2, true), blocks);
  check_clusters(batch_norm_backward<TestType>(make, {3, 24, 14, 15}, true), blocks);
  check_clusters(batch_norm_backward<TestType>(make, {3, 2, 31, 31}, false), blocks);
}

TEST_CASE("a cluster folds every type, and one of its blocks stores the result") {
  if (!has_clusters()) return;
  Inputs make(gpu);
  const int axis = GENERATE(0, 1);
  const sm::Shape shape = axis == 0 ? sm::Shape{2100, 16} : sm::Shape{3, 5001};
  const auto x = make.reals(shape);
  check_clusters<float>(sm::cast<float>(sm::argmax(x, axis)), 4);
  check_clusters<float>(sm::cast<float>(sm::any(x > 0.9995F, axis)), 4);
  check_clusters<float>(sm::cast<float>(sm::min(make.integers<std::int8_t>(shape, -100, 100), axis)), 4);
  check_clusters<double>(sm::stddev(make.reals<double>(shape), axis), 4);
}

TEST_CASE("a cluster that was tuned for long rows is right for short ones") {
  if (!has_clusters()) return;
  check_clusters<float>(sm::softmax(Inputs(gpu).reals({3, 70}), 1) * 70, 8);
  check_clusters<float>(sm::softmax(Inputs(gpu).reals({70, 12}), 0) * 70, 8);
}

TEST_CASE("a cluster reads a row once, into registers or shared memory") {
  if (!has_clusters()) return;
  const std::int64_t length = GENERATE(24000, 36001);
  const auto x = Inputs(gpu).reals({16, length});
  Scheduled<float> scheduled(sm::softmax(x, 1), gpu);
  const Values expected = sm::softmax(x.to(sm::Device::cpu()), 1);
  const auto counts = count([&] {
    const Values result =
        scheduled.run_with([](const sm::fuse::Kernel&) { return sm::schedule::gpu::ReduceConfig{.blocks = 2}; });
    CHECK(near(result, expected, {.relative = 2e-5}));
  });
  CHECK_THAT(scheduled.summary, mentions(length > 2 * 16384 ? "shared memory, in clusters" : "stages, in clusters"));
  if (counts) CHECK(counts->requested <= 1.2 * sizeof(float) * 16 * static_cast<double>(length));
}

TEMPLATE_TEST_CASE("a cluster takes interleaved rows together, so that they share their sectors", "", float, Float16) {
  if (!has_clusters()) return;
  const std::int64_t groups = GENERATE(6, 8);
  Inputs make(gpu);
  const auto norm = group_norm_silu<TestType>(make, {2, groups * 6, 17, 19}, groups, true);
  const Values expected = interpreted(norm);
  Scheduled<TestType> scheduled(norm, gpu);
  const auto traffic_on = [&](int processors) {
    scheduled.target.processors = processors;
    return count([&] {
      const Values result = scheduled.run_with(
          [](const sm::fuse::Kernel&) { return sm::schedule::gpu::ReduceConfig{.width = -2, .blocks = 4}; });
      CHECK(near(result, expected,
                 {.absolute = 2e-5 + 2 * roundoff<TestType>, .relative = 2e-5 + 4 * roundoff<TestType>}));
    });
  };
  // With multiprocessors to spare, each row keeps a cluster of its own.
  const auto apart = traffic_on(128);
  const auto together = traffic_on(1);
  if (apart && together) CHECK(together->distinct < 0.85 * apart->distinct);
}

TEST_CASE("few long rows get clusters untuned, and may be written in place") {
  if (!has_clusters()) return;
  const auto x = Inputs(gpu).reals({16, 36001});
  const Values expected = sm::softmax(x.to(sm::Device::cpu()), 1);
  CHECK(Scheduled<float>(sm::softmax(x, 1), gpu).lowered()[0].launches[0].function.cluster_size > 1);
  x.assign(sm::softmax(x, 1));
  CHECK(near(x, expected, {.relative = 2e-5}));
}

TEST_CASE("the candidates have one block, clusters and passes, and all agree") {
  if (!has_clusters()) return;
  Inputs make(gpu);
  const auto norm = group_norm_silu<float>(make, {1, 8, 40, 40}, 2, false);
  const Values expected = interpreted(norm);
  Scheduled<float> scheduled(norm, gpu);
  std::string summaries;
  for (std::size_t config = 0; config < scheduled.configs(); ++config) {
    CHECK(near(scheduled.run(config), expected, {.absolute = 2e-5}));
    summaries += scheduled.summary;
  }
  CHECK_THAT(summaries, mentions("3 stages; ") && mentions("clusters of 8") && mentions("2 stages; "));
}

TEST_CASE("a block loads a vector from the scratch of its peer") {
  if (!has_clusters()) return;
  using namespace sm::ir;
  const Target target = sm::runtime::target_of(gpu);
  Builder builder(target, "smelt_peers");
  const Index rank = builder.cluster(3);
  const Index task = builder.task(6);
  const Index mine = builder.thread(sm::target::warp_size) * 4 + lane(4);
  const int result = builder.argument(sm::DType::f32, 16, true);
  builder.scratch(sm::DType::f32, 32);
  const int tile = builder.scratch(sm::DType::f32, 128);
  builder.store(tile, mine, builder.value_of(task * 128 + mine));
  builder.cluster_arrive();
  builder.cluster_wait();
  builder.store(result, task * 128 + mine, builder.load_from_peer(tile, (rank + 1) % 3, mine));
  builder.cluster_arrive();
  builder.cluster_wait();

  sm::schedule::Lowered lowered{{{.buffer = 0, .offsets = {0, 6 * 128 - 1}, .alignment = 16}}};
  sm::schedule::Launch& launch = lowered.launches.emplace_back();
  launch.function = builder.finish();
  launch.parameters = {0};
  const auto y = sm::empty<float>({6, 128}, {gpu});
  const std::vector buffers{reinterpret_cast<std::byte*>(y.data())};
  sm::runtime::Executable(gpu, target, {lowered}, buffers).run(buffers, {});
  sm::synchronize(gpu);
  CHECK(same(y, tabulate({6, 128}, [](const ::Point& at) { return (at[0] / 3 * 3 + (at[0] + 1) % 3) * 128 + at[1]; })));
}

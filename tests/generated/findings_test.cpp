// Programs that the generator shrank, each for a kind of fault.
#include <unistd.h>

#include <smelt/backend/backend.hpp>
#include <smelt/codegen/emitter.hpp>
#include <smelt/codegen/llvm.hpp>

#include "generated/samples.hpp"
#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/scheduled.hpp"

using generated::Content;
using generated::sample;
namespace sm = smelt;

namespace {

/// New tensors touch a guard page at one end while it lives.
class Guarding {
 public:
  explicit Guarding(sm::backend::Guard side) { sm::backend::set_guard(side); }
  Guarding(const Guarding&) = delete;
  Guarding& operator=(const Guarding&) = delete;
  ~Guarding() { sm::backend::set_guard(usual_); }

 private:
  sm::backend::Guard usual_ = sm::backend::guard();
};

}  // namespace

TEST_CASE("a guard page stops a step past either end of a buffer") {
  const bool is_upper = GENERATE(false, true);
  const Guarding guarding(is_upper ? sm::backend::Guard::upper : sm::backend::Guard::lower);
  const auto x = sample<std::uint8_t>({77}, Content::quarters, 0);
  // A write to a pipe fails on an address at which a load would end the test.
  int ends[2] = {};
  REQUIRE(pipe(ends) == 0);
  CHECK(write(ends[1], x.data(), 77) == 77);
  CHECK(write(ends[1], is_upper ? x.data() + 77 : x.data() - 1, 1) == -1);
  for (const int end : ends) close(end);
}

TEST_CASE("a masked load of several AVX2 registers reads nothing that is masked") {
  if (sm::runtime::target_of(sm::Device::cpu()).vector_bytes < 32) return;
  const Guarding guarding(sm::backend::Guard::upper);
  const auto x = sample<float>({1, 1, 3, 33}, Content::quarters, 0);
  const sm::Lazy y = sm::max_pool2d(x, {.kernel = 2, .stride = 1, .padding = 1});
  Scheduled scheduled(y, sm::Device::cpu());
  scheduled.target = sm::target::named_target("x86-64-v3");
  scheduled.target.processors = 1;
  for (std::size_t config = 0; config < scheduled.configs(); ++config)
    CHECK(same(scheduled.run(config), interpreted(y)));
}

TEMPLATE_TEST_CASE("a masked store of one narrowed lane writes no more than that", "", sm::BFloat16, sm::Float16,
                   std::int8_t, std::int32_t, bool) {
  const auto x = sample<std::int64_t>({1, 1, 4, GENERATE(6, 10)}, Content::quarters, 0);
  const sm::Lazy y = sm::cast<TestType>(sm::max_pool2d(x, {.kernel = {2, 4}, .stride = 1, .padding = {0, 1}}));
  Scheduled scheduled(y, sm::Device::cpu());
  scheduled.target.processors = 1;
  for (std::size_t config = 0; config < scheduled.configs(); ++config)
    CHECK(same(scheduled.run(config), interpreted(y)));
}

TEST_CASE("what holds of an offset under one branch is not used under another") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  const auto on_device = [&](const sm::Shape& shape) { return sample<float>(shape, Content::quarters, 0).to(device); };
  // Two parts of an offset share no bit where one load is unmasked: 2 * row and column / 2, or 136 * row and 4 *
  // thread.
  const auto x = on_device({1, 5, 3, 3});
  const sm::Lazy pooled =
      sm::max_pool2d(sm::interpolate(x, {.size = {4, 5}}), {.kernel = 3, .stride = 2, .ceil_mode = true});
  const auto rows = on_device({9, 136});
  for (const sm::Lazy<float>& y : {sm::Lazy(std::get<0>(sm::vjp(pooled, on_device({1, 5, 2, 2}), x))),
                                   sm::Lazy(rows - sm::sum(rows, {1}, {.keepdim = true}))}) {
    Scheduled scheduled(y, device);
    scheduled.target.processors = 1;
    for (std::size_t config = 0; config < scheduled.configs(); ++config)
      CHECK(same(scheduled.run(config), interpreted(y)));
  }
}

TEST_CASE("what holds of a sum under one branch is not used for the distance between two addresses") {
  // In the first branch 2 * row and column share no bit, and the last store lies their sum after the first.
  const std::string module = R"(target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @stores(ptr addrspace(1) %out, i32 %row, i32 %column, i32 %count, i32 %base) {
  %first = getelementptr float, ptr addrspace(1) %out, i32 %base
  store float 1.0, ptr addrspace(1) %first
  %line = shl i32 %row, 1
  %is_low = icmp ult i32 %column, 2
  br i1 %is_low, label %low, label %next
low:
  %a0 = add i32 %line, %column
  %a1 = add i32 %a0, %count
  %second = getelementptr float, ptr addrspace(1) %out, i32 %a1
  store float 2.0, ptr addrspace(1) %second
  br label %next
next:
  %exists = icmp ult i32 %column, %count
  br i1 %exists, label %last, label %end
last:
  %b0 = add i32 %line, %base
  %b1 = add i32 %b0, %column
  %b2 = add i32 %b1, %count
  %third = getelementptr float, ptr addrspace(1) %out, i32 %b2
  store float 3.0, ptr addrspace(1) %third
  br label %end
end:
  ret void
})";
  const sm::Device device = test_devices().back();
  if (device == sm::Device::cpu()) return;
  sm::backend::Backend& gpu = sm::backend::backend_of(device);
  const auto code = gpu.load(sm::codegen::compile_module(module, sm::runtime::target_of(device)), "stores");
  const auto out = sm::zeros<float>({8}, {device});
  std::uint64_t arguments[] = {reinterpret_cast<std::uintptr_t>(out.data()), 1, 2, 3, 0};
  gpu.synchronize();
  gpu.launch(code.entry, {}, arguments, nullptr);
  gpu.synchronize();
  CHECK(out.to_vector() == std::vector<float>{1, 0, 0, 0, 0, 0, 0, 3});
}

TEST_CASE("loads that go a lane at a time are not unrolled into thousands of branches") {
  const auto bytes = sample<std::uint8_t>({15, 255, 4}, Content::quarters, 0);
  const auto halves = sample<sm::Float16>({96, 7168}, Content::quarters, 0);
  const auto most_lanes = [](const sm::Lazy<float>& y, const char* architecture) {
    Scheduled scheduled(y, sm::Device::cpu());
    scheduled.target = sm::target::named_target(architecture);
    scheduled.target.is_dynamic = true;
    int most = 0;
    for (std::size_t config = 0; config < scheduled.configs(); ++config) {
      for (const sm::schedule::Lowered& kernel : scheduled.lowered(config)) {
        int lanes = 0;
        for (const auto& instruction : kernel.launches.back().function.body)
          lanes += instruction.opcode == sm::ir::Opcode::load ? instruction.type.lanes : 0;
        most = std::max(most, lanes);
      }
    }
    return most;
  };
  const auto x = sm::zeros<sm::Float16>({7168, 2});
  const auto picks = sm::compute({7168, 96}, [=](sm::Index i, sm::Index j) { return x(i, (j * 3 + i / 3) % 2); });
  CHECK(most_lanes(sm::cast<float>(sm::cumsum(bytes.select(2, 1), 1)), "x86-64-v3") < 3000);
  CHECK(most_lanes(sm::cast<float>(std::get<0>(sm::vjp(picks, halves.permute({1, 0}), x))), "x86-64-v4") < 3000);
}

TEST_CASE("masked accesses that go a lane at a time share a function once they are many") {
  if (sm::runtime::target_of(sm::Device::cpu()).vector_bytes < 32) return;
  const auto x = sample<sm::Float16>({10, 300, 8}, Content::quarters, 0).select(2, 0);
  const sm::Lazy<sm::Float16> source = GENERATE(false, true) ? x : sm::eval(x + 1);
  const sm::Lazy y = source - sm::max(source, {0}, {.keepdim = true});
  Scheduled scheduled(y, sm::Device::cpu());
  scheduled.target = sm::target::named_target("x86-64-v3");
  scheduled.target.processors = 1;
  bool shares = false;
  for (std::size_t config = 0; config < scheduled.configs(); ++config) {
    const std::string module =
        sm::codegen::emit_module(scheduled.lowered(config).back().launches.back().function, scheduled.target);
    shares = shares || module.find("call void @masked.") != std::string::npos;
    CHECK(same(scheduled.run(config), interpreted(y)));
  }
  CHECK(shares);
}

TEMPLATE_TEST_CASE("a pair of floats is rounded before it is stored narrow", "", sm::Float16, sm::BFloat16) {
  const auto device = GENERATE(from_range(test_devices()));
  CHECK(same(sm::cast<TestType>(sm::tensor<float>({2}, {1.25F, -3}, {device})), {{2}, {1.25, -3}}));
}

TEST_CASE("a long f64 sum of equal terms stays accurate, in the interpreter too") {
  const auto device = GENERATE(from_range(test_devices()));
  // A power of two times the term is exact, and a plain loop misses it by over 400 units in the last place.
  const double exact = 4096 * 0.1;
  const sm::Lazy total = sm::sum(sm::full<double>({4096}, 0.1, {device}), {0});
  CHECK(same(interpreted(total), {{}, {exact}}));
  CHECK(std::abs(sm::eval(total).item() - exact) <= exact * 0x1p-50);
}

#include <atomic>
#include <smelt/backend/cpu/object_loader.hpp>
#include <smelt/backend/cpu/thread_pool.hpp>
#include <smelt/codegen/llvm.hpp>
#include <smelt/runtime/kernel_cache.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace sm = smelt;

namespace {

std::string object_of(const std::string& module) {
  return sm::codegen::compile_module("target triple = \"x86_64-unknown-linux-gnu\"\n" + module,
                                     {.architecture = "x86-64-v2"});
}

}  // namespace

TEST_CASE("the loader links constants and the calls that LLVM adds") {
  const std::string object = object_of(R"(
    define float @round_to_half(float %x) {
      %sum = fadd float %x, 1.0
      %narrow = fptrunc float %sum to half
      %wide = fpext half %narrow to float
      ret float %wide
    })");
  CHECK(reinterpret_cast<float (*)(float)>(sm::backend::cpu::load_object(object, "round_to_half").entry)(2050) == 2052);
  CHECK(refused([&] { return sm::backend::cpu::load_object(object, "other").entry; }, "it has no function other"));
  CHECK(refused([&] { return sm::backend::cpu::load_object(object.substr(0, 100), "round_to_half").entry; },
                "cut short"));
}

TEST_CASE("the loader refuses a call that it does not know") {
  const std::string object =
      object_of("declare void @stranger()\ndefine void @caller() {\ncall void @stranger()\nret void\n}");
  CHECK(refused([&] { return sm::backend::cpu::load_object(object, "caller").entry; }, "it calls stranger"));
}

TEST_CASE("a module that LLVM rejects is an exception") { CHECK_THROWS_AS(object_of("nonsense"), sm::InternalError); }

TEST_CASE("the thread pool runs each task once, with one thread for each participant") {
  constexpr int threads = 4;
  int wrong = 0;
  for (int tasks = 1; tasks < 300; ++tasks) {
    std::vector<std::atomic<int>> runs(tasks);
    std::array<std::atomic<int>, threads> inside{};
    std::atomic<int> clashes = 0;
    sm::backend::cpu::ThreadPool::instance(threads).run(tasks,
                                                        [&](std::int64_t first, std::int64_t end, int participant) {
                                                          clashes += inside.at(participant)++;
                                                          for (std::int64_t task = first; task < end; ++task) {
                                                            ++runs[task];
                                                          }
                                                          --inside[participant];
                                                        });
    wrong += clashes +
             static_cast<int>(std::count_if(runs.begin(), runs.end(), [](const auto& count) { return count != 1; }));
  }
  CHECK(wrong == 0);
}

TEST_CASE("freed memory is reused for a similar size") {
  const auto device = GENERATE(from_range(test_devices()));
  const void* const block = sm::empty<std::uint8_t>({100000}, {device}).data();
  CHECK(sm::empty<std::uint8_t>({200000}, {device}).data() != block);
  CHECK(sm::empty<std::uint8_t>({99999}, {device}).data() == block);
}

TEST_CASE("a launch gets dynamic shared memory beyond 48 KiB, up to what the device has") {
  sm::backend::Backend& backend = sm::backend::backend_of(sm::Device::cuda());
  const sm::backend::Entry entry = backend
                                       .load(R"(.version 6.3
    .target sm_75
    .address_size 64
    .extern .shared .align 4 .b8 tile[];
    .visible .entry far(.param .u64 out) {
      .reg .b32 %r; .reg .b64 %rd;
      st.shared.u32 [tile+60000], 7; ld.shared.u32 %r, [tile+60000];
      ld.param.u64 %rd, [out]; st.global.u32 [%rd], %r;
    })",
                                             "far")
                                       .entry;
  const auto out = sm::zeros<std::int32_t>({}, {sm::Device::cuda()});
  std::array<std::uint64_t, 1> arguments{reinterpret_cast<std::uintptr_t>(out.data())};
  backend.prepare(entry, {.shared_bytes = 60004});
  backend.prepare(entry, {.shared_bytes = 50000});
  backend.launch(entry, {.shared_bytes = 60004}, arguments, nullptr);
  CHECK(out.item() == 7);
  CHECK(refused([&] { backend.prepare(entry, {.shared_bytes = 1 << 20}); }, "needs 1048576 bytes of shared memory"));
  CHECK(refused([&] { backend.launch(entry, {.tasks = 1LL << 31}, {}, nullptr); }, "more than CUDA can launch"));
}

TEST_CASE("running out of memory throws, and the next evaluation works") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto one = sm::ones<float>({1}, {device});
  CHECK(refused(sm::expand(one, {1LL << 50}), fmt::format("out of memory on {}", device)));
  CHECK(same(one + 1, {{1}, {2}}));
}

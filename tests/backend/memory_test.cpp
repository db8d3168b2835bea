// Memory that runs out, and memory that must not grow.
#include <malloc.h>

#include <cerrno>
#include <map>
#include <smelt/backend/backend.hpp>
#include <smelt/backend/cuda/driver.hpp>
#include <smelt/backend/devices.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/own_cache.hpp"
#include "support/tune_mode_scope.hpp"

namespace sm = smelt;

namespace {

/// While it lives, a device grants so many blocks and then lacks room for one. The pool asks for that one twice.
class Shortage {
 public:
  Shortage(sm::Device device, int granted) : device_(device), granted_(granted) {
    REQUIRE(refused([&] { return sm::empty<bool>({1LL << 58}, {device}); }, "out of memory"));  // empties the pool
    if (device.is_cuda()) real_allocator = std::exchange(allocator(), allocate_on_gpu);
    present = this;
  }
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
  ~Shortage() {
    present = nullptr;
    if (device_.is_cuda()) allocator() = real_allocator;
  }

  bool has_struck() const { return refusals_ > 0; }

  static bool refuses(sm::Device device) {
    if (present == nullptr || present->device_ != device || present->granted_-- > 0) return false;
    return ++present->refusals_ <= 2;
  }

 private:
  using Driver = sm::backend::cuda::Driver;
  using Allocator = decltype(Driver::cuMemAlloc_v2);

  static Allocator& allocator() { return const_cast<Driver&>(sm::backend::cuda::driver()).cuMemAlloc_v2; }
  static int allocate_on_gpu(unsigned long long* data, std::size_t bytes) {
    return refuses(sm::Device::cuda()) ? Driver::error_out_of_memory : real_allocator(data, bytes);
  }

  static inline thread_local Shortage* present = nullptr;
  static inline Allocator real_allocator = nullptr;

  sm::Device device_;
  int granted_;
  int refusals_ = 0;
};

struct Memory : OwnCache {
  const TuneModeScope untuned{sm::TuneMode::off};
};

/// The simulator keeps its device's memory on the heap too.
std::int64_t heap_in_use() {
  const auto heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

/// The bytes that `step` leaves behind in so many calls, once `settling` calls have filled the caches.
template <class Step>
std::int64_t growth_over(int calls, int settling, const Step& step) {
  for (int call = 0; call < settling; ++call) step(call);
  const std::int64_t before = heap_in_use();
  for (int call = 0; call < calls; ++call) step(settling + call);
  return heap_in_use() - before;
}

}  // namespace

// The host's blocks come from here. So does aligned `new` in some builds of libstdc++, but with less alignment.
extern "C" int posix_memalign(void** data, std::size_t alignment, std::size_t bytes) noexcept {
  *data = alignment >= sm::core::buffer_alignment && Shortage::refuses(sm::Device::cpu()) ? nullptr
                                                                                          : memalign(alignment, bytes);
  return *data != nullptr ? 0 : ENOMEM;
}

TEST_CASE("a result or a workspace that no machine could hold throws, and the next evaluation works") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto one = sm::ones<float>({1}, {device});
  const std::string message = fmt::format("out of memory on {}", device);
  // It passes a CPU's address space, and a GPU's memory but not its grid.
  const std::int64_t count = std::int64_t{1} << (device.is_cpu() ? 56 : 38);
  CHECK(refused(sm::expand(one, {count}), message));
  const auto rows = sm::compute({count}, [=](sm::Index i) { return one(0) * sm::cast<float>(i); });
  const auto first = sm::zeros<std::int64_t>({1}, {device});
  CHECK(refused(sm::index_select(rows, 0, first), message));
  CHECK(same(one + 1, {{1}, {2}}));
}

TEST_CASE_METHOD(Memory, "whichever block of an evaluation is lacking, it throws, and the next one works") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::ones<float>({1, 8, 6, 6}, {device});
  const auto half = sm::constant(sm::full<float>({16, 8, 3, 3}, 0.5F, {device}));
  const auto picks = sm::tensor<std::int64_t>({2}, {15, 0}, {device});
  const auto y = sm::index_select(sm::sum(sm::conv2d(x, half + half), {0, 2, 3}), 0, picks);
  const Values expected{{2}, {72 * 16, 72 * 16}};

  int granted = 0;
  for (;; ++granted) {
    const Shortage shortage(device, granted);
    const Verdict threw = refused(y, fmt::format("out of memory on {}", device));
    if (!shortage.has_struck()) break;
    CHECK(threw);
    CHECK(same(y, expected));
  }
  // At least the folded weight, the result and the workspace; and on a CPU, the packed weight and the scratch memory.
  CHECK(granted >= (device.is_cpu() ? 5 : 3));
}

TEST_CASE_METHOD(Memory, "a kernel that there is no memory to tune runs untuned") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto product = sm::matmul(sm::ones<float>({64, 64}, {device}), sm::ones<float>({64, 16}, {device}));
  sm::set_tune_mode(sm::TuneMode::full);
  const std::int64_t tuned = sm::stats().kernels_tuned;
  for (const int granted : {0, 1, 2}) {
    const Shortage shortage(device, granted);
    CHECK(same(product, {{64, 16}, std::vector<double>(1024, 64)}));
    CHECK(shortage.has_struck());
  }
  CHECK(sm::stats().kernels_tuned == tuned);
}

TEST_CASE_METHOD(Memory, "a device that runs out gets back what cached plans hold") {
  const auto device = GENERATE(from_range(test_devices()));
  constexpr std::int64_t count = 1 << 17;
  const auto x = sm::ones<float>({1}, {device});
  const auto fold_a_constant = [&] {
    return sm::eval(sm::sum(x * sm::cumsum(sm::constant(sm::ones<float>({count}, {device})), 0))).item();
  };
  const auto run_out = [&] { CHECK(refused([&] { return sm::empty<bool>({1LL << 58}, {device}); }, "out of memory")); };
  fold_a_constant();
  run_out();
  const std::int64_t before = heap_in_use();
  fold_a_constant();
  run_out();
  CHECK(std::abs(heap_in_use() - before) < count / 2);
  const std::int64_t built = sm::stats().plans_built;
  CHECK(same(-x, {{1}, {-1}}));
  run_out();
  CHECK(same(-x, {{1}, {-1}}));
  CHECK(sm::stats().plans_built == built + 2);
}

TEST_CASE_METHOD(Memory, "a GPU with no room for a kernel gets back the idle blocks") {
  if (test_devices().size() == 1) return;
  using sm::backend::cuda::Driver;
  auto& driver = const_cast<Driver&>(sm::backend::cuda::driver());
  static const Driver real = driver;
  static bool is_full = true;
  const auto x = sm::tensor<float>({1}, {2}, {sm::Device::cuda()});
  sm::empty<float>({1 << 16}, {x.device()});
  driver.cuMemFree_v2 = [](auto data) {
    is_full = false;
    return real.cuMemFree_v2(data);
  };
  driver.cuModuleLoadDataEx = [](auto... arguments) {
    return is_full ? Driver::error_out_of_memory : real.cuModuleLoadDataEx(arguments...);
  };
  CHECK_NOTHROW(sm::eval(sm::floor(x) * x * x));
  CHECK_FALSE(is_full);
  driver = real;
}

TEST_CASE("a GPU's pool serves growing and shrinking sizes from a few blocks") {
  if (test_devices().size() == 1) return;
  const Shortage empties_the_pool(sm::Device::cuda(), INT32_MAX);
  constexpr std::int64_t largest = 16 << 20;
  const bool grows = GENERATE(true, false);
  std::map<const void*, std::size_t> blocks;
  for (int step = 0; step < 61; ++step) {
    const sm::core::Buffer buffer(sm::Device::cuda(), largest / 64 * (grows ? 4 + step : 64 - step));
    blocks[buffer.data()] = buffer.block()->bytes;
  }
  std::int64_t held = 0;
  for (const auto& [address, bytes] : blocks) held += static_cast<std::int64_t>(bytes);
  CHECK(held <= (grows ? 5 : 2) * largest);
}

TEST_CASE_METHOD(Memory, "a million evaluations, with new tensors and numbers, leave the heap as it was") {
  const auto device = GENERATE(from_range(test_devices()));
  const int steps = device.is_cpu() ? 500'000 : 5'000;
  auto total = sm::zeros<std::int64_t>({3}, {device});
  const auto twice = sm::compile([](const sm::Lazy<std::int64_t>& x) { return x * 2; }, total);
  const auto add = [&](int step) { total = total + twice(sm::full<std::int64_t>({3}, step, {device})) - step; };
  CHECK(growth_over(steps, 100, add) < 4096);
  CHECK(total.select(0, 2).item() == std::int64_t{steps + 100} * (steps + 99) / 2);
}

TEST_CASE_METHOD(Memory, "a new constant in each evaluation, which needs a new plan, leaves the heap as it was") {
  const auto x = sm::ones<float>({4});
  int right = 0;
  const auto scale = [&](int step) {
    const auto gain = sm::constant(sm::full<float>({4}, static_cast<float>(step)));
    right += sm::eval(x * -gain).to_vector()[3] == static_cast<float>(-step) ? 1 : 0;
  };
  CHECK(growth_over(1000, 1200, scale) < 8192);
  CHECK(right == 2200);
}

TEST_CASE("freed memory is reused for a similar size") {
  const auto device = GENERATE(from_range(test_devices()));
  const void* const block = sm::empty<std::uint8_t>({100000}, {device}).data();
  CHECK(sm::empty<std::uint8_t>({200000}, {device}).data() != block);
  CHECK(sm::empty<std::uint8_t>({99999}, {device}).data() == block);
}

TEST_CASE("a launch gets dynamic shared memory beyond 48 KiB, up to what the device has", "[gpu]") {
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
  CHECK(refused([&] { backend.prepare(entry, {.tasks = 1LL << 31}); }, "more than CUDA can launch"));
}

// Sizes and offsets that do not fit in 32 bits.
#include <sys/mman.h>

#include <cstring>
#include <smelt/core/files.hpp>
#include <smelt/core/philox.hpp>
#include <smelt/io/npy.hpp>

#include "support/application.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/scratch.hpp"
#include "support/tune_mode_scope.hpp"

namespace sm = smelt;

namespace {

using Bytes = sm::Tensor<std::uint8_t>;
using std::int64_t;

constexpr int64_t two_to_31 = int64_t{1} << 31;

bool has_free_gibibytes(int64_t count) {
  const std::string report = sm::core::read_file("/proc/meminfo").value_or("");
  const std::size_t entry = report.find("MemAvailable:");
  return entry != std::string::npos && std::atoll(report.c_str() + entry + std::strlen("MemAvailable:")) >= count << 20;
}

sm::Tensor<int64_t> positions(const std::vector<int64_t>& list, sm::Device device = sm::Device::cpu()) {
  return sm::tensor<int64_t>({std::ssize(list)}, list, {device});
}

/// A tensor whose three slices along the first axis lie far apart, with no memory between them.
class FarApart {
 public:
  FarApart(const sm::Tensor<float>& near, int64_t least_stride, sm::Device device) {
    const int64_t bytes = near.numel() / 3 * 4;
    float* const first = device.is_cpu() ? map(least_stride, bytes) : allocate(least_stride, bytes);
    sm::Strides strides = near.strides();
    strides[0] = stride_;
    tensor = sm::wrap(first, near.shape(), {device, strides});
    for (int slice = 0; slice < 3; ++slice) tensor.select(0, slice).assign(near.select(0, slice).to(device));
  }
  FarApart(const FarApart&) = delete;
  FarApart& operator=(const FarApart&) = delete;
  ~FarApart() {
    if (mapped_ > 0) munmap(tensor.data(), mapped_);
  }

  sm::Tensor<float> tensor;

 private:
  float* map(int64_t stride, int64_t bytes) {
    stride_ = stride;
    mapped_ = 8 * stride + bytes;
    auto* const first = static_cast<float*>(mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(first != MAP_FAILED);
    for (int slice = 0; slice < 3; ++slice)
      REQUIRE(mprotect(first + slice * stride, bytes, PROT_READ | PROT_WRITE) == 0);
    return first;
  }

  /// The simulator leaves an equal gap after each allocation of one size, and never uses an address twice.
  float* allocate(int64_t least_stride, int64_t bytes) {
    void* context = nullptr;
    application::cuda("cuInit", 0U);
    application::cuda("cuDevicePrimaryCtxRetain", &context, 0);
    application::cuda("cuCtxPushCurrent_v2", context);
    std::vector<unsigned long long> slices;
    for (unsigned long long address = 0; slices.size() < 3;) {
      application::cuda("cuMemAlloc_v2", &address, bytes);
      if (slices.empty() || static_cast<int64_t>(address - slices.back()) >= 4 * least_stride) {
        slices.push_back(address);
      } else {
        application::cuda("cuMemFree_v2", address);
      }
    }
    application::cuda("cuCtxPopCurrent_v2", &context);
    REQUIRE(slices[2] - slices[1] == slices[1] - slices[0]);
    stride_ = static_cast<int64_t>(slices[1] - slices[0]) / 4;
    return reinterpret_cast<float*>(slices[0]);
  }

  int64_t stride_ = 0;
  std::size_t mapped_ = 0;
};

}  // namespace

TEST_CASE("a stored tensor of more than 2^31 elements is read, written, copied and saved") {
  if (!has_free_gibibytes(6)) return skip("this machine lacks the memory for tensors of 2 GiB");
  // All ones, but for three marks.
  constexpr int64_t rows = 32771, columns = 65537, count = rows * columns, last = count - 1, beyond = two_to_31 + 5;
  const Bytes x = sm::empty<std::uint8_t>({count});
  x.assign(1);
  x.data()[7] = 2;
  x.data()[beyond] = 9;
  x.data()[last] = 4;
  const auto marks_of = [](const Bytes& y) {
    return std::vector<int>{y.data()[7], y.data()[two_to_31], y.data()[beyond], y.data()[last]};
  };
  const std::vector<int> marks{2, 1, 9, 4};

  CHECK(sm::eval(sm::sum(x)).item() == count + 12);
  CHECK(sm::eval(sm::argmax(x)).item() == beyond);
  CHECK(sm::eval(sm::sum(x.view({rows, columns}), 0)).select(0, beyond % columns).item() == rows + 8);
  CHECK(same(sm::slice(sm::cumsum(x, 0), 0, {.start = -2}), {{2}, {count + 8, count + 12}}));
  CHECK(same(x.slice(0, {.start = beyond, .step = -(beyond - 7)}) + 0, {{2}, {9, 2}}));
  CHECK(same(sm::index_select(x, 0, positions({last, beyond, 7})), {{3}, {4, 9, 2}}));
  CHECK_THAT(to_string(x), mentions("[1, 1, 1, ..., 1, 1, 4] (u8 [2147713027] on cpu)"));

  CHECK(marks_of(x * 3) == std::vector{6, 3, 27, 12});
  CHECK(marks_of(sm::scatter(x, 0, positions({two_to_31}), 5)) == std::vector{2, 5, 9, 4});
  CHECK(marks_of(x.clone()) == marks);
  {
    const Bytes turned = sm::transpose(x.view({rows, columns}), 0, 1);
    CHECK(turned.data()[beyond % columns * rows + beyond / columns] == 9);
    CHECK(turned.data()[last] == 4);
    CHECK(sm::eval(sm::sum(turned.view({count}))).item() == count + 12);
  }
  const ScratchFile file;
  if (std::filesystem::space(file.folder()).available < 2 * count) return;
  sm::save_npy(file.path(), x);
  CHECK(marks_of(sm::load_npy<std::uint8_t>(file.path())) == marks);
}

TEST_CASE("every family of kernels reaches elements that lie over 2^31 bytes, 2^31 elements and 2^32 elements apart") {
  const auto device = GENERATE(from_range(test_devices()));
  if (device.is_cuda() && !application::is_simulated()) return;
  std::vector<float> numbers(std::size_t{3} * 4 * 6 * 8);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(i * 7 % 13) - 6;
  const auto near = sm::tensor<float>({3, 4, 6, 8}, numbers);
  const FarApart far(near, int64_t{1} << GENERATE(28, 30, 31), device);

  using Floats = sm::Tensor<float>;
  const auto agrees = [&](const auto& function) { return same(function(far.tensor), function(near)); };
  const auto ones = [](const Floats& x, const sm::Shape& shape) { return sm::ones<float>(shape, {x.device()}); };
  CHECK(agrees([](const Floats& x) { return x * x.slice(0, {.step = -1}); }));
  CHECK(agrees([](const Floats& x) { return sm::sum(x, 0); }));
  CHECK(agrees([](const Floats& x) { return sm::max(x, {2, 3}); }));
  CHECK(agrees([](const Floats& x) { return sm::index_select(x, 0, positions({2, 0}, x.device())); }));
  CHECK(agrees([](const Floats& x) { return sm::max_pool2d(x.transpose(0, 2), {.kernel = 2, .padding = 1}); }));
  CHECK(agrees([&](const Floats& x) { return sm::conv2d(x.transpose(0, 2), ones(x, {5, 4, 3, 3}), {.padding = 1}); }));
  CHECK(agrees([&](const Floats& x) { return sm::matmul(ones(x, {8, 3}), sm::reshape(x, {3, -1})); }));

  far.tensor.assign(sm::matmul(near.to(device), ones(far.tensor, {8, 8})));
  CHECK(same(far.tensor + 0, sm::expand(sm::sum(near, 3, {.keepdim = true}), near.shape())));
}

TEST_CASE("positions beyond 2^32 in a broadcast are counted, drawn for and printed") {
  const auto device = GENERATE(from_range(test_devices()));
  constexpr int64_t count = int64_t{1} << 35;
  const auto ones = sm::ones<float>({1}, {device}).expand({count});
  const auto tail = [](const auto& x) { return sm::slice(x, 0, {.start = -8}); };

  std::vector<double> kept;
  for (const std::uint32_t word : {0xFFFFFFFEU, 0xFFFFFFFFU}) {
    for (const std::uint32_t bits : sm::core::philox(5, {word, 1, 0, 1})) kept.push_back(2 * (bits >> 31));
  }
  CHECK(same(tail(sm::dropout(ones, 0.5, {.seed = 5})), {{8}, kept}));
  const auto counting = sm::compute({count}, [=](sm::Index i) { return sm::cast<int64_t>(ones(i)) * (i % 1000); });
  CHECK(same(tail(counting), {{8}, {360, 361, 362, 363, 364, 365, 366, 367}}));
  if (device.is_cuda()) return;

  CHECK_THAT(to_string(ones), mentions("[1, 1, 1, ..., 1, 1, 1] (f32 [34359738368] on cpu)"));
  const auto line = sm::arange<std::int32_t>(65537);
  CHECK(sm::eval(sm::sum(line.unsqueeze(0) < line.unsqueeze(1))).item() == int64_t{65537} * 65536 / 2);
}

TEST_CASE("kernels over 2^33 elements fit in a GPU's grid", "[gpu]") {
  using X = const sm::Lazy<float>&;
  const auto weight = sm::empty<float>({64, 64, 3, 3}, {sm::Device::cuda()});
  // Compiling reads no element, so the example need not have them all.
  const auto compiles = [&](const sm::Shape& shape, const auto& function) {
    sm::compile(function, sm::wrap(weight.data(), shape, {.device = weight.device()}));
  };
  const TuneModeScope untuned(sm::TuneMode::off);
  CHECK_NOTHROW(compiles({4 * two_to_31}, [](X x) { return x + 1; }));
  CHECK_NOTHROW(compiles({4 * two_to_31}, [](X x) { return sm::sum(x); }));
  CHECK_NOTHROW(compiles({2 * two_to_31, 2}, [](X x) { return sm::softmax(x, 1); }));
  CHECK_NOTHROW(compiles({2, 2 * two_to_31}, [](X x) { return sm::sum(x, 0); }));
  CHECK_NOTHROW(compiles({1 << 17, 1 << 16}, [](X x) { return sm::transpose(x, 0, 1); }));
  CHECK_NOTHROW(compiles({1 << 17, 1 << 16}, [](X x) { return sm::matmul(x, sm::transpose(x, 0, 1)); }));
  CHECK_NOTHROW(compiles({1 << 17, 64, 32, 32}, [](X x) { return sm::max_pool2d(x, {.kernel = 2}); }));
  CHECK_NOTHROW(compiles({1 << 17, 64, 32, 32}, [&](X x) { return sm::conv2d(x, weight); }));
  CHECK(refused([&] { compiles({1LL << 50}, [](X x) { return x + 1; }); }, "more than CUDA can launch"));
}

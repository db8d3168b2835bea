// The simulator refuses work that lacks a synchronisation, so there a right result proves the order of streams.
#include <smelt/interop/dlpack.hpp>

#include "support/application.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace sm = smelt;

namespace {

using application::cuda;
using Extents = std::vector<std::int64_t>;

/// Stands in for DLManagedTensorVersioned, which Debian 12's dlpack.h is too old for.
struct Versioned {
  struct {
    std::uint32_t major = 1, minor = 3;
  } version;
  void* manager_ctx;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};

/// Another library's [2, 3] tensor of 0 to 5, with room for two more elements.
template <class Managed = DLManagedTensor>
struct Producer {
  explicit Producer(sm::Device device = sm::Device::cpu()) : memory(sm::arange<float>(8, {device})) {
    managed.dl_tensor = {
        memory.data(), {device.is_cpu() ? kDLCPU : kDLCUDA, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
    managed.manager_ctx = this;
    managed.deleter = [](Managed* self) { ++static_cast<Producer*>(self->manager_ctx)->deletions; };
  }

  sm::Tensor<float> lend() { return sm::from_dlpack<float>(&managed); }

  sm::Tensor<float> memory;
  std::int64_t shape[2] = {2, 3};
  Managed managed{};
  int deletions = 0;
};

/// A GPU with two streams that wait for nothing by themselves.
struct Streams {
  Streams() {
    void* context = nullptr;
    cuda("cuInit", 0U);
    cuda("cuDevicePrimaryCtxRetain", &context, 0);
    cuda("cuCtxSetCurrent", context);
    ours = application::make_stream();
    theirs = application::make_stream();
  }

  void fill(void* data, std::size_t count, std::uint8_t byte) const {
    cuda("cuMemsetD8Async", data, byte, count * sizeof(float), theirs);
  }

  const sm::Device gpu = sm::Device::cuda();
  sm::Stream ours = nullptr;
  sm::Stream theirs = nullptr;
};

}  // namespace

TEMPLATE_TEST_CASE("an imported tensor shares memory, and calls the deleter once", "", DLManagedTensor, Versioned) {
  Producer<TestType> producer(GENERATE(from_range(test_devices())));
  CHECK(same(sm::from_dlpack<float>(producer.managed.dl_tensor), {{2, 3}, {0, 1, 2, 3, 4, 5}}));

  std::int64_t strides[] = {-1, 3};
  producer.managed.dl_tensor.strides = strides;
  producer.managed.dl_tensor.byte_offset = 4;
  sm::Tensor<float> x = producer.lend();
  CHECK(same(x, {{2, 3}, {1, 4, 7, 0, 3, 6}}));
  x = x.select(0, 1);
  x.assign(-1);
  CHECK(same(producer.memory, {{8}, {-1, 1, 2, -1, 4, 5, -1, 7}}));
  CHECK(producer.deletions == 0);
  x = {};
  CHECK(producer.deletions == 1);
}

TEST_CASE("scalars, empty tensors, pinned memory and a null deleter are imported") {
  Producer producer;
  DLTensor& tensor = producer.managed.dl_tensor;
  producer.managed.deleter = nullptr;
  tensor.device.device_type = kDLCUDAHost;
  CHECK(producer.lend().device() == sm::Device::cpu());
  tensor = {producer.memory.data(), {kDLCPU, 0}, 0, tensor.dtype, nullptr, nullptr, 12};
  CHECK(producer.lend().item() == 3);
  producer.shape[0] = 0;
  tensor = {nullptr, {kDLCPU, 0}, 2, tensor.dtype, producer.shape, nullptr, 0};
  CHECK(producer.lend().shape() == sm::Shape{0, 3});
}

TEST_CASE("a tensor that cannot be imported is refused by name, and still deleted once") {
  const auto refuses = [](void (*spoil)(Versioned&), const std::string& message) {
    Producer<Versioned> producer;
    spoil(producer.managed);
    const Verdict verdict = refused([&] { return producer.lend(); }, message);
    return producer.deletions == 1 ? verdict : Verdict{fmt::format("{} deletions", producer.deletions)};
  };
  CHECK(refuses([](Versioned& m) { m.version.major = 2; }, "of DLPack 2.3, but Smelt reads only version 1"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.dtype = {kDLInt, 32, 1}; }, "holds i32, but f32 was asked for"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.dtype = {kDLUInt, 16, 1}; }, "Smelt has no uint16;"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.dtype = {10, 8, 1}; }, "no 8-bit type of code 10"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.dtype.lanes = 4; }, "no float32 in 4 lanes"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.device.device_type = kDLROCM; }, "DLDeviceType is 10"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.device = {kDLCUDA, 99}; }, "there is no cuda:99"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.ndim = -1; }, "has -1 axes"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.shape = nullptr; }, "the shape is null"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.shape[1] = -3; }, "negative extent"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.data = nullptr; }, "the pointer is null"));
  CHECK(refuses([](Versioned& m) { m.dl_tensor.byte_offset = 2; }, "not aligned"));
  CHECK(refused([] { return sm::from_dlpack<float>(static_cast<DLManagedTensor*>(nullptr)); }, "pointer is null"));
}

TEST_CASE("the read-only flag is kept both ways") {
  Producer<Versioned> producer;
  CHECK(sm::from_dlpack<const float>(producer.managed.dl_tensor).is_read_only());
  producer.managed.flags = 1;
  const sm::Tensor<float> x = producer.lend();
  CHECK(refused([&] { x.assign(0); }, "read-only"));
  CHECK(refused([&] { return sm::to_dlpack(x); }, "only a DLManagedTensorVersioned can say"));
  for (const auto& [tensor, flags] : {std::pair(x, 1U), std::pair(x.clone(), 0U)}) {
    auto* const exported = sm::to_dlpack<Versioned>(tensor);
    CHECK((exported->version.major == 1 && exported->flags == flags));
    exported->deleter(exported);
  }
}

TEST_CASE("an export describes its tensor, and holds it until it is deleted") {
  const auto device = GENERATE(from_range(test_devices()));
  Producer producer(device);
  DLManagedTensor* const exported = sm::to_dlpack(producer.lend().transpose(0, 1).slice(0, {.step = -1}));
  const DLTensor& tensor = exported->dl_tensor;
  CHECK(static_cast<char*>(tensor.data) + tensor.byte_offset == static_cast<void*>(producer.memory.data() + 2));
  CHECK(tensor.device.device_type == (device.is_cpu() ? kDLCPU : kDLCUDA));
  CHECK(Extents(tensor.shape, tensor.shape + tensor.ndim) == Extents{3, 2});
  CHECK(Extents(tensor.strides, tensor.strides + tensor.ndim) == Extents{-1, 3});
  CHECK(producer.deletions == 0);
  CHECK(same(sm::from_dlpack<float>(exported), {{3, 2}, {2, 5, 1, 4, 0, 3}}));
  CHECK(producer.deletions == 1);

  const auto returned = sm::from_dlpack<float>(sm::to_dlpack(sm::arange<float>(3, {device})));
  CHECK(sm::zeros<float>({3}, {device}).data() != returned.data());
  CHECK(same(returned, {{3}, {0, 1, 2}}));
}

TEST_CASE("every element type has DLPack's code and width") {
  const auto check = []<class T>(T, int code, int bits) {
    DLManagedTensor* const exported = sm::to_dlpack(sm::empty<T>({1}));
    const DLDataType type = exported->dl_tensor.dtype;
    CHECK(Extents{type.code, type.bits, type.lanes} == Extents{code, bits, 1});
    CHECK(sm::from_dlpack(exported->dl_tensor).dtype() == sm::dtype_of<T>);
    CHECK(sm::from_dlpack(exported).dtype() == sm::dtype_of<T>);
  };
  check(std::int8_t{}, 0, 8);
  check(std::int32_t{}, 0, 32);
  check(std::int64_t{}, 0, 64);
  check(std::uint8_t{}, 1, 8);
  check(sm::Float16{}, 2, 16);
  check(float{}, 2, 32);
  check(double{}, 2, 64);
  check(sm::BFloat16{}, 4, 16);
  check(bool{}, 6, 8);
}

TEST_CASE_METHOD(Streams, "an import is ordered across streams, and is deleted only after its work") {
  Producer producer(gpu);
  fill(producer.memory.data(), 8, 0);
  sm::Tensor<float> x;
  {
    const sm::StreamScope scope(gpu, theirs);
    x = producer.lend();
  }
  const sm::StreamScope scope(gpu, ours);
  const sm::Tensor<float> y = x + 1;
  x = {};
  REQUIRE(producer.deletions == 1);
  fill(producer.memory.data(), 8, 0xFF);
  CHECK(same(y, {{2, 3}, {1, 1, 1, 1, 1, 1}}));
  cuda("cuStreamSynchronize", theirs);
}

TEST_CASE_METHOD(Streams, "a graph keeps an import until it is destroyed") {
  const sm::StreamScope scope(gpu, ours);
  Producer producer(gpu);
  const auto y = sm::empty<float>({2, 3}, {gpu});
  const auto plan = sm::compile([](const sm::Lazy<float>& x) { return x + 1; }, y);
  {
    const application::Graph graph(ours, [&] { plan.run(producer.lend(), y); });
    graph.launch(ours);
    CHECK(same(y, {{2, 3}, {1, 2, 3, 4, 5, 6}}));
    CHECK(producer.deletions == 0);
  }
  // A driver lets go on a thread of its own, in its own time.
  for (int round = 0; round < 1'000'000 && producer.deletions == 0; ++round) sm::synchronize(gpu);
  CHECK(producer.deletions == 1);
}

TEST_CASE_METHOD(Streams, "the consumer's stream follows an export's work, and Smelt's follows the consumer's") {
  const sm::StreamScope scope(gpu, GENERATE(false, true) ? ours : nullptr);
  const bool is_wrapped = GENERATE(false, true);
  const auto memory = sm::arange<float>(2, {gpu});
  const auto x = is_wrapped ? sm::wrap(memory.data(), {2}, {gpu}) : memory;
  {
    // Of wrapped memory Smelt knows only the current stream.
    const sm::StreamScope writer(gpu, is_wrapped ? sm::StreamScope::current(gpu) : application::make_stream());
    x.assign(x + 1);
  }
  DLManagedTensor* const exported = sm::to_dlpack(x, {.stream = theirs});
  fill(exported->dl_tensor.data, 1, 0);
  exported->deleter(exported);
  if (is_wrapped) cuda("cuStreamSynchronize", theirs);
  CHECK(same(x, {{2}, {0, 2}}));
}

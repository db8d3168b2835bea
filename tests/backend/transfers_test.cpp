// Copies between the host and a GPU. The simulator shows a missing wait as poison in pinned memory, or as an error.
#include <set>
#include <smelt/any.hpp>
#include <smelt/interop/span.hpp>
#include <smelt/io/npy.hpp>
#include <smelt/nn.hpp>

#include "driver_spy.hpp"
#include "support/application.hpp"
#include "support/catch.hpp"
#include "support/reference.hpp"

namespace sm = smelt;

namespace {

using Integers = sm::Tensor<std::int32_t>;
constexpr sm::TransferOptions non_blocking{.non_blocking = true};

struct Transfers {
  Transfers() {
    setenv("PTXSIM_DEVICES", "2", 1);
    sm::synchronize(gpu);
  }

  Integers numbers(std::int64_t count) const { return sm::arange<std::int32_t>(count, {cpu}); }
  static int waits(Calls calls) { return calls["cuStreamSynchronize"] + calls["cuEventSynchronize"]; }

  const sm::Device cpu = sm::Device::cpu();
  const sm::Device gpu = sm::Device::cuda();
  const Values four{{4}, {0, 1, 2, 3}};
};

}  // namespace

TEST_CASE_METHOD(Transfers, "a large copy of pageable memory goes in pieces through buffers that are reused") {
  const auto [count, pieces] = GENERATE(table<std::int64_t, int>({{1 << 18, 4}, {(1 << 18) + 1, 5}, {5'300'000, 6}}));
  const Integers host = numbers(count);
  numbers(1 << 18).to(gpu);
  const sm::StreamScope scope(gpu, GENERATE(false, true) ? application::make_stream() : nullptr);
  Integers device;
  Integers back;
  Calls up = calls_of([&] { device = host.to(gpu); });
  Calls down = calls_of([&] { back = device.to(cpu); });
  CHECK(up["cuMemcpyHtoDAsync_v2"] == pieces);
  CHECK(down["cuMemcpyDtoHAsync_v2"] >= pieces);
  CHECK(up["cuMemHostAlloc"] + down["cuMemHostAlloc"] == 0);
  CHECK_FALSE(back.is_pinned());
  CHECK(std::ranges::equal(sm::as_span(back), sm::as_span(host)));
}

TEST_CASE_METHOD(Transfers, "a small copy, or one of pinned memory, goes to the driver whole") {
  const Integers small = numbers(1000);
  const Integers pinned = numbers(1 << 19).pin_memory();
  for (const Integers& host : {small, pinned, sm::wrap(pinned.data(), pinned.shape())}) {
    Calls calls = calls_of([&] { host.to(gpu); });
    CHECK(calls["cuMemcpyHtoDAsync_v2"] == 1);
    CHECK(calls["cuPointerGetAttributes"] == (host.numel() == 1000 ? 0 : 1));
    CHECK(calls["cuEventRecord"] == 0);
    CHECK(waits(calls) == 1);
  }
}

TEST_CASE_METHOD(Transfers, "a large view comes to the host without its gaps") {
  const Integers column = numbers(1 << 18).to(gpu).view({4, 1 << 16}).select(1, 1);
  static std::size_t most_bytes = 0;
  const Spy spy;
  static const auto download = Spy::table().cuMemcpyDtoHAsync_v2;
  Spy::table().cuMemcpyDtoHAsync_v2 = [](void* to, unsigned long long from, std::size_t bytes, void* stream) {
    most_bytes = std::max(most_bytes, bytes);
    return download(to, from, bytes, stream);
  };
  CHECK(column.to_vector() == std::vector<std::int32_t>{1, 65537, 131073, 196609});
  CHECK(most_bytes < 1 << 16);
}

TEST_CASE_METHOD(Transfers, "pin_memory copies a CPU tensor once, and refuses a GPU's") {
  const Integers pinned = numbers(4).view({2, 2}).transpose(0, 1).pin_memory();
  CHECK((pinned.is_pinned() && pinned.is_contiguous() && pinned.device() == cpu));
  CHECK(same(pinned, {{2, 2}, {0, 2, 1, 3}}));
  CHECK(pinned.pin_memory().data() == pinned.data());
  CHECK(pinned.select(0, 1).is_pinned());
  CHECK_FALSE(pinned.clone().is_pinned());
  CHECK(sm::AnyTensor(numbers(4)).pin_memory().is_pinned());
  CHECK(numbers(0).pin_memory().to(gpu, non_blocking).to(cpu, non_blocking).numel() == 0);
  CHECK(refused([&] { return pinned.to(gpu).pin_memory(); }, "pin_memory: the tensor [2, 2] is on cuda:0"));
  CHECK(refused([&] { return numbers(4).pin_memory(cpu); }, "pin_memory: the device must be a GPU"));
}

TEST_CASE_METHOD(Transfers, "a non-blocking copy does not wait, for any memory and strides") {
  Integers host = numbers(4).view({2, 2});
  if (GENERATE(false, true)) host = host.pin_memory();
  if (GENERATE(false, true)) host = host.transpose(0, 1);
  Integers back;
  CHECK(waits(calls_of([&] { back = host.to(gpu, non_blocking).transpose(0, 1).to(cpu, non_blocking); })) == 0);
  CHECK(back.is_pinned());
  CHECK(same(back, host.transpose(0, 1)));
}

TEST_CASE_METHOD(Transfers, "every way to read a non-blocking download waits for it") {
  const auto device = sm::arange<float>(4, {gpu});
  const auto download = [&] { return device.to(cpu, non_blocking); };
  CHECK(download().data()[3] == 3);
  CHECK(static_cast<const float*>(sm::AnyTensor(device).to(cpu, non_blocking).data())[3] == 3);
  CHECK(download().select(0, 2).item() == 2);
  CHECK(same(download().clone(), four));
  CHECK(same(sm::eval(download() + 1), {{4}, {1, 2, 3, 4}}));
  CHECK(same(download().to(gpu), four));
  CHECK(sm::to_string(download()) == sm::to_string(device.to(cpu)));
  const auto named = download();
  CHECK(sm::as_span(named)[1] == 1);
  const auto saved = download();
  CHECK(sm::io::bytes_of(*sm::core::Access::array(saved)).starts_with(std::string(4, '\0')));
  const auto loaded = sm::empty<float>({4}, {cpu});
  sm::nn::internal::overwrite(sm::core::Access::array(loaded), sm::core::Access::array(download()));
  CHECK(same(loaded, four));
}

TEST_CASE_METHOD(Transfers, "writing the source of a non-blocking upload waits for it") {
  const Integers host = GENERATE(false, true) ? numbers(4).pin_memory() : numbers(4);
  const Integers first = host.to(gpu, non_blocking);
  host.data()[0] = 9;
  const Integers second = host.to(gpu, non_blocking);
  host.assign(7);
  CHECK(same(first, four));
  CHECK(same(second, {{4}, {9, 1, 2, 3}}));
}

TEST_CASE_METHOD(Transfers, "non-blocking copies of one pinned tensor are ordered across streams and devices") {
  const Integers host = numbers(4).to(gpu).to(cpu, non_blocking);
  int devices = 0;
  application::cuda("cuDeviceGetCount", &devices);
  const sm::StreamScope scope(gpu, application::make_stream());
  const Integers near = host.to(gpu, non_blocking);
  const Integers far = host.to(sm::Device::cuda(devices - 1), non_blocking);
  host.data()[0] = 9;
  CHECK(same(near, four));
  CHECK(same(far, four));
}

TEST_CASE_METHOD(Transfers, "dropped pinned memory is reused only after its transfer, and does not pile up") {
  const Spy spy;
  Spy::table().cuEventQuery = [](void*) { return Driver::error_not_ready; };
  std::set<const void*> addresses;
  std::vector<Integers> results;
  for (int step = 0; step < 200; ++step) {
    const Integers host = sm::full<std::int32_t>({100}, step, {cpu}).pin_memory();
    addresses.insert(host.data());
    results.push_back(host.to(gpu, non_blocking));
    if (step == 50) CHECK((addresses.size() == 51 && waits(Spy::calls) == 0));
  }
  CHECK(addresses.size() <= 66);
  for (int step = 0; step < 200; ++step) CHECK(results[step].to_vector() == std::vector<std::int32_t>(100, step));
}

TEST_CASE_METHOD(Transfers, "a non-blocking copy cannot be captured, and the capture goes on") {
  const sm::Stream stream = application::make_stream();
  const sm::StreamScope scope(gpu, stream);
  const Integers host = numbers(4).pin_memory();
  const Integers device = host.to(gpu);
  Integers copy;
  const application::Graph graph(stream, [&] {
    CHECK(refused([&] { return host.to(gpu, non_blocking); }, "cannot copy from the host"));
    CHECK(refused([&] { return device.to(cpu, non_blocking); }, "cannot copy to the host"));
    copy = device.clone();
  });
  graph.launch(stream);
  CHECK(same(copy, four));
}

// What a GPU's backend passes to a kernel besides its arguments: tensor maps, and leave to start early.
#include <smelt/backend/backend.hpp>
#include <smelt/backend/devices.hpp>
#include <smelt/smelt.hpp>

#include "backend/driver_spy.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"

namespace sm = smelt;

namespace {

using Numbers = std::vector<std::int64_t>;

/// Has a kernel that writes the first two words of its tensor map, and encoders that put the address and all ones
/// there.
class Kernel {
 public:
  Kernel() {
    // Neither the simulator nor an older GPU has to know tensor maps for this.
    Spy::table().cuTensorMapEncodeTiled = [](void* map, int type, std::uint32_t rank, void* start, auto* extents,
                                             auto* strides, auto* box, auto* steps, auto... /*modes*/) {
      seen = {
          {type}, {extents, extents + rank}, {strides, strides + rank - 1}, {box, box + rank}, {steps, steps + rank}};
      return encode(map, start);
    };
    Spy::table().cuTensorMapEncodeIm2col = [](void* map, int type, std::uint32_t rank, void* start, auto* /*extents*/,
                                              auto* /*strides*/, auto* lower, auto* upper, std::uint32_t channels,
                                              std::uint32_t pixels, auto* steps, auto... /*modes*/) {
      seen = {{type}, {lower, lower + rank - 2}, {upper, upper + rank - 2}, {channels, pixels}, {steps, steps + rank}};
      return encode(map, start);
    };
  }

  static sm::backend::Backend& open_gpu() {
    setenv("PTXSIM_ARCH", "sm_90", 0);
    return sm::backend::backend_of(sm::Device::cuda());
  }

  static int encode(void* map, void* start) {
    *static_cast<Driver::EncodedTensorMap*>(map) = {{reinterpret_cast<std::uintptr_t>(start), ~std::uint64_t{0}}};
    return 0;
  }

  Numbers launch(const sm::core::TensorMap& map, bool starts_early = false) {
    const sm::backend::Grid grid{.starts_early = starts_early, .tensor_maps = {map}};
    gpu.prepare(entry, grid);
    gpu.launch(entry, grid, arguments, nullptr);
    return out.to_vector();
  }

  static inline std::vector<Numbers> seen;

  sm::backend::Backend& gpu = open_gpu();
  const Spy spy;
  const sm::backend::Entry entry = gpu.load(R"(.version 6.3
    .target sm_75
    .address_size 64
    .visible .entry show(.param .u64 out, .param .u64 source, .param .align 64 .b8 map[128]) {
      .reg .b64 %rd<2>;
      ld.param.u64 %rd0, [out];
      ld.param.u64 %rd1, [map]; st.global.u64 [%rd0], %rd1;
      ld.param.u64 %rd1, [map+8]; st.global.u64 [%rd0+8], %rd1;
    })",
                                            "show")
                                       .entry;
  const sm::Tensor<std::int64_t> out = sm::zeros<std::int64_t>({2}, {sm::Device::cuda()});
  std::array<std::uint64_t, 2> arguments{reinterpret_cast<std::uintptr_t>(out.data()), 4096};
  const sm::core::TensorMap matrix{
      .argument = 1, .offset = 32, .extents = {64, 1024}, .strides = {128}, .box = {64, 8}};
};

}  // namespace

TEST_CASE_METHOD(Kernel, "a tensor map is encoded from its argument, and passed by value") {
  CHECK(launch(matrix) == Numbers{4128, -1});
  CHECK(seen == std::vector<Numbers>{{Driver::tensor_map_f16}, {64, 1024}, {128}, {64, 8}, {1, 1}});
  launch({1, 0, sm::DType::f32, {32, 9, 7, 2}, {128, 1152, 8064}, {32, 128}, {-1, -2}, {-3, -4}, {2, 3}});
  CHECK(seen == std::vector<Numbers>{{Driver::tensor_map_tf32}, {-1, -2}, {-3, -4}, {32, 128}, {1, 2, 3, 1}});
}

TEST_CASE_METHOD(Kernel, "the map of a tensor under 128 KiB has a bit cleared, for drivers up to CUDA 13.1") {
  sm::core::TensorMap small = matrix;
  --small.extents[1];
  Spy::table().version = 13010;
  CHECK(launch(small)[1] == ~(std::int64_t{1} << 21));
  Spy::table().version = 13020;
  CHECK(launch(small)[1] == -1);
}

TEST_CASE_METHOD(Kernel, "a driver without tensor maps is named as the cause") {
  Spy::table().cuTensorMapEncodeTiled = nullptr;
  CHECK(refused([&] { launch(matrix); }, "needs a driver for CUDA 12.0"));
}

TEST_CASE_METHOD(Kernel, "a kernel starts early from sm_90 on, and in a graph from CUDA 12.3 on") {
  const bool can_overlap = gpu.description().major >= 9;
  const bool is_old = GENERATE(false, true);
  if (is_old) Spy::table().version = 12020;
  CHECK(launch(matrix, true)[0] == 4128);
  CHECK(Spy::calls["cuLaunchKernelEx"] == (can_overlap ? 1 : 0));

  const sm::backend::Grid grid{.starts_early = true, .tensor_maps = {matrix}};
  const auto thrice = [&](sm::backend::LaunchVisitor visitor) {
    for (int count = 0; count < 3; ++count) visitor(entry, grid, arguments);
  };
  gpu.submit({}, [&](sm::Stream stream) { gpu.make_graph(thrice)->launch(stream); });
  CHECK(Spy::calls["cuGraphAddDependencies_v2"] == (can_overlap && !is_old ? 2 : 0));
}

TEST_CASE_METHOD(Kernel, "a graph encodes a tensor map again when its pointer changes") {
  const sm::backend::Grid grid{.tensor_maps = {matrix}};
  const auto once = [&](sm::backend::LaunchVisitor visitor) { visitor(entry, grid, arguments); };
  const auto graph = gpu.make_graph(once);
  arguments[1] = 8192;
  gpu.submit({}, [&](sm::Stream stream) {
    graph->update(once);
    graph->launch(stream);
  });
  CHECK(out.to_vector()[0] == 8224);
}

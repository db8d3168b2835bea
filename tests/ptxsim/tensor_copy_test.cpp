// TMA and its tensor maps, against loops over each element.
#include <cmath>
#include <numeric>

#include "forms.hpp"
#include "tensor_maps.hpp"

namespace ptxsim::test {
namespace {

using Catch::Contains;

std::string list(const std::vector<int>& values) {
  std::string text;
  for (const int value : values) text += fmt::format("{}{}", text.empty() ? "" : ", ", value);
  return "{" + text + "}";
}

/// `body` has the map in %rd1, a buffer in %rd0, and the shared addresses `box` and `full`.
std::string copy_kernel(std::string_view body) {
  return fmt::format(R"(.version 8.0 .target sm_90a .address_size 64
      .entry k(.param .u32 words, .param .align 64 .b8 map[128], .param .u64 buffer) {{
      .reg .pred %p; .reg .b32 %r<4>; .reg .b64 %rd<3>; .shared .align 1024 .b8 box[16384]; .shared .b64 full;
      ld.param.u32 %r0, [words]; mul.lo.u32 %r0, %r0, 4; ld.param.u64 %rd0, [buffer];
      mov.b64 %rd1, map; cvta.param.u64 %rd1, %rd1; prefetch.tensormap [%rd1]; prefetch.param.tensormap [map];
      mov.u32 %r1, 0;
      {} }})",
                     body);
}

/// Shared memory after one load.
Words load_box(const MapArguments& tensor, std::string_view mode, const std::vector<int>& start, std::size_t words,
               const std::vector<int>& offsets = {}) {
  Words box(words);
  CheckedModule(copy_kernel(fmt::format(
                    R"(mbarrier.init.shared.b64 [full], 1; mbarrier.arrive.expect_tx.shared.b64 _, [full], %r0;
      cp.async.bulk.tensor.{}d.shared::cluster.global{}.mbarrier::complete_tx::bytes [box], [%rd1, {}], [full]{};
      spin: mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra spin;
      again: ld.shared.b32 %r2, [%r1]; mad.wide.u32 %rd2, %r1, 1, %rd0; st.global.b32 [%rd2], %r2;
      add.u32 %r1, %r1, 4; setp.lt.u32 %p, %r1, %r0; @%p bra again;)",
                    start.size(), mode, list(start), offsets.empty() ? "" : ", " + list(offsets))))
      .launch("k", {1, 1}, {1, 1}, 0, static_cast<unsigned>(words), tensor.map(), box);
  return box;
}

void store_box(const MapArguments& tensor, std::string_view mode, const std::vector<int>& start, Words box) {
  CheckedModule(copy_kernel(fmt::format(
                    R"(again: mad.wide.u32 %rd2, %r1, 1, %rd0; ld.global.b32 %r2, [%rd2]; st.shared.b32 [%r1], %r2;
      add.u32 %r1, %r1, 4; setp.lt.u32 %p, %r1, %r0; @%p bra again;
      fence.proxy.async.shared::cta; cp.async.bulk.tensor.{}d.global.shared::cta{}.bulk_group [%rd1, {}], [box];
      cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; cp.async.bulk.wait_group 0;)",
                    start.size(), mode, list(start))))
      .launch("k", {1, 1}, {1, 1}, 0, static_cast<unsigned>(box.size()), tensor.map(), box);
}

Words counting(std::size_t count, std::uint32_t first = 1) {
  Words words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

/// A tensor of words that count up from 1. Its rows are padded to 16 words.
struct CountingTensor {
  explicit CountingTensor(std::vector<std::uint64_t> sizes) {
    arguments = {.address = memory.address(), .sizes = std::move(sizes), .strides = {64}};
    for (std::size_t axis = 1; axis < arguments.sizes.size(); ++axis) {
      arguments.strides.push_back(arguments.strides.back() * arguments.sizes[axis]);
    }
  }

  /// The word at a position, or 0 outside.
  std::uint32_t at(const std::vector<int>& position) const {
    std::uint32_t word = 1;
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
      if (position[axis] < 0 || std::cmp_greater_equal(position[axis], arguments.sizes[axis])) return 0;
      word += position[axis] * (axis == 0 ? 1 : arguments.strides[axis - 1] / 4);
    }
    return word;
  }

  Words tile(const std::vector<int>& start) const {
    Words words;
    for (unsigned index = 0;; ++index) {
      std::vector<int> position = start;
      unsigned rest = index;
      for (std::size_t axis = 0; axis < start.size(); ++axis) {
        const unsigned step = arguments.element_strides[axis], count = (arguments.box[axis] + step - 1) / step;
        position[axis] += static_cast<int>(std::exchange(rest, rest / count) % count * step);
      }
      if (rest != 0) return words;
      words.push_back(at(position));
    }
  }

  static constexpr std::size_t capacity = 8192;
  ScopedHopper hopper;
  DeviceVector<std::uint32_t> memory{counting(capacity)};
  MapArguments arguments;
};

template <class T>
std::vector<T> first(std::size_t count, std::vector<T> values) {
  values.resize(count);
  return values;
}

TEST_CASE("ptxsim: TMA loads a tile of any rank, with zeros outside the tensor") {
  const std::size_t rank = GENERATE(1, 2, 3, 4, 5);
  const std::string_view mode = GENERATE("", ".tile");
  CountingTensor tensor(first<std::uint64_t>(rank, {13, 5, 3, 4, 2}));
  tensor.arguments.box = {12, 4, 2, 5, 2};
  tensor.arguments.element_strides = {1, 1, 1, 2, 1};
  for (const auto& start : {first<int>(rank, {4, 2, 1, 0, 1}), first<int>(rank, {-4, -1, 2, -1, 0})}) {
    const Words expected = tensor.tile(start);
    CHECK(load_box(tensor.arguments, mode, start, expected.size()) == expected);
  }
}

TEST_CASE("ptxsim: TMA stores a tile of any rank, and nothing outside the tensor") {
  const std::size_t rank = GENERATE(1, 2, 3, 4, 5);
  const std::string_view mode = GENERATE("", ".tile");
  CountingTensor tensor(first<std::uint64_t>(rank, {13, 5, 3, 4, 2}));
  tensor.arguments.box = {12, 4, 2, 3, 2};
  const auto start = first<int>(rank, {4, 2, 1, 0, 1});
  const Words places = tensor.tile(start), box = counting(places.size(), 100000);
  Words expected = counting(CountingTensor::capacity);
  for (std::size_t index = 0; index < box.size(); ++index) {
    if (places[index] != 0) expected[places[index] - 1] = box[index];
  }
  store_box(tensor.arguments, mode, start, box);
  CHECK(tensor.memory.read() == expected);
}

TEST_CASE("ptxsim: TMA swizzles each line of 128 bytes as the ISA's figures do") {
  const auto [swizzle, lines] = GENERATE(table<CUtensorMapSwizzle, std::string_view>({
      {CU_TENSOR_MAP_SWIZZLE_32B, "01234567 10325476 01234567 10325476 01234567 10325476 01234567 10325476"},
      {CU_TENSOR_MAP_SWIZZLE_64B, "01234567 10325476 23016745 32107654 01234567 10325476 23016745 32107654"},
      {CU_TENSOR_MAP_SWIZZLE_128B, "01234567 10325476 23016745 32107654 45670123 54761032 67452301 76543210"},
  }));
  const unsigned width = 4U << swizzle;
  CountingTensor tensor({width, 512 / width});
  tensor.arguments.strides = {4 * width};
  tensor.arguments.box = {width, 512 / width};
  tensor.arguments.swizzle = swizzle;
  Words expected;
  for (int word = 0; word < 512; ++word) {
    expected.push_back(1 + word / 32 * 32 + (lines[word / 32 % 8 * 9 + word % 32 / 4] - '0') * 4 + word % 4);
  }
  CHECK(load_box(tensor.arguments, "", {0, 0}, 512) == expected);
}

TEST_CASE("ptxsim: a tensor map may fill with NaN and round to tf32") {
  const ScopedHopper hopper;
  const DeviceVector memory(Words{0x3f800fff, 0x3f801001, 0xbf803000});
  const Words box = load_box({.address = memory.address(),
                              .type = CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
                              .sizes = {3},
                              .box = {4},
                              .fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA},
                             "", {0}, 4);
  CHECK(first(3, box) == Words{0x3f800000, 0x3f802000, 0xbf804000});
  CHECK(std::isnan(std::bit_cast<float>(box[3])));
}

// The corners are those that CUTLASS gives a convolution. The expected rows come from the convolution's definition.
TEST_CASE("ptxsim: an im2col load gathers one filter tap for consecutive output pixels, across rows and images") {
  struct Axis {
    int size, filter, padding, stride, dilation, tap;
    int outputs() const { return (size + 2 * padding - (filter - 1) * dilation - 1) / stride + 1; }
  };
  const std::size_t spatial = GENERATE(1, 2, 3);
  const int first_pixel = GENERATE(0, 5);
  const auto axes = first<Axis>(spatial, {{8, 3, 2, 2, 2, 2}, {4, 2, 1, 1, 1, 0}, {4, 3, 0, 1, 1, 1}});
  std::vector<std::uint64_t> sizes{10};
  for (const Axis& axis : axes) sizes.push_back(axis.size);
  sizes.push_back(2);
  CountingTensor tensor(sizes);
  constexpr int pixels = 96, channels = 8, first_channel = 4;
  tensor.arguments.box = {channels, pixels};
  std::vector<int> offsets;
  for (const Axis& axis : axes) {
    tensor.arguments.lower_corner.push_back(-axis.padding);
    tensor.arguments.upper_corner.push_back(axis.padding - (axis.filter - 1) * axis.dilation);
    offsets.push_back(axis.tap * axis.dilation);
    tensor.arguments.element_strides[offsets.size()] = axis.stride;
  }
  const auto input_of = [&](int pixel, int channel, bool has_tap) {
    std::vector<int> position{channel};
    for (const Axis& axis : axes) {
      const int output = std::exchange(pixel, pixel / axis.outputs()) % axis.outputs();
      position.push_back(output * axis.stride - axis.padding + (has_tap ? axis.tap * axis.dilation : 0));
    }
    position.push_back(pixel);
    return position;
  };
  Words expected;
  for (int i = 0; i < pixels * channels; ++i) {
    expected.push_back(tensor.at(input_of(first_pixel + i / channels, first_channel + i % channels, true)));
  }
  const std::vector<int> start = input_of(first_pixel, first_channel, false);
  CHECK(load_box(tensor.arguments, ".im2col", start, expected.size(), offsets) == expected);
}

TEST_CASE("ptxsim: the encoders refuse what cuda.h forbids, and take the nearest that it allows") {
  const ScopedHopper hopper;
  const auto check = [](const std::string& message, std::int64_t flaw, std::int64_t cure, auto change) {
    const auto outcome = [&](std::int64_t value) {
      MapArguments tensor{
          .sizes = {64, 64, 64, 64}, .strides = {256, 512, 1024, 2048, 4096}, .box = {8, 8, 8, 8, 1, 1}};
      change(tensor, value);
      CUtensorMap map;
      return describe(tensor.encode(&map));
    };
    CHECK_THAT(outcome(flaw), Contains("CUDA_ERROR_INVALID_VALUE") && Contains(message));
    CHECK_THAT(outcome(cure), Contains("CUDA_SUCCESS"));
  };
  using Map = MapArguments;
  check("tensorRank", 6, 5, [](Map& map, auto value) { map.sizes.resize(value, 1); });
  check("tensorDataType", 13, 12, [](Map& map, auto value) { map.type = CUtensorMapDataType(value); });
  check("globalAddress", 8, 16, [](Map& map, auto value) { map.address = value; });
  check("globalDim[1]", 0, 1, [](Map& map, auto value) { map.sizes[1] = value; });
  check("globalDim[3]", (1LL << 32) + 1, 1LL << 32, [](Map& map, auto value) { map.sizes[3] = value; });
  check("globalStrides[0]", 264, 272, [](Map& map, auto value) { map.strides[0] = value; });
  check("globalStrides[2]", 1LL << 40, (1LL << 40) - 16, [](Map& map, auto value) { map.strides[2] = value; });
  check("boxDim[1]", 257, 256, [](Map& map, auto value) { map.box[1] = value; });
  check("multiple of 16", 6, 4, [](Map& map, auto value) { map.box[0] = value; });
  check("elementStrides[2]", 9, 8, [](Map& map, auto value) { map.element_strides[2] = value; });
  check("oobFill", 5, 6, [](Map& map, auto value) {
    map.type = CUtensorMapDataType(value);
    map.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA;
  });
  check("inner size", 20, 16, [](Map& map, auto value) {
    map.box[0] = value;
    map.swizzle = CU_TENSOR_MAP_SWIZZLE_64B;
  });
  const auto im2col = [](Map& map) -> Map& {
    map.lower_corner = map.upper_corner = {0, 0, 0};
    return map;
  };
  check("tensorRank", 2, 3, [&](Map& map, auto value) { im2col(map).sizes.resize(value); });
  check("channelsPerPixel", 260, 256, [&](Map& map, auto value) { im2col(map).box[0] = value; });
  check("pixelsPerColumn", 1025, 1024, [&](Map& map, auto value) { im2col(map).box[1] = value; });
  check("pixelBoxLowerCorner[1]", -129, -128, [&](Map& map, auto value) { im2col(map).lower_corner[1] = value; });
  check("pixelBoxUpperCorner[2]", 16, 15, [&](Map& map, auto value) {
    im2col(map).upper_corner[2] = value;
    map.sizes.push_back(1);
  });
  check("bounding box is empty", -64, -63, [&](Map& map, auto value) { im2col(map).upper_corner[0] = value; });

  std::array<CUtensorMap, 2> maps{};
  auto* const misaligned = reinterpret_cast<CUtensorMap*>(&maps[0].opaque[4]);
  CHECK_THAT(describe(Map{.sizes = {4}, .box = {4}}.encode(misaligned)), Contains("the map's own address"));
}

}  // namespace
}  // namespace ptxsim::test

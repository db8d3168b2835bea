// Encoding tensor maps, under the rules that cuda.h states.
#include <cstring>

#include "driver/state.hpp"
#include "tensor_map.hpp"
#include "tensor_map_api.hpp"

namespace ptxsim {
namespace {

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

/// The arguments that both modes have.
struct TensorArguments {
  CUtensorMapDataType type;
  unsigned rank;
  void* address;
  const U64* sizes;
  const U64* strides;
  const unsigned* element_strides;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  CUtensorMapFloatOOBfill fill;
};

S64 in_range(std::string_view name, S64 value, S64 lowest, S64 highest) {
  if (value >= lowest && value <= highest) return value;
  fail(CUDA_ERROR_INVALID_VALUE, "tensor map: {} is {}, but must be from {} to {}", name, value, lowest, highest);
}

template <class T>
S64 entry_in_range(std::string_view name, const T* values, unsigned index, S64 lowest, S64 highest) {
  return in_range(fmt::format("{}[{}]", name, index), static_cast<S64>(not_null(values)[index]), lowest, highest);
}

U64 multiple_of(std::string_view name, U64 value, U64 unit) {
  if (value % unit == 0) return value;
  fail(CUDA_ERROR_INVALID_VALUE, "tensor map: {} is {}, but must be a multiple of {}", name, value, unit);
}

TensorMap describe_tensor(const TensorArguments& tensor, unsigned lowest_rank) {
  constexpr auto element_bytes = std::to_array<U8>({1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4});
  current();
  if (settings().architecture.number < 90) fail(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90");
  TensorMap map;
  map.element_bytes = element_bytes[in_range("tensorDataType", tensor.type, 0, element_bytes.size() - 1)];
  map.rounds_to_tf32 = tensor.type >= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  map.rank = in_range("tensorRank", tensor.rank, lowest_rank, TensorMap::most_axes);
  map.address = multiple_of("globalAddress", reinterpret_cast<std::uintptr_t>(tensor.address), 16);
  map.strides[0] = map.element_bytes;
  for (unsigned axis = 0; axis < map.rank; ++axis) {
    map.last_index[axis] = entry_in_range("globalDim", tensor.sizes, axis, 1, S64{1} << 32) - 1;
    map.element_strides[axis] = entry_in_range("elementStrides", tensor.element_strides, axis, 1, 8);
    if (axis == 0) continue;
    const S64 stride = entry_in_range("globalStrides", tensor.strides, axis - 1, 0, (S64{1} << 40) - 1);
    map.strides[axis] = multiple_of(fmt::format("globalStrides[{}]", axis - 1), stride, 16);
  }
  if (in_range("interleave", tensor.interleave, 0, CU_TENSOR_MAP_INTERLEAVE_32B) != CU_TENSOR_MAP_INTERLEAVE_NONE) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "tensor map: interleaved layouts are not simulated");
  }
  map.swizzle_bytes = 16 << in_range("swizzle", tensor.swizzle, 0, CU_TENSOR_MAP_SWIZZLE_128B);
  in_range("l2Promotion", tensor.promotion, 0, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  map.fills_with_nan = in_range("oobFill", tensor.fill, 0, tensor.type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 ? 1 : 0) != 0;
  return map;
}

void write_map(CUtensorMap* destination, const TensorMap& map) {
  constexpr std::string_view name = "the box's inner size in bytes";
  const U64 inner_bytes = multiple_of(name, map.box[0] * map.element_bytes, 16);
  if (map.swizzle_bytes != 16) in_range(name, static_cast<S64>(inner_bytes), 16, map.swizzle_bytes);
  multiple_of("the map's own address", reinterpret_cast<std::uintptr_t>(host_bytes(destination)), 64);
  destination->opaque.fill(0);
  std::memcpy(destination->opaque.data(), &map, sizeof(map));
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, unsigned rank, void* address,
                                const std::uint64_t* sizes, const std::uint64_t* strides, const unsigned* box,
                                const unsigned* element_strides, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  return guarded([&] {
    TensorMap result = describe_tensor(
        {type, rank, address, sizes, strides, element_strides, interleave, swizzle, promotion, fill}, 1);
    for (unsigned axis = 0; axis < rank; ++axis) result.box[axis] = entry_in_range("boxDim", box, axis, 1, 256);
    write_map(map, result);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, unsigned rank, void* address,
                                 const std::uint64_t* sizes, const std::uint64_t* strides, const int* lower_corner,
                                 const int* upper_corner, unsigned channels, unsigned pixels,
                                 const unsigned* element_strides, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                 CUtensorMapFloatOOBfill fill) {
  return guarded([&] {
    TensorMap result = describe_tensor(
        {type, rank, address, sizes, strides, element_strides, interleave, swizzle, promotion, fill}, 3);
    result.is_im2col = true;
    result.box[0] = in_range("channelsPerPixel", channels, 1, 256);
    result.box[1] = in_range("pixelsPerColumn", pixels, 1, 1024);
    const S64 reach = S64{1} << (16 / (rank - 2) - 1);  // The spatial axes share 16 bits.
    for (unsigned axis = 1; axis + 1 < rank; ++axis) {
      const S64 lower = entry_in_range("pixelBoxLowerCorner", lower_corner, axis - 1, -reach, reach - 1);
      const S64 upper = entry_in_range("pixelBoxUpperCorner", upper_corner, axis - 1, -reach, reach - 1);
      if (lower > result.last_index[axis] + upper) {
        fail(CUDA_ERROR_INVALID_VALUE, "tensor map: the bounding box is empty along axis {}", axis);
      }
      result.lower_corner[axis] = static_cast<S16>(lower);
      result.upper_corner[axis] = static_cast<S16>(upper);
    }
    write_map(map, result);
  });
}

}  // namespace ptxsim

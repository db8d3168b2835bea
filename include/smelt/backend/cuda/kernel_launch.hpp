// One launch of a kernel, in the form that the driver takes it.
#pragma once

#include <algorithm>

#include "smelt/backend/backend.hpp"
#include "smelt/backend/cuda/driver.hpp"
#include "smelt/core/small_array.hpp"

namespace smelt::backend::cuda {

inline constexpr std::size_t most_tensor_maps = 16;
inline constexpr std::size_t most_tensor_map_axes = 5;

/// Throws unless the driver can encode the maps. It checks their numbers itself.
inline void check_tensor_maps(const Driver& api, const core::Vector<core::TensorMap>& maps) {
  core::ensure(maps.size() <= most_tensor_maps, "a kernel has at most 16 tensor maps");
  for (const core::TensorMap& map : maps) {
    if (api.cuTensorMapEncodeTiled == nullptr || api.cuTensorMapEncodeIm2col == nullptr) {
      core::fail("a kernel uses the tensor memory accelerator, which needs a driver for CUDA 12.0 or newer");
    }
    const std::size_t rank = map.extents.size();
    const std::size_t spatial = map.is_im2col() ? rank - 2 : 0;
    core::ensure(rank <= most_tensor_map_axes && map.strides.size() + 1 == rank &&
                     map.box.size() == (map.is_im2col() ? 2 : rank) && map.steps.size() == spatial &&
                     map.lower_corner.size() == spatial && map.upper_corner.size() == spatial,
                 "a tensor map's lists agree with its rank");
    core::ensure(core::is_byte(map.dtype) || core::is_narrow_float(map.dtype) || map.dtype == DType::f32,
                 "a tensor map is of bytes, f16, bf16 or f32");
  }
}

inline void encode_tensor_map(const Driver& api, const core::TensorMap& map, std::uint64_t pointer,
                              Driver::EncodedTensorMap& encoded) {
  const auto rank = static_cast<std::uint32_t>(map.extents.size());
  const int type = map.dtype == DType::f16    ? Driver::tensor_map_f16
                   : map.dtype == DType::bf16 ? Driver::tensor_map_bf16
                   : core::is_byte(map.dtype) ? Driver::tensor_map_u8
                                              : Driver::tensor_map_tf32;
  void* const start = reinterpret_cast<void*>(pointer + map.offset);
  std::uint64_t extents[most_tensor_map_axes] = {};
  std::uint64_t strides[most_tensor_map_axes] = {};
  std::uint32_t box[most_tensor_map_axes] = {};
  std::uint32_t steps[most_tensor_map_axes] = {1, 1, 1, 1, 1};
  std::copy(map.extents.begin(), map.extents.end(), extents);
  std::copy(map.strides.begin(), map.strides.end(), strides);
  std::copy(map.box.begin(), map.box.end(), box);
  std::copy(map.steps.begin(), map.steps.end(), steps + 1);
  const int status = map.is_im2col() ? api.cuTensorMapEncodeIm2col(
                                           &encoded, type, rank, start, extents, strides, map.lower_corner.begin(),
                                           map.upper_corner.begin(), box[0], box[1], steps, Driver::interleave_none,
                                           Driver::swizzle_128, Driver::l2_promotion_128, Driver::fill_with_zeros)
                                     : api.cuTensorMapEncodeTiled(&encoded, type, rank, start, extents, strides, box,
                                                                  steps, Driver::interleave_none, Driver::swizzle_128,
                                                                  Driver::l2_promotion_128, Driver::fill_with_zeros);
  api.check(status, "encoding a tensor map");

  // Drivers up to CUDA 13.1 set a bit that is wrong for a tensor under 128 KiB. CUTLASS clears it in both modes.
  std::int64_t bytes = map.extents[0] * size_of(map.dtype);
  for (std::size_t axis = 1; axis < rank; ++axis) bytes += (map.extents[axis] - 1) * map.strides[axis - 1];
  if (api.version <= 13010 && bytes < 128 << 10) encoded.words[1] &= ~(std::uint64_t{1} << 21);
}

/// A kernel's parameters are its arguments, and then its tensor maps by value. The context must be current.
class KernelLaunch {
 public:
  KernelLaunch(const Driver& api, Entry entry, const Grid& grid, std::span<std::uint64_t> arguments)
      : api_(api), entry_(entry), grid_(grid), parameters_(arguments.size() + grid.tensor_maps.size()) {
    for (std::size_t i = 0; i < arguments.size(); ++i) parameters_[i] = &arguments[i];
    for (std::size_t i = 0; i < grid.tensor_maps.size(); ++i) {
      encode_tensor_map(api, grid.tensor_maps[i], arguments[grid.tensor_maps[i].argument], maps_[i]);
      parameters_[arguments.size() + i] = &maps_[i];
    }
  }

  /// It points into this object.
  Driver::KernelNode as_node() {
    return {entry_,
            {static_cast<unsigned>(grid_.tasks), 1, 1},
            {static_cast<unsigned>(grid_.threads), 1, 1},
            static_cast<unsigned>(grid_.shared_bytes),
            parameters_.span().data()};
  }

  /// With `overlaps`, this is a programmatic dependent launch: it may start before the kernel before it has ended.
  void queue(Stream stream, bool overlaps) {
    const auto blocks = static_cast<unsigned>(grid_.tasks);
    const auto threads = static_cast<unsigned>(grid_.threads);
    const auto shared_bytes = static_cast<unsigned>(grid_.shared_bytes);
    void** const parameters = parameters_.span().data();
    Driver::LaunchAttribute attribute{.id = Driver::launch_programmatic_serialization, .value = 1};
    const Driver::LaunchConfig config{{blocks, 1, 1}, {threads, 1, 1}, shared_bytes, stream, &attribute, 1};
    api_.check(
        overlaps ? api_.cuLaunchKernelEx(&config, entry_, parameters, nullptr)
                 : api_.cuLaunchKernel(entry_, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, parameters, nullptr),
        "launching a kernel");
  }

 private:
  Driver::EncodedTensorMap maps_[most_tensor_maps];
  const Driver& api_;
  Entry entry_;
  const Grid& grid_;
  core::SmallArray<void*> parameters_;
};

}  // namespace smelt::backend::cuda

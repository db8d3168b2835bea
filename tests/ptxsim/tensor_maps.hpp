// Tensors on the device and their tensor maps.
#pragma once

#include <bit>

#include "harness.hpp"
#include "tensor_map_api.hpp"

namespace ptxsim::test {

/// Makes an sm_90 device's context current for as long as it lives.
struct ScopedHopper {
  ScopedSetting architecture{"PTXSIM_ARCH", "sm_90"};
  ScopedContext context;
};

template <class T>
class DeviceVector {
 public:
  explicit DeviceVector(const std::vector<T>& values) : size_(values.size()) {
    require_success(cuMemAlloc_v2(&address_, size_ * sizeof(T)));
    require_success(cuMemcpyHtoD_v2(address_, values.data(), size_ * sizeof(T)));
  }
  DeviceVector(const DeviceVector&) = delete;
  DeviceVector& operator=(const DeviceVector&) = delete;
  ~DeviceVector() { cuMemFree_v2(address_); }

  CUdeviceptr address() const { return address_; }
  std::vector<T> read() const {
    std::vector<T> values(size_);
    require_success(cuMemcpyDtoH_v2(values.data(), address_, size_ * sizeof(T)));
    return values;
  }

 private:
  std::size_t size_;
  CUdeviceptr address_ = 0;
};

/// The arguments of either encoder. Axis 0 is the innermost.
struct MapArguments {
  CUdeviceptr address = 0;
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT32;
  std::vector<std::uint64_t> sizes{};
  std::vector<std::uint64_t> strides{};
  std::vector<unsigned> box{};  ///< For im2col, the channels and the pixels.
  std::vector<unsigned> element_strides = std::vector(6, 1U);
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE;
  CUtensorMapFloatOOBfill fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  std::vector<int> lower_corner{};  ///< Empty in tile mode.
  std::vector<int> upper_corner{};

  CUresult encode(CUtensorMap* map) const {
    void* const pointer = reinterpret_cast<void*>(address);
    if (lower_corner.empty()) {
      return cuTensorMapEncodeTiled(map, type, sizes.size(), pointer, sizes.data(), strides.data(), box.data(),
                                    element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                    CU_TENSOR_MAP_L2_PROMOTION_L2_128B, fill);
    }
    return cuTensorMapEncodeIm2col(map, type, sizes.size(), pointer, sizes.data(), strides.data(), lower_corner.data(),
                                   upper_corner.data(), box[0], box[1], element_strides.data(),
                                   CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE, fill);
  }

  CUtensorMap map() const {
    CUtensorMap result{};
    require_success(encode(&result));
    return result;
  }
};

/// For a dense matrix. As in Triton, a box's rows are cut to 128 bytes and the swizzle is as wide as they are.
template <class T>
CUtensorMap matrix_map(const DeviceVector<T>& matrix, std::array<unsigned, 2> shape, std::array<unsigned, 2> box) {
  const unsigned row_bytes = std::min<unsigned>(box[1] * sizeof(T), 128);
  return MapArguments{.address = matrix.address(),
                      .type = sizeof(T) == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
                      .sizes = {shape[1], shape[0]},
                      .strides = {shape[1] * sizeof(T)},
                      .box = {row_bytes / unsigned{sizeof(T)}, box[0]},
                      .swizzle = static_cast<CUtensorMapSwizzle>(std::countr_zero(row_bytes / 16))}
      .map();
}

}  // namespace ptxsim::test

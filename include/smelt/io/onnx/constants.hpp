// Small tensors, between numbers on the host and constants on a device.
#pragma once

#include <unordered_map>

#include "smelt/any.hpp"
#include "smelt/core/host_elements.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/io/elements.hpp"

namespace smelt::io::onnx {

using Numbers = core::Vector<core::Number>;

inline core::ArrayHandle array_of(DType dtype, const Shape& shape, const Numbers& numbers) {
  return core::generate_array(dtype, shape, [&](std::int64_t position) { return numbers[position]; });
}

inline Numbers numbers_of(const core::ArrayHandle& array) {
  const core::ArrayHandle host = contiguous_on(Device::cpu(), array);
  const core::Pin pin(host->paged);
  Numbers numbers(host->shape.numel());
  for (std::int64_t position = 0; position < std::ssize(numbers); ++position)
    numbers[position] = element_of(*host, position);
  return numbers;
}

/// Equal tensors become one constant, so that imports for different shapes share it and what is packed from it.
class ConstantPool {
 public:
  explicit ConstantPool(Device device) : device_(device), anchor_(place(array_of(DType::u8, {}, Numbers(1)))) {}

  Device device() const { return device_; }
  /// A constant that lives as long as the pool, or what is imported with it.
  const core::ArrayHandle& anchor() const { return anchor_; }

  /// Takes a constant on the device, or a contiguous array on the host.
  core::ArrayHandle place(const core::ArrayHandle& array) {
    if (array->constant_id != 0 && array->device == device_) return array;
    const std::string key = core::format("{}{}", array->dtype, array->shape).append(bytes_of(*array));
    {
      const std::lock_guard lock(mutex_);
      if (auto placed = placed_[key].lock()) return placed;
    }
    core::ArrayHandle placed = expr::freeze(*contiguous_on(device_, array));
    const std::lock_guard lock(mutex_);
    placed_[key] = placed;
    return placed;
  }

  void forget_unused() {
    const std::lock_guard lock(mutex_);
    std::erase_if(placed_, [](const auto& entry) { return entry.second.expired(); });
  }

 private:
  Device device_;
  core::Mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const core::Array>> placed_;
  core::ArrayHandle anchor_;
};

}  // namespace smelt::io::onnx

#pragma once

#include <string>
#include <string_view>

#include "smelt/core/format.hpp"
#include "smelt/core/settings.hpp"

namespace smelt {

/// Where a tensor lives, and so where expressions of it run.
class Device {
 public:
  static constexpr Device cpu() { return Device(-1); }
  static Device cuda(int index = 0);
  /// `cpu`, `cuda` or `cuda:N`.
  static Device parse(std::string_view name);
  /// Where new tensors go: the device that SMELT_DEVICE names, or else the CPU.
  static Device by_default();
  /// The device that SMELT_DEVICE names, or else a GPU where there is one, or else the CPU.
  static Device best();

  constexpr bool is_cpu() const { return ordinal_ < 0; }
  constexpr bool is_cuda() const { return ordinal_ >= 0; }
  /// The CUDA device's number; 0 for the CPU.
  constexpr int index() const { return is_cpu() ? 0 : ordinal_; }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  constexpr explicit Device(int ordinal) : ordinal_(ordinal) {}

  int ordinal_;
};

std::string to_string(Device device);

namespace core {

/// Tells devices apart in a key.
constexpr int number_of(Device device) { return device.is_cpu() ? -1 : device.index(); }

}  // namespace core

}  // namespace smelt

template <>
struct fmt::formatter<smelt::Device> : smelt::core::ToStringFormatter {};

#ifndef SMELT_COMPILED
#include "smelt/core/device.ipp"
#endif

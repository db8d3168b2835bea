#pragma once

#include "smelt/core/device.hpp"

namespace smelt {
namespace core {

inline Device parse_device(std::string_view source, std::string_view name) {
  constexpr std::string_view numbered = "cuda:";
  if (name == "cpu") return Device::cpu();
  if (name == "cuda") return Device::cuda();
  if (name.starts_with(numbered)) {
    if (const auto index = parse_count(name.substr(numbered.size()))) return Device::cuda(*index);
  }
  fail("{}: '{}' is not a device; use cpu, cuda or cuda:N", source, name);
}

}  // namespace core

SMELT_INLINE Device Device::cuda(int index) {
  if (index < 0) core::fail("Device::cuda: the index {} is negative", index);
  return Device(index);
}

SMELT_INLINE Device Device::parse(std::string_view name) { return core::parse_device("Device::parse", name); }

SMELT_INLINE Device Device::by_default() {
  static const Device device = core::parse_device("SMELT_DEVICE", core::environment("SMELT_DEVICE").value_or("cpu"));
  return device;
}

SMELT_INLINE std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : core::format("cuda:{}", device.index());
}

}  // namespace smelt

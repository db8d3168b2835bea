// The device's address space.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "types.hpp"

namespace ptxsim {

/// Fresh memory is filled with this, which reads as a NaN in every floating-point format.
inline constexpr std::byte poison{0xff};

/// Device addresses start here. They are not canonical on the host, so the host cannot dereference one by mistake.
inline constexpr U64 first_device_address = U64{0xd0} << 48;

constexpr bool is_device_address(U64 address) { return address >= first_device_address && address >> 56 == 0; }

/// Each space other than the global one appears in the generic space as a window that starts here.
constexpr U64 window_of(Space space) {
  return space == Space::global || space == Space::generic ? 0 : (0xe0 + static_cast<U64>(space)) << 48;
}

constexpr Space space_of(U64 generic_address) {
  for (const Space space : {Space::shared, Space::local, Space::constant, Space::parameter}) {
    if (generic_address >> 48 == window_of(space) >> 48) return space;
  }
  return Space::global;
}

/// A range of device addresses and the host memory behind it.
struct Region {
  U64 address = 0;
  U64 size = 0;
  std::byte* data = nullptr;
  std::byte* unwritten = nullptr;  ///< Beside `data`: zero where that has been written. Null if all of it has.
  U64 lane_stride = 0;             ///< Not zero for local memory, of which each lane has its own.

  bool contains(U64 start, U64 bytes) const { return bytes <= size && start - address <= size - bytes; }
  std::byte* at(U64 start) const { return data + (start - address); }

  /// For the host, which is about to write all these bytes.
  std::byte* overwrite(U64 start, U64 bytes) const;

  /// What was unwritten at the source is so at the destination.
  void copy_from(U64 start, const Region& source, U64 source_start, U64 bytes) const;
};

/// The host memory of a space that starts out unwritten.
class Storage {
 public:
  explicit Storage(U64 bytes) : bytes_(2 * bytes, poison) {}

  U64 size() const { return bytes_.size() / 2; }
  Region region(U64 address) { return {address, size(), bytes_.data(), bytes_.data() + size()}; }
  void forget();

 private:
  std::vector<std::byte> bytes_;
};

/// The allocations of one device. No address is used twice, or by two devices, so a stale pointer always faults.
class GlobalMemory {
 public:
  explicit GlobalMemory(int device) : next_address_(first_device_address + (static_cast<U64>(device) << 46)) {}

  Region allocate(U64 bytes);

  /// False if no allocation starts at `address`.
  bool release(U64 address);
  void release_all();

  /// The last allocation that starts at or before `address`, or else an empty region.
  Region nearest(U64 address);

 private:
  std::map<U64, Storage> allocations_;
  U64 next_address_;
  U64 bytes_in_use_ = 0;
};

}  // namespace ptxsim

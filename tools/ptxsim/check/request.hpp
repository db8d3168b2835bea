// A warp's access to one region, as the checks see it.
#pragma once

#include <cstring>
#include <string_view>

#include "execute/memory.hpp"
#include "execute/warp.hpp"

namespace ptxsim {

using LanePointers = std::array<std::byte*, warp_size>;

/// What each lane stores, in the first bytes.
using LaneValues = std::array<std::array<std::byte, widest_access>, warp_size>;

/// Only two loads, or two atomics, may touch the same bytes in no particular order.
constexpr bool conflict(Access a, Access b) { return a != b || a == Access::store; }

inline constexpr std::array all_accesses = {Access::load, Access::store, Access::atomic};

/// Calls `function` with the width as a constant, so that a copy of that many bytes is one move.
template <class Function>
void with_width(U32 bytes, Function function) {
  switch (bytes) {
    case 1: return function(std::integral_constant<U32, 1>{});
    case 2: return function(std::integral_constant<U32, 2>{});
    case 4: return function(std::integral_constant<U32, 4>{});
    case 8: return function(std::integral_constant<U32, 8>{});
    default: return function(std::integral_constant<U32, widest_access>{});
  }
}

/// The thread and the line of an access.
class Site {
 public:
  Site() = default;
  Site(U32 thread, int line) : bits_(static_cast<U32>(line) << thread_bits | thread) {}

  U32 thread() const { return bits_ & ((1 << thread_bits) - 1); }
  U32 warp() const { return thread() / warp_size; }
  U32 line() const { return bits_ >> thread_bits; }

  /// Another lane's site, given lane 0's.
  Site plus(int lane) const { return {thread() + lane, static_cast<int>(line())}; }

 private:
  static constexpr int thread_bits = 10;
  U32 bits_ = 0;
};

struct Request {
  Warp& warp;
  const Step& step;
  Access access;
  U32 bytes;
  LanePointers& pointers;
  const LaneValues* values = nullptr;  ///< Of a store.
  const Lanes* lengths = nullptr;      ///< Of a load that may stop short of `bytes`.

  // In a bulk copy the lanes stand for pieces, which all belong to one thread.
  const std::array<U64, warp_size>* addresses = nullptr;
  int issuer = 0;

  // Those of the lanes that share a region.
  Mask lanes = 0;
  Space space = Space::generic;
  Region region{};
  Block* peer = nullptr;  ///< The other block of the cluster whose shared memory that is.

  U64 address(int lane) const {
    if (addresses != nullptr) return (*addresses)[lane];
    const Lanes* base = &warp[step.operands[0]];
    if (step.has_short_address) return static_cast<U32>(base[0][lane] + step.immediate);
    return (U64{base[1][lane]} << 32 | base[0][lane]) + step.immediate;
  }

  U64 offset(int lane) const { return pointers[lane] - region.data; }
  U32 length(int lane) const { return lengths != nullptr ? (*lengths)[lane] : bytes; }
  int owner(int lane) const { return addresses != nullptr ? issuer : lane; }
  Site site(int lane) const { return {static_cast<U32>(warp.index() * warp_size + owner(lane)), step.line}; }

  void store(int lane) const {
    with_width(bytes, [&](auto width) {
      std::memcpy(pointers[lane], (*values)[lane].data(), width);
      std::memset(region.unwritten + offset(lane), 0, width);
    });
  }

  /// Whether an earlier access, of the `earlier_bytes` at `earlier_offset`, matters even though it overlaps. Threads
  /// that store the same value do no harm, and compilers rely on that.
  bool clashes(int lane, Access earlier, U64 earlier_offset, U32 earlier_bytes) const;

  [[noreturn]] void fault(int lane, CUresult code, std::string_view problem) const;
};

/// Accesses are aligned to their width, so the checks keep a cell for each place and width, and are exact to the byte
/// at the cost of one cell for each access. This visits those of the `widths` (ored together) that overlap a lane's.
template <class Visit>
void for_each_overlap(const Request& request, int lane, U32 widths, Visit visit) {
  const U64 first = request.offset(lane);
  const U64 last = first + request.length(lane) - 1;
  for (; widths != 0; widths &= widths - 1) {
    const int level = std::countr_zero(widths);
    for (U64 index = first >> level; index <= last >> level; ++index) visit(level, index);
  }
}

/// Faults if a lane reads a byte that nothing has written.
void require_written(const Request& request);

}  // namespace ptxsim

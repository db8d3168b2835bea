// From the addresses in a warp's registers to host memory. Every access of every instruction passes through here.
#pragma once

#include "check/async_accesses.hpp"
#include "check/request.hpp"

namespace ptxsim {

/// Checks that each active lane may load or update `bytes` bytes at the step's first operand plus its immediate, and
/// faults if not. The pointers of inactive lanes mean nothing.
void locate(Warp& warp, const Step& step, Mask active, Access access, U32 bytes, LanePointers& pointers);

/// Like a load, but each lane reads only the first `lengths[lane]` bytes, of which there is at least one.
void locate_prefixes(Warp& warp, const Step& step, Mask active, U32 bytes, const Lanes& lengths,
                     LanePointers& pointers);

/// Checks a store likewise, and carries it out.
void store_lanes(Warp& warp, const Step& step, Mask active, U32 bytes, const LaneValues& values);

/// Checks an access of the async proxy, and returns the start of shared memory. The caller must write what it stores.
std::byte* locate_chunks(const AsyncRequest& request);

/// A part of a bulk copy: a generic address, and an offset in the buffer at the other end.
struct Piece {
  U64 address;
  U32 offset;
  U32 length;
};

/// Loads or stores for one thread. Each piece is an access of `bytes` bytes, though a load may be shorter.
void move_pieces(Warp& warp, const Step& step, int lane, Access access, U32 bytes, std::span<const Piece> pieces,
                 std::byte* buffer);

}  // namespace ptxsim

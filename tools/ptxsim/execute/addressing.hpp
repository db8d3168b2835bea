// From the addresses in a warp's registers to host memory. Every access of every instruction passes through here.
#pragma once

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

}  // namespace ptxsim

// From the addresses in a warp's registers to host memory. Every access of every instruction passes through here.
#pragma once

#include <array>
#include <cstddef>

#include "execute/warp.hpp"

namespace ptxsim {

enum class Access { load, store, atomic };

using LanePointers = std::array<std::byte*, warp_size>;

/// Checks that each active lane may access `bytes` bytes at the step's first operand plus its immediate, and faults
/// if not. The pointers of inactive lanes mean nothing.
void locate(Warp& warp, const Step& step, Mask active, Access access, U32 bytes, LanePointers& pointers);

}  // namespace ptxsim

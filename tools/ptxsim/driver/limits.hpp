// The limits that all the simulated architectures share.
#pragma once

#include "types.hpp"

namespace ptxsim::limits {

inline constexpr U64 blocks_per_cluster = 8;
inline constexpr U64 threads_per_block = 1024;
inline constexpr Dim3 block_shape{1024, 1024, 64};
inline constexpr Dim3 grid_shape{0x7fffffff, 65535, 65535};
inline constexpr U64 registers = 65536;

/// For static shared memory, and for dynamic unless the kernel opts in to more.
inline constexpr U64 shared_bytes = 48 * 1024;
inline constexpr U64 constant_bytes = 64 * 1024;
inline constexpr U64 local_bytes = 512 * 1024;
inline constexpr U64 parameter_bytes = 4096;

/// From PTX 8.1 on.
inline constexpr U64 large_parameter_bytes = 32764;

}  // namespace ptxsim::limits

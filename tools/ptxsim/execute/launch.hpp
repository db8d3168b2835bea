#pragma once

#include <cstddef>
#include <span>

#include "execute/memory.hpp"
#include "execute/touches.hpp"
#include "kernel.hpp"

namespace ptxsim {

struct Launch {
  const Kernel& kernel;
  GlobalMemory& memory;
  Dim3 grid_shape;
  Dim3 block_shape;
  U32 dynamic_shared_bytes;
  std::span<std::byte> parameters;
  bool is_checked;  ///< For races, unwritten memory and divergent barriers. Addresses always are.
  U32 sample;       ///< The most blocks or clusters that run, or 0 for all.
};

/// Runs every block, spread over the host's cores. If several fault, it throws the fault of the first.
std::vector<Touch> run(const Launch& launch);

}  // namespace ptxsim

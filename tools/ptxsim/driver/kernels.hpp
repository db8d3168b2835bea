// A kernel's launch as an operation, which a stream runs or a graph keeps.
#pragma once

#include "driver/state.hpp"

namespace ptxsim {

/// Checks the launch against the current context, and copies its arguments.
Operation kernel_operation(const CUDA_KERNEL_NODE_PARAMS& call);

}  // namespace ptxsim

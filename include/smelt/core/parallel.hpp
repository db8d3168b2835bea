#pragma once

#include <cstddef>

#include "smelt/core/config.hpp"
#include "smelt/core/function_ref.hpp"

namespace smelt::core {

/// Does jobs 0 to `count` - 1 on the calling thread and on others that live no longer than the call. Unlike a kernel's
/// tasks, jobs may wait and throw. After an exception no more are begun, and it is rethrown here.
void run_in_parallel(std::size_t count, std::size_t threads, FunctionRef<void(std::size_t)> job);

}  // namespace smelt::core

#ifndef SMELT_COMPILED
#include "smelt/core/parallel.ipp"
#endif

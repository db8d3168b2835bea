// Data parallelism over MPI, and all of nn.hpp. It needs MPI's header and library, which mpicxx supplies.
#pragma once

// clang-format off
#include "smelt/nn.hpp"

#include "smelt/interop/mpi/collectives.hpp"
#include "smelt/interop/mpi/communicator.hpp"
#include "smelt/interop/mpi/sync_batch_norm.hpp"
// clang-format on

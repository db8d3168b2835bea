// What the host processor can do, found without LLVM.
#pragma once

#include "smelt/backend/backend.hpp"

namespace smelt::backend::cpu {

/// SMELT_THREADS and SMELT_CPU override what is found.
Description describe_host();

/// Whether this processor runs the code for an architecture, with the extensions in its name.
bool host_runs(std::string_view name);

}  // namespace smelt::backend::cpu

#ifndef SMELT_COMPILED
#include "smelt/backend/cpu/host.ipp"
#endif

// Gets a contraction's factors into a form that tensor cores can be fed from: vectors of 16 bytes, along either the
// depth or the factor's own side. A factor that is in no such form, as an NCHW image under a window or one with three
// channels is not, is repacked by a kernel of its own.
#pragma once

#include "smelt/schedule/gpu/gemm/gemm.hpp"

namespace smelt::schedule::gpu {

/// How a factor reaches shared memory.
struct Route {
  bool is_along_depth = true;      // the way in which its vectors run
  std::optional<fuse::Term> load;  // if it is copied as it is; if not, it is computed in registers
};

/// Empty if the factor must be repacked.
std::optional<Route> route_of(const Gemm& gemm, fuse::TermId factor, const Variables& side);

/// Empty if the kernel is not for this target's tensor cores.
std::optional<Gemm> for_tensor_cores(const fuse::Kernel& kernel, const Target& target, bool stores_prologues = false);

}  // namespace smelt::schedule::gpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/gpu/gemm/operand_routes.ipp"
#endif

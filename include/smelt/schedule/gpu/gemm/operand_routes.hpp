// Gets a contraction's operands into a form that tensor cores can be fed from: vectors of 16 bytes, along either K or
// the operand's own side. An operand that is in no such form, as an NCHW image under a window or one with three
// channels is not, is packed by a kernel of its own.
#pragma once

#include "smelt/schedule/gpu/gemm/gemm.hpp"
#include "smelt/schedule/gpu/operands.hpp"

namespace smelt::schedule::gpu {

/// How an operand reaches shared memory.
struct Route {
  bool is_k_major = true;          // its vectors run along K, and not along its own side
  std::optional<fuse::Term> load;  // if it is copied as it is; if not, it is computed in registers
  std::optional<Fill> fill = {};   // a copy pads only with zeros, so this is stored in its place
};

/// Empty if the operand must be packed.
std::optional<Route> route_of(const Gemm& gemm, fuse::Operand operand);

inline bool copies_both_operands(const Gemm& gemm) {
  return route_of(gemm, fuse::Operand::a)->load && route_of(gemm, fuse::Operand::b)->load;
}

/// Empty if the target has no instruction of that kind for the kernel. `wgmma` takes both operands straight from shared
/// memory, so for it any prologue runs in a launch of its own.
std::optional<Gemm> for_tensor_cores(const fuse::Kernel& kernel, const Target& target, MatrixInstruction::Kind kind);

/// On `mma.sync` if it can be, or else in fused multiply-adds.
Gemm as_gemm(const fuse::Kernel& kernel, const Target& target);

}  // namespace smelt::schedule::gpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/gpu/gemm/operand_routes.ipp"
#endif

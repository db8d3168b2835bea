// The instructions that are written as PTX, since LLVM's intrinsics for them change between its versions.
#pragma once

#include <cstdlib>
#include <string>

#include "smelt/codegen/cluster_ptx.hpp"
#include "smelt/codegen/hopper_ptx.hpp"
#include "smelt/codegen/matrix_ptx.hpp"
#include "smelt/core/error.hpp"
#include "smelt/ir/loop_ir.hpp"

namespace smelt::codegen {

/// The part of an access's constant offset that its PTX text holds: LLVM cannot fold one into inline assembly.
inline std::int64_t folded_elements(const ir::Instruction& access) {
  constexpr std::int64_t most = 1 << 20;
  const bool folds = access.opcode == ir::Opcode::cp_async && std::abs(access.offset) < most;
  return folds ? access.offset : 0;
}

inline InlinePtx inline_ptx(const ir::Instruction& instruction, const ir::Function& function) {
  using ir::Opcode;
  switch (instruction.opcode) {
    case Opcode::quick_exp2:
      return {core::format("ex2.approx{}.f32 $0, $1;", instruction.flushes_subnormals ? ".ftz" : ""), "=f,f", false};
    case Opcode::quick_reciprocal: return {"rcp.approx.ftz.f32 $0, $1;", "=f,f", false};
    case Opcode::quick_divide: return {"div.full.f32 $0, $1, $2;", "=f,f,f", false};
    case Opcode::prefetch: return {"prefetch.global.L2 [$0];", "l", true, true};
    case Opcode::cp_async_commit: return {"cp.async.commit_group;", "~{memory}"};
    case Opcode::cp_async_wait:
      return {core::format("cp.async.wait_group {};", instruction.pending_groups), "~{memory}"};
    case Opcode::cp_async: {
      const bool has_count = instruction.operands.size() > 2;
      return {core::format("cp.async.{}.shared.global [$1+{}], [$0+{}], 16{};", instruction.keeps_in_l1 ? "ca" : "cg",
                           instruction.shared_offset, folded_elements(instruction) * size_of(instruction.type.dtype),
                           has_count ? ", $2" : ""),
              has_count ? "l,r,r,~{memory}" : "l,r,~{memory}", true, true};
    }
    case Opcode::ldmatrix:
      return {core::format("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{$0, $1, $2, $3}}, [$4+{}];",
                           instruction.transposes ? ".trans" : "", instruction.shared_offset),
              "=r,=r,=r,=r,r,~{memory}"};
    case Opcode::mma: return mma_sync_ptx(*instruction.matrix);
    case Opcode::cluster_rank: return {"mov.u32 $0, %cluster_ctarank;", "=r", false};
    case Opcode::cluster_arrive:
      return {instruction.is_relaxed ? "barrier.cluster.arrive.relaxed;" : "barrier.cluster.arrive;", "~{memory}"};
    case Opcode::cluster_wait: return {"barrier.cluster.wait;", "~{memory}"};
    case Opcode::load_from_peer:
    case Opcode::store_to_peer: return peer_access_ptx(instruction);
    default: return hopper_ptx(instruction, function);
  }
}

}  // namespace smelt::codegen

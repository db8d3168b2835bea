// The instructions that are written as PTX, since LLVM's intrinsics for them change between its versions.
#pragma once

#include <cstdlib>
#include <string>

#include "smelt/codegen/cluster_ptx.hpp"
#include "smelt/codegen/hopper_ptx.hpp"
#include "smelt/core/error.hpp"
#include "smelt/schedule/loop_ir.hpp"

namespace smelt::codegen {

/// The part of an access's constant offset that its PTX text holds: LLVM cannot fold one into inline assembly.
inline std::int64_t folded_elements(const schedule::Instruction& access) {
  constexpr std::int64_t most = 1 << 20;
  const bool folds = access.opcode == schedule::Opcode::copy_async && std::abs(access.number.integer) < most;
  return folds ? access.number.integer : 0;
}

inline InlinePtx multiply_matrices_ptx(DType dtype) {
  return {core::format("mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32 "
                       "{{$0, $1, $2, $3}}, {{$4, $5, $6, $7}}, {{$8, $9}}, {{$10, $11, $12, $13}};",
                       32 / size_of(dtype), dtype == DType::f32 ? "tf32" : to_string(dtype)),
          "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f"};
}

inline InlinePtx inline_ptx(const schedule::Instruction& instruction, const schedule::Function& function) {
  using schedule::Opcode;
  switch (instruction.opcode) {
    case Opcode::quick_exp2:
      return {core::format("ex2.approx{}.f32 $0, $1;", instruction.slot == 1 ? ".ftz" : ""), "=f,f", false};
    case Opcode::quick_reciprocal: return {"rcp.approx.ftz.f32 $0, $1;", "=f,f", false};
    case Opcode::quick_divide: return {"div.full.f32 $0, $1, $2;", "=f,f,f", false};
    case Opcode::prefetch: return {"prefetch.global.L2 [$0];", "l", true, true};
    case Opcode::commit_copies: return {"cp.async.commit_group;", "~{memory}"};
    case Opcode::await_copies: return {core::format("cp.async.wait_group {};", instruction.slot), "~{memory}"};
    case Opcode::copy_async: {
      const bool has_count = instruction.operands.size() > 2;
      return {core::format("cp.async.{}.shared.global [$1+{}], [$0+{}], 16{};", instruction.lanes[1] == 1 ? "ca" : "cg",
                           instruction.lanes[0], folded_elements(instruction) * size_of(instruction.type.dtype),
                           has_count ? ", $2" : ""),
              has_count ? "l,r,r,~{memory}" : "l,r,~{memory}", true, true};
    }
    case Opcode::load_matrices:
      return {core::format("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{$0, $1, $2, $3}}, [$4+{}];",
                           instruction.slot == 1 ? ".trans" : "", instruction.lanes[0]),
              "=r,=r,=r,=r,r,~{memory}"};
    case Opcode::multiply_matrices: return multiply_matrices_ptx(static_cast<DType>(instruction.slot));
    case Opcode::cluster_rank: return {"mov.u32 $0, %cluster_ctarank;", "=r", false};
    case Opcode::cluster_arrive:
      return {instruction.slot == 1 ? "barrier.cluster.arrive.relaxed;" : "barrier.cluster.arrive;", "~{memory}"};
    case Opcode::cluster_wait: return {"barrier.cluster.wait;", "~{memory}"};
    case Opcode::load_from_peer:
    case Opcode::store_to_peer: return peer_access_ptx(instruction);
    default: return hopper_ptx(instruction, function);
  }
}

}  // namespace smelt::codegen

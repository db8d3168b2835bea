// Hopper's own instructions, as inline PTX.
#pragma once

#include <string>

#include "smelt/codegen/assembly.hpp"
#include "smelt/codegen/matrix_ptx.hpp"
#include "smelt/core/error.hpp"
#include "smelt/ir/loop_ir.hpp"

namespace smelt::codegen {

/// Puts the address of a tensor map in the register `map`. The maps are a kernel's last parameters.
inline std::string find_tensor_map(const ir::Function& function, int map) {
  const std::size_t position = function.arguments_before(function.memories.size()) + function.scalars.size() + map;
  return core::format(".reg .b64 map; mov.b64 map, {}_param_{}; cvta.param.u64 map, map;", function.name, position);
}

inline InlinePtx tma_load_ptx(const ir::Instruction& copy, const ir::Function& function) {
  const core::TensorMap& map = function.tensor_maps[copy.tensor_map];
  const int rank = static_cast<int>(map.extents.size());
  const int offsets = static_cast<int>(map.steps.size());
  std::string text = "{ " + find_tensor_map(function, copy.tensor_map);
  std::string list;
  for (int axis = 0; axis < offsets; ++axis) {
    text += core::format(" .reg .b16 tap{0}; cvt.u16.u32 tap{0}, ${1};", axis, 2 + rank + axis);
    list += core::format("{}tap{}{}", axis == 0 ? ", {" : ", ", axis, axis + 1 == offsets ? "}" : "");
  }
  text += core::format(
      " cp.async.bulk.tensor.{}d.shared::cluster.global{}.mbarrier::complete_tx::bytes [$1], [map, {{{}}}], [$0+{}]{}; "
      "}}",
      rank, map.is_im2col() ? ".im2col" : "", registers(2, rank), copy.shared_offset, list);
  return {text, repeated("r", 2 + rank + offsets) + ",~{memory}"};
}

inline InlinePtx hopper_ptx(const ir::Instruction& instruction, const ir::Function& function) {
  using ir::Opcode;

  const auto on_mbarrier = [&](const char* text, int number = 0) {
    return InlinePtx{fmt::format(fmt::runtime(text), core::format("[$0+{}]", instruction.shared_offset), number),
                     repeated("r", static_cast<int>(instruction.operands.size())) + ",~{memory}"};
  };
  // Accumulators pass through these, or LLVM could write or read them on the wrong side.
  const auto around_accumulators = [&](std::string text) {
    return InlinePtx{std::move(text),
                     (instruction.operands.empty() ? "" : tied_accumulators(instruction.type) + ",") + "~{memory}"};
  };
  switch (instruction.opcode) {
    case Opcode::elect: return {"{ .reg .pred won; elect.sync _|won, -1; selp.b32 $0, 1, 0, won; }", "=r"};
    case Opcode::warpgroup_barrier: return {core::format("bar.sync $0, {};", instruction.arrivals), "r,~{memory}"};
    case Opcode::mbarrier_init: return on_mbarrier("mbarrier.init.shared::cta.b64 {}, {};", instruction.arrivals);
    case Opcode::mbarrier_arrive:
      return on_mbarrier(instruction.expected_bytes > 0 ? "mbarrier.arrive.expect_tx.shared::cta.b64 _, {}, {};"
                                                        : "mbarrier.arrive.shared::cta.b64 _, {};",
                         instruction.expected_bytes);
    case Opcode::mbarrier_arrive_after_copies: return on_mbarrier("cp.async.mbarrier.arrive.noinc.shared::cta.b64 {};");
    case Opcode::mbarrier_wait:
      return on_mbarrier(
          "{{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, {}, $1; @!ended bra again; }}");
    case Opcode::tma_load: return tma_load_ptx(instruction, function);
    case Opcode::prefetch_tensor_map:
      return {"{ " + find_tensor_map(function, instruction.tensor_map) + " prefetch.tensormap [map]; }", ""};
    case Opcode::fence_proxy_async: return {"fence.proxy.async.shared::cta;", "~{memory}"};
    case Opcode::wgmma_fence: return around_accumulators("wgmma.fence.sync.aligned;");
    case Opcode::wgmma: return wgmma_ptx(instruction, function);
    case Opcode::wgmma_commit: return {"wgmma.commit_group.sync.aligned;", "~{memory}"};
    case Opcode::wgmma_wait:
      return around_accumulators(core::format("wgmma.wait_group.sync.aligned {};", instruction.pending_groups));
    case Opcode::shrink_registers:
      return {core::format("setmaxnreg.dec.sync.aligned.u32 {};", instruction.registers), "~{memory}"};
    case Opcode::grow_registers:
      return {core::format("setmaxnreg.inc.sync.aligned.u32 {};", instruction.registers), "~{memory}"};
    case Opcode::await_previous_kernel: return {"griddepcontrol.wait; griddepcontrol.launch_dependents;", "~{memory}"};
    default: core::throw_internal_error("every opcode is printed");
  }
}

}  // namespace smelt::codegen

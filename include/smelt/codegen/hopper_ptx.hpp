// Hopper's own instructions, as inline PTX.
#pragma once

#include <string>

#include "smelt/codegen/assembly.hpp"
#include "smelt/core/error.hpp"
#include "smelt/schedule/loop_ir.hpp"

namespace smelt::codegen {

/// As in `$2, $3, $4`.
inline std::string registers(int first, int count) {
  std::string list;
  for (int i = 0; i < count; ++i) list += core::format("{}${}", i == 0 ? "" : ", ", first + i);
  return list;
}

/// The constraints for accumulators that are both the results and the first operands, in the same registers.
inline std::string tied_accumulators(int count) {
  std::string constraints = repeated("=f", count);
  for (int i = 0; i < count; ++i) constraints += core::format(",{}", i);
  return constraints;
}

/// A line of a tile holds four steps of K. A descriptor counts in 16 bytes, and a step is 32 or, if transposed, 16
/// lines.
inline InlinePtx multiply_tiles_ptx(const schedule::Instruction& product) {
  const int count = product.type.lanes;
  const auto step = [&](int operand) { return product.lanes[operand] != 0 ? schedule::swizzled_line_bytes : 2; };
  std::string text = "{ .reg .b64 a, b; .reg .pred adds; setp.ne.b32 adds, 1, 0;";
  for (int k = 0; k < 4; ++k) {
    text += core::format(
        " add.s64 a, ${}, {}; add.s64 b, ${}, {};"
        " wgmma.mma_async.sync.aligned.m64n{}k16.f32.{}.{} {{{}}}, a, b, adds, 1, 1, {}, {};",
        2 * count, k * step(0), 2 * count + 1, k * step(1), 2 * count, to_string(static_cast<DType>(product.slot)),
        to_string(static_cast<DType>(product.slot)), registers(0, count), product.lanes[0], product.lanes[1]);
  }
  return {text + " }", tied_accumulators(count) + ",l,l,~{memory}"};
}

/// Puts the address of a tensor map in the register `map`. The maps are a kernel's last parameters.
inline std::string find_tensor_map(const schedule::Function& function, int map) {
  std::size_t position = function.scalars.size() + map;
  for (const schedule::Memory& memory : function.memories)
    position += memory.space == schedule::Space::argument ? 1 : 0;
  return core::format(".reg .b64 map; mov.b64 map, {}_param_{}; cvta.param.u64 map, map;", function.name, position);
}

inline InlinePtx copy_tensor_ptx(const schedule::Instruction& copy, const schedule::Function& function) {
  const core::TensorMap& map = function.tensor_maps[copy.slot];
  const int rank = static_cast<int>(map.extents.size());
  const int offsets = static_cast<int>(map.steps.size());
  std::string text = "{ " + find_tensor_map(function, copy.slot);
  std::string list;
  for (int axis = 0; axis < offsets; ++axis) {
    text += core::format(" .reg .b16 tap{0}; cvt.u16.u32 tap{0}, ${1};", axis, 2 + rank + axis);
    list += core::format("{}tap{}{}", axis == 0 ? ", {" : ", ", axis, axis + 1 == offsets ? "}" : "");
  }
  text += core::format(
      " cp.async.bulk.tensor.{}d.shared::cluster.global{}.mbarrier::complete_tx::bytes [$1], [map, {{{}}}], [$0+{}]{}; "
      "}}",
      rank, map.is_im2col() ? ".im2col" : "", registers(2, rank), copy.lanes[0], list);
  return {text, repeated("r", 2 + rank + offsets) + ",~{memory}"};
}

inline InlinePtx hopper_ptx(const schedule::Instruction& instruction, const schedule::Function& function) {
  using schedule::Opcode;
  const int slot = instruction.slot;
  const auto on_mbarrier = [&](const char* text) {
    return InlinePtx{fmt::format(fmt::runtime(text), core::format("[$0+{}]", instruction.lanes[0]), slot),
                     repeated("r", static_cast<int>(instruction.operands.size())) + ",~{memory}"};
  };
  // Accumulators pass through these, or LLVM could write or read them on the wrong side.
  const auto around_accumulators = [&](std::string text) {
    return InlinePtx{
        std::move(text),
        (instruction.operands.empty() ? "" : tied_accumulators(instruction.type.lanes) + ",") + "~{memory}"};
  };
  switch (instruction.opcode) {
    case Opcode::elect: return {"{ .reg .pred won; elect.sync _|won, -1; selp.b32 $0, 1, 0, won; }", "=r"};
    case Opcode::init_mbarrier: return on_mbarrier("mbarrier.init.shared::cta.b64 {}, {};");
    case Opcode::arrive:
      return on_mbarrier(slot > 0 ? "mbarrier.arrive.expect_tx.shared::cta.b64 _, {}, {};"
                                  : "mbarrier.arrive.shared::cta.b64 _, {};");
    case Opcode::arrive_after_copies: return on_mbarrier("cp.async.mbarrier.arrive.noinc.shared::cta.b64 {};");
    case Opcode::await_phase:
      return on_mbarrier(
          "{{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, {}, $1; @!ended bra again; }}");
    case Opcode::copy_tensor: return copy_tensor_ptx(instruction, function);
    case Opcode::prefetch_tensor_map:
      return {"{ " + find_tensor_map(function, slot) + " prefetch.tensormap [map]; }", ""};
    case Opcode::fence_shared: return {"fence.proxy.async.shared::cta;", "~{memory}"};
    case Opcode::fence_accumulators: return around_accumulators("wgmma.fence.sync.aligned;");
    case Opcode::multiply_tiles: return multiply_tiles_ptx(instruction);
    case Opcode::commit_products: return {"wgmma.commit_group.sync.aligned;", "~{memory}"};
    case Opcode::await_products: return around_accumulators(core::format("wgmma.wait_group.sync.aligned {};", slot));
    case Opcode::shrink_registers: return {core::format("setmaxnreg.dec.sync.aligned.u32 {};", slot), "~{memory}"};
    case Opcode::grow_registers: return {core::format("setmaxnreg.inc.sync.aligned.u32 {};", slot), "~{memory}"};
    case Opcode::await_previous_kernel: return {"griddepcontrol.wait; griddepcontrol.launch_dependents;", "~{memory}"};
    default: core::throw_internal_error("every opcode is printed");
  }
}

}  // namespace smelt::codegen

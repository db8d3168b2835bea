// Hopper's mbarriers, tensor copies and warpgroup products.
#pragma once

#include "smelt/ir/builder.hpp"

namespace smelt::ir {

SMELT_INLINE Index Builder::uniform(const Index& index) {
  return name(emit({.opcode = Opcode::uniform, .type = {DType::i32}, .operands = {value_of(index, DType::i32).id}}),
              index.range().high + 1);
}

SMELT_INLINE void Builder::elect(Body body) {
  when(not_equal(emit({.opcode = Opcode::elect, .type = {DType::i32}}), 0), body);
}

SMELT_INLINE void Builder::warpgroup_barrier(const Index& warpgroup) {
  emit({.opcode = Opcode::warpgroup_barrier, .operands = {value_of(warpgroup + 1, DType::i32).id}});
}

SMELT_INLINE void Builder::on_mbarrier(Instruction instruction, int memory, const Index& which,
                                       const graph::Indices& operands) {
  add_shared_address(instruction, memory, which);
  for (const Index& operand : operands) {
    instruction.operands.push_back(cast(value_of(operand, index_type(operand)), DType::i32).id);
  }
  emit(std::move(instruction));
}

SMELT_INLINE int Builder::tensor_map(int memory, core::TensorMap map) {
  map.argument = function_.arguments_before(memory);
  function_.tensor_maps.push_back(std::move(map));
  return static_cast<int>(function_.tensor_maps.size()) - 1;
}

SMELT_INLINE Register Builder::tile_descriptor(const Index& address) {
  // The fields are the address, the distance between panels and that between groups of lines, all in units of 16 bytes.
  constexpr std::int64_t address_bits = 0x3FFF;
  constexpr std::int64_t panel = 64 * target::swizzled_line_bytes / 16;
  constexpr std::int64_t group = target::swizzled_group_bytes / 16;
  constexpr std::int64_t swizzle_of_128_bytes = std::int64_t{1} << 62;
  const Register start = (value_of(address, DType::i32) >> 4) & address_bits;
  return cast(start, DType::i64) | (panel << 16 | group << 32 | swizzle_of_128_bytes);
}

SMELT_INLINE Register Builder::wgmma(const MatrixInstruction& matrix, const SharedOperand& a, const SharedOperand& b,
                                     Register accumulators) {
  return emit({.opcode = Opcode::wgmma,
               .type = accumulators.type,
               .operands = {accumulators.id, a.descriptor.id, b.descriptor.id},
               .matrix = &matrix,
               .transposes_a = a.is_transposed,
               .transposes_b = b.is_transposed});
}

SMELT_INLINE Register Builder::pass_accumulators(Opcode opcode, Register accumulators) {
  return emit({.opcode = opcode, .type = accumulators.type, .operands = {accumulators.id}});
}

}  // namespace smelt::ir

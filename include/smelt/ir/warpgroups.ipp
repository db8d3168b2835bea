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

SMELT_INLINE void Builder::warpgroup_barrier(const Index& first, int warpgroups) {
  emit({.opcode = Opcode::warpgroup_barrier,
        .operands = {value_of(first + 1, DType::i32).id},
        .arrivals = warpgroups * target::warpgroup_size});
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

SMELT_INLINE Register Builder::tile_descriptor(const Index& address, std::int64_t panel_lines) {
  // The fields are the address, the distance between panels and that between groups of lines, all in units of 16 bytes.
  constexpr std::int64_t address_bits = 0x3FFF;
  const std::int64_t panel = panel_lines * target::swizzled_line_bytes / 16;
  constexpr std::int64_t group = target::swizzled_group_bytes / 16;
  constexpr std::int64_t swizzle_of_128_bytes = std::int64_t{1} << 62;
  const Register start = (value_of(address, DType::i32) >> 4) & address_bits;
  return cast(start, DType::i64) | (panel << 16 | group << 32 | swizzle_of_128_bytes);
}

inline Instruction warpgroup_product(const MatrixInstruction& matrix, int k_steps, const WgmmaOperand& a,
                                     const WgmmaOperand& b, int accumulators) {
  return {.opcode = Opcode::wgmma,
          .type = {matrix.accumulators, accumulators},
          .operands = {a.value.id, b.value.id},
          .matrix = &matrix,
          .k_steps = k_steps,
          .transposes_a = a.is_transposed,
          .transposes_b = b.is_transposed};
}

SMELT_INLINE Register Builder::wgmma(const MatrixInstruction& matrix, int k_steps, const WgmmaOperand& a,
                                     const WgmmaOperand& b, Register accumulators) {
  Instruction product = warpgroup_product(matrix, k_steps, a, b, accumulators.type.lanes);
  product.operands.insert(product.operands.begin(), accumulators.id);
  return emit(std::move(product));
}

SMELT_INLINE Register Builder::wgmma(const MatrixInstruction& matrix, int k_steps, const WgmmaOperand& a,
                                     const WgmmaOperand& b, int columns) {
  return emit(warpgroup_product(matrix, k_steps, a, b, columns / matrix.n * matrix.c.value_count()));
}

SMELT_INLINE Register Builder::wgmma_fence(Register values) {
  return emit({.opcode = Opcode::wgmma_fence, .type = values.type, .operands = {values.id}});
}

SMELT_INLINE Register Builder::wgmma_wait(Register values, int pending_groups) {
  return emit(
      {.opcode = Opcode::wgmma_wait, .type = values.type, .operands = {values.id}, .pending_groups = pending_groups});
}

}  // namespace smelt::ir

// A GPU's asynchronous copies, and matrix instructions on registers.
#pragma once

#include "smelt/ir/access.ipp"
#include "smelt/ir/builder.hpp"

namespace smelt::ir {

SMELT_INLINE Index Builder::shared_address(int memory, const Index& offset) const {
  const Memory& place = function_.memories[memory];
  return scratch_address_ + offset * size_of(place.dtype) + place.start;
}

SMELT_INLINE void Builder::add_shared_address(Instruction& instruction, int memory, const Index& offset) {
  const Index address = shared_address(memory, offset);
  instruction.operands.push_back(value_of(address - address.constant(), DType::i32).id);
  instruction.shared_offset = static_cast<int>(address.constant());
}

SMELT_INLINE void Builder::cp_async(int to, const Index& to_offset, int from, const Index& from_offset,
                                    const Mask& mask, bool keeps_in_l1) {
  const Access access = analyze(from, from_offset, mask);
  Instruction copy = address(Opcode::cp_async, from, access.first, access.lanes);
  core::ensure(access.stride == 1 && copy.alignment == target_.vector_bytes, "an asynchronous copy is a whole vector");
  add_shared_address(copy, to, to_offset);
  copy.keeps_in_l1 = keeps_in_l1;

  Index elements = access.lanes;
  for (const Index& condition : access.varying.conditions()) {
    core::ensure(condition.stride(lane(1)) == -1, "only the end of an asynchronous copy is masked");
    elements = min(elements, condition.substitute({lane(1), 0}) + 1);
  }
  if (!access.uniform.always() || !access.varying.always()) {
    const Index bytes = max(elements, 0) * size_of(function_.memories[from].dtype);
    const Register count = cast(value_of(bytes, index_type(bytes)), DType::i32);
    copy.operands.push_back(select(holds(access.uniform), count, 0).id);
  }
  emit(std::move(copy));
}

SMELT_INLINE void Builder::cp_async_commit() { emit({.opcode = Opcode::cp_async_commit}); }

SMELT_INLINE void Builder::cp_async_wait(int pending_groups) {
  emit({.opcode = Opcode::cp_async_wait, .pending_groups = pending_groups});
}

SMELT_INLINE Register Builder::ldmatrix(int memory, const Index& row_offset, bool transposes) {
  Instruction load{.opcode = Opcode::ldmatrix, .type = {DType::i32, 4}, .transposes = transposes};
  add_shared_address(load, memory, row_offset);
  return emit(std::move(load));
}

SMELT_INLINE Register Builder::multiply_accumulate(const MatrixInstruction& matrix, Register a, Register b,
                                                   Register c) {
  if (matrix.kind == MatrixInstruction::Kind::fma) return fma(a, b, c);
  return emit({.opcode = Opcode::mma, .type = c.type, .operands = {a.id, b.id, c.id}, .matrix = &matrix});
}

}  // namespace smelt::ir

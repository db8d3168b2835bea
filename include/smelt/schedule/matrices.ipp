// A GPU's asynchronous copies and tensor cores.
#pragma once

#include "smelt/schedule/access.ipp"
#include "smelt/schedule/builder.hpp"

namespace smelt::schedule {

SMELT_INLINE Index Builder::shared_address(int memory, const Index& offset) const {
  const Memory& place = function_.memories[memory];
  return scratch_address_ + offset * size_of(place.dtype) + place.start;
}

SMELT_INLINE void Builder::add_shared_address(Instruction& instruction, int memory, const Index& offset) {
  const Index address = shared_address(memory, offset);
  instruction.operands.push_back(value_of(address - address.constant(), DType::i32).id);
  instruction.lanes.push_back(static_cast<int>(address.constant()));
}

SMELT_INLINE void Builder::copy_async(int to, const Index& to_offset, int from, const Index& from_offset,
                                      const Mask& mask, bool keeps_in_l1) {
  const Access access = analyze(from, from_offset, mask);
  Instruction copy = address(Opcode::copy_async, from, access.first, access.lanes);
  core::ensure(access.stride == 1 && copy.alignment == target_.vector_bytes, "an asynchronous copy is a whole vector");
  add_shared_address(copy, to, to_offset);
  copy.lanes.push_back(keeps_in_l1 ? 1 : 0);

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

SMELT_INLINE void Builder::commit_copies() { emit({.opcode = Opcode::commit_copies}); }

SMELT_INLINE void Builder::await_copies(int unfinished_groups) {
  emit({.opcode = Opcode::await_copies, .slot = unfinished_groups});
}

SMELT_INLINE Register Builder::load_matrices(int memory, const Index& row_offset, bool transposes) {
  Instruction load{.opcode = Opcode::load_matrices, .type = {DType::i32, 4}, .slot = transposes ? 1 : 0};
  add_shared_address(load, memory, row_offset);
  return emit(std::move(load));
}

SMELT_INLINE Register Builder::multiply_matrices(DType dtype, Register a, Register b, Register c) {
  return emit({.opcode = Opcode::multiply_matrices,
               .type = c.type,
               .operands = {a.id, b.id, c.id},
               .slot = static_cast<int>(dtype)});
}

}  // namespace smelt::schedule

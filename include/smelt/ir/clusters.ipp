// Thread block clusters: their barrier, and accesses to the scratch memory of another block.
#pragma once

#include "smelt/ir/access.ipp"
#include "smelt/ir/builder.hpp"

namespace smelt::ir {

SMELT_INLINE Index Builder::cluster(int size) {
  function_.cluster_size = size;
  if (size == 1) return 0;
  core::ensure(target_.has(Feature::clusters) && size <= target::largest_cluster,
               "the target has clusters of this size");
  return name(emit({.opcode = Opcode::cluster_rank, .type = {DType::i32}}), size);
}

SMELT_INLINE void Builder::cluster_arrive(bool releases) {
  // A relaxed arrival needs PTX 8.0.
  emit({.opcode = Opcode::cluster_arrive, .is_relaxed = !releases && target_.ptx_version >= 80});
}

SMELT_INLINE void Builder::cluster_wait() { emit({.opcode = Opcode::cluster_wait}); }

SMELT_INLINE Instruction Builder::peer_access(Opcode opcode, int memory, const Index& rank, const Index& offset) {
  const Access access = analyze(memory, offset, {});
  const DType dtype = function_.memories[memory].dtype;
  core::ensure(!access.by_lane && size_of(dtype) >= 4 && access.lanes <= target_.lanes(dtype),
               "an access to a peer is an aligned vector of words");
  Instruction instruction{.opcode = opcode, .type = {dtype, access.lanes}};
  add_shared_address(instruction, memory, access.first);
  instruction.operands.push_back(value_of(rank, DType::i32).id);
  return instruction;
}

SMELT_INLINE Register Builder::load_from_peer(int memory, const Index& rank, const Index& offset) {
  return emit(peer_access(Opcode::load_from_peer, memory, rank, offset));
}

SMELT_INLINE void Builder::store_to_peer(int memory, const Index& rank, const Index& offset, Register value) {
  Instruction store = peer_access(Opcode::store_to_peer, memory, rank, offset);
  store.operands.push_back(broadcast(cast(value, store.type.dtype), store.type.lanes).id);
  emit(std::move(store));
}

}  // namespace smelt::ir

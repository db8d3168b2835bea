// Fills tiles that have the 128-byte swizzle.
#pragma once

#include "smelt/schedule/gpu/gemm/tensor_access.hpp"

namespace smelt::schedule::gpu {

/// A parameter from which TMA copies boxes.
class TensorSource {
 public:
  TensorSource(Evaluator& evaluator, int parameter, TensorAccess access)
      : builder_(&evaluator.builder),
        access_(std::move(access)),
        position_(builder_->tensor_map(evaluator.memory_of(parameter), access_.map)) {}

  const core::TensorMap& map() const { return access_.map; }

  void prefetch_map() const { builder_->emit({.opcode = Opcode::prefetch_tensor_map, .tensor_map = position_}); }

  /// Starts copying the box that begins at `side` and `k` to an address. Its bytes count on the mbarrier of a stage.
  void copy(Bindings others, const Index& side, const Index& k, const Index& address, int mbarriers,
            const Index& stage) const {
    graph::Indices operands =
        substituted(access_.coordinates, others.bind(TensorAccess::side, side).bind(TensorAccess::k, k));
    operands.insert(operands.begin(), address);
    builder_->on_mbarrier({.opcode = Opcode::tma_load, .tensor_map = position_}, mbarriers, stage, operands);
  }

 private:
  Builder* builder_;
  TensorAccess access_;
  int position_;  // among the function's tensor maps
};

/// Where TMA would have put a chunk of 16 bytes within its line.
inline Index swizzled_chunk(Builder& builder, const Index& chunk, const Index& line) {
  return builder.name(builder.value_of(chunk) ^ builder.value_of(line % 8), core::round_up(chunk.range().high + 1, 8));
}

}  // namespace smelt::schedule::gpu

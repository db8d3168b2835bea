// What the persistent, warp-specialised kernels have in common, beside their pipeline.
#pragma once

#include <optional>

#include "smelt/schedule/language.hpp"

namespace smelt::schedule::gpu {

/// For each thread.
struct RegisterShares {
  int producer = 0;
  int consumer = 0;
};

/// Has each warpgroup take its role, and its share of the registers unless all have the same.
inline void specialize_warps(Builder& builder, const Mask& is_consumer, const std::optional<RegisterShares>& registers,
                             Builder::Body consume, Builder::Body produce) {
  const auto as_consumer = [&] {
    if (registers) builder.emit({.opcode = Opcode::grow_registers, .registers = registers->consumer});
    consume();
  };
  const auto as_producer = [&] {
    if (registers) builder.emit({.opcode = Opcode::shrink_registers, .registers = registers->producer});
    produce();
  };
  builder.when(is_consumer, as_consumer, as_producer);
}

/// Deals tasks to fewer blocks, in turn.
class TileScheduler {
 public:
  TileScheduler(Builder& builder, std::int64_t tasks, std::int64_t blocks)
      : builder_(builder), tasks_(tasks), blocks_(blocks), block_(builder.task(blocks)) {}

  void for_each_task(Builder::LoopBody body) const {
    const Index turns = builder_.divide(builder_.size(tasks_ + blocks_ - 1) - block_, blocks_).first;
    const auto take_task = [&](const Index& turn) {
      const Register number =
          builder_.value_of(turn, DType::i32) * builder_.value_of(builder_.size(blocks_), DType::i32) +
          builder_.value_of(block_, DType::i32);
      body(builder_.place(number, tasks_));
    };
    builder_.loop(turns, take_task, Builder::Unrolling::never);
  }

 private:
  Builder& builder_;
  const std::int64_t tasks_;
  const std::int64_t blocks_;
  const Index block_;
};

/// A vector that starts at zero, with a variable for each lane. LLVM would move the lanes of one variable in pairs, and
/// ptxas would then wait for each `wgmma` that has them.
class WgmmaRegisters {
 public:
  WgmmaRegisters(Builder& builder, Type type) : lanes_(builder.zeroed_locals(type.lanes, {type.dtype})) {}

  Register get() const {
    return map_lanes(static_cast<int>(lanes_.size()), [&](int i) { return lanes_[i].get(); });
  }

  void set(Register values) const {
    for (int i = 0; i < std::ssize(lanes_); ++i) lanes_[i].set(extract(values, i));
  }

 private:
  core::Vector<Local> lanes_;
};

/// Has consumers start their products one after another, so that each computes while tensor cores serve the next. Each
/// has an mbarrier, at which the one before it arrives. All must take equally many turns.
class Turns {
 public:
  Turns(Builder& builder, int consumers)
      : builder_(builder),
        consumers_(consumers),
        mbarriers_(consumers > 1 ? builder.scratch(DType::i64, consumers) : -1) {}

  /// One thread does this.
  void initialize() const {
    for (int consumer = 0; consumers_ > 1 && consumer < consumers_; ++consumer)
      builder_.on_mbarrier({.opcode = Opcode::mbarrier_init, .arrivals = warpgroup_size / warp_size}, mbarriers_,
                           consumer);
  }

  /// The first consumer's first wait is for the phase before the first, and so ends at once.
  void start(const Index& consumer) {
    parity_ = builder_.local(cast(builder_.holds(Mask().require_within(consumer, 1)), DType::i32));
  }

  void take(const Index& consumer, const Index& lane_id, Builder::Body body) const {
    if (consumers_ == 1) return body();
    builder_.on_mbarrier({.opcode = Opcode::mbarrier_wait}, mbarriers_, consumer, {builder_.name(parity_.get(), 2)});
    parity_.set(parity_.get() ^ 1);
    body();
    builder_.when(Mask().require_within(lane_id, 1), [&] {
      builder_.on_mbarrier({.opcode = Opcode::mbarrier_arrive}, mbarriers_, (consumer + 1) % consumers_);
    });
  }

 private:
  Builder& builder_;
  const int consumers_;
  const int mbarriers_;
  Local parity_;
};

}  // namespace smelt::schedule::gpu

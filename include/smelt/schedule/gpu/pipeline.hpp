// A ring of stages in shared memory between a producer and its consumers. Each stage has a full and an empty mbarrier.
#pragma once

#include "smelt/schedule/language.hpp"

namespace smelt::schedule::gpu {

class Pipeline {
 public:
  /// A thread's place in the ring, and the parity of its trip round it.
  struct State {
    Index stage;
    Index parity;
  };

  Pipeline(Builder& builder, int stages) : builder_(builder), stages_(stages) {}

  /// One thread does this. A stage is full, or empty, after so many arrivals.
  void initialize(int producers, int consumers) const {
    for (int stage = 0; stage < stages_; ++stage) {
      builder_.on_mbarrier({.opcode = Opcode::mbarrier_init, .arrivals = producers}, full, stage);
      builder_.on_mbarrier({.opcode = Opcode::mbarrier_init, .arrivals = consumers}, empty_, stage);
    }
    builder_.emit({.opcode = Opcode::fence_proxy_async});
  }

  /// The producer and the consumers each do this before their first tile.
  void start() {
    stage_ = builder_.local(zero(builder_, {DType::i32}));
    parity_ = builder_.local(zero(builder_, {DType::i32}));
  }

  /// Runs `body` at the thread's place, and then moves on to the next stage.
  void take_stage(core::FunctionRef<void(const State& state)> body) const {
    const Register stage = stage_.get();
    const Register parity = parity_.get();
    const Index named_parity = builder_.name(parity, 2);
    body({builder_.name(stage, stages_), named_parity});
    const Register wraps = equal(stage, stages_ - 1);
    stage_.set(select(wraps, 0, stage + 1));
    parity_.set(select(wraps, parity ^ 1, parity));
  }

  Index previous_stage() const {
    const Register stage = stage_.get();
    return builder_.name(select(equal(stage, 0), stages_ - 1, stage - 1), stages_);
  }

  /// An mbarrier starts as if a phase of parity 1 had just ended, so the first trip does not wait.
  void await_empty(const State& state) const {
    builder_.on_mbarrier({.opcode = Opcode::mbarrier_wait}, empty_, state.stage, {1 - state.parity});
  }

  void await_full(const State& state) const {
    builder_.on_mbarrier({.opcode = Opcode::mbarrier_wait}, full, state.stage, {state.parity});
  }

  /// Arrives once for the warp.
  void release_previous_stage(const Index& lane_id) const {
    const Index previous = previous_stage();
    builder_.when(Mask().require_within(lane_id, 1),
                  [&] { builder_.on_mbarrier({.opcode = Opcode::mbarrier_arrive}, empty_, previous); });
  }

 private:
  Builder& builder_;
  const int stages_;

 public:
  const int full = builder_.scratch(DType::i64, stages_);

 private:
  const int empty_ = builder_.scratch(DType::i64, stages_);
  Local stage_;
  Local parity_;
};

}  // namespace smelt::schedule::gpu

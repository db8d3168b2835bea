// Builds a `loop`: a body that runs a number of steps, and is compiled once however many they are. A running sum:
//
//   LoopBuilder loop(x.graph(), x.shape()[0]);
//   const Value total = loop.carry(zero) + loop.element(x);
//   const Value sums = loop.finish({total}, {total}).stacked[0];
//
// The body is a graph of its own. A value from outside enters it only through the builder.
#pragma once

#include "smelt/graph/reindex.hpp"

namespace smelt::graph {

class LoopBuilder {
 public:
  /// The steps are numbered from 0. A reversed loop takes the last one first.
  LoopBuilder(Graph& outside, std::int64_t steps, bool is_reversed = false);

  /// The number of the step, as an i64 scalar.
  Value step() const;
  /// The whole of `x`, the same in each step.
  Value capture(Value x);
  /// The `size` positions along `axis` of `x` that start at the step's number times `size`.
  Value slice(Value x, int axis, std::int64_t size);
  /// `x` at the step's number along its first axis, which is dropped.
  Value element(Value x) { return squeeze(slice(x, 0, 1), 0); }
  /// `initial` in the first step taken, and from then on what the step before gave `finish` for it.
  Value carry(Value initial);

  struct Results {
    core::Vector<Value> carried;  ///< After the last step taken.
    core::Vector<Value> stacked;  ///< With a new first axis, for the step's number.
  };

  /// `next` has a value for each call of `carry`, in order. The builder is of no use afterwards.
  Results finish(const core::Vector<Value>& next, const core::Vector<Value>& stacked = {});

 private:
  /// What a step sees of a node: a slice, or all of it if `axis` is negative.
  struct Part {
    NodeId node = 0;
    int axis = -1;
    std::int64_t size = 0;
    std::int64_t start = 0;
  };

  Shape shape_of(const Part& part) const;
  Value add_operand(const Part& part, Loop::Role role);
  Value bring_in(const Part& part, int depth);
  std::optional<Value> remake(const Part& part, int depth);
  std::optional<Value> remake_view(const Part& part, int depth);

  Graph& outside_;
  std::shared_ptr<Loop> loop_;
  core::Vector<NodeId> operands_;
  core::Vector<std::pair<Value, int>> carried_;  // each initial value, and its operand unless it is empty
  Values skipped_;                               // those from outside that are empty
  std::unordered_map<core::Words, NodeId, core::WordsHash> brought_in_;
};

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/loop.ipp"
#endif

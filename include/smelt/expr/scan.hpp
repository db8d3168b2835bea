// A loop over a sequence, whose body is any function of expressions.
#pragma once

#include "smelt/expr/structure.hpp"

namespace smelt {

struct ScanOptions {
  /// Whether the last element comes first. Each output still has the position of its element.
  bool reverse = false;
};

template <class State, class Outputs>
struct ScanResult {
  State state;      ///< After the last step.
  Outputs outputs;  ///< With a new first axis, for the step.
};

namespace expr {

/// Collects a loop while its step is called.
class ScanTrace {
 public:
  explicit ScanTrace(const ScanOptions& options);
  ScanTrace(const ScanTrace&) = delete;
  ScanTrace& operator=(const ScanTrace&) = delete;
  ~ScanTrace();

  /// These are called in this order. The first two give stand-ins, and `add_result` takes the next state first.
  AnyTree add_carried(const AnyTree& initial);
  AnyTree add_sequence(const AnyTree& sequence);
  void add_result(const AnyTree& result) { operands_.push_back(result); }
  /// What the loop makes of each of the step's results, in turn.
  AnyTree take_result();

  /// A seed that differs from step to step of each scan whose step this thread is in.
  static AnyTree vary_by_step(AnyTree seed);

 private:
  AnyTree add_stand_in(const AnyTree& source, bool is_element);

  const ScanTrace* outer_;
  int next_identity_;
  bool is_reversed_;
  int carried_ = 0;
  int sequences_ = 0;
  int results_taken_ = 0;
  core::Vector<AnyTree> operands_;
};

}  // namespace expr

namespace functions {

/// Runs `auto [next, output] = step(state, element)` for each position along the first axis of `sequence`. The state,
/// the sequence and the output are each an operand, or a tuple, pair or vector of them, or a struct of Lazys.
///
/// `step` is called once, so its kernels are the same however long the sequence is. It may capture any expression.
template <class Step, class Initial, class Sequence>
auto scan(Step&& step, const Initial& initial, const Sequence& sequence, const ScanOptions& options = {}) {
  using State = expr::StructureOf<Initial>;
  expr::ScanTrace trace(options);
  const State state =
      expr::map_trees(expr::as_structure(initial), [&](const expr::AnyTree& x) { return trace.add_carried(x); });
  const auto element =
      expr::map_trees(expr::as_structure(sequence), [&](const expr::AnyTree& x) { return trace.add_sequence(x); });

  const auto [next, output] = step(state, element);
  static_assert(std::is_convertible_v<expr::StructureOf<decltype(next)>, State>,
                "scan: the step must return the next state, with the types of the initial one, and then its output");
  const ScanResult<State, expr::StructureOf<decltype(output)>> inside{expr::as_structure(next),
                                                                      expr::as_structure(output)};
  if (const int given = expr::count_leaves(inside.state); given != expr::count_leaves(state)) {
    core::fail("scan: the step returns a state of {} tensors for one of {}", given, expr::count_leaves(state));
  }
  expr::for_each_leaf(inside, [&](const auto& x) { trace.add_result(expr::erase(x)); });
  return expr::map_trees(inside, [&](const expr::AnyTree&) { return trace.take_result(); });
}

}  // namespace functions
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/expr/scan.ipp"
#endif

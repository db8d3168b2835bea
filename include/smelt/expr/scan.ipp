// The step is lowered like any expression, on placeholders. Then what depends on them is copied into a loop's body:
//
//   tanh(h * (2 * w) + x)      =>      loop { tanh(carry(h) * capture(2 * w) + element(x)) }
#pragma once

#include "smelt/expr/application.hpp"
#include "smelt/expr/body_copier.hpp"
#include "smelt/expr/scan.hpp"
#include "smelt/expr/tracing.hpp"

namespace smelt::expr {

struct StandIn {
  static constexpr std::string_view name = "scan";
  int identity = 0;
  bool is_element = false;

  graph::Value lower(graph::Value source) const {
    graph::require_whole_tensor(source);
    std::vector<std::int64_t> extents = source.shape().extents();
    if (is_element && extents.empty()) core::fail("scan: a sequence must have an axis, but one is a scalar");
    if (is_element) extents.erase(extents.begin());
    // It does not read its source, so that a gradient that is taken within a step ends here.
    return placeholder(broadcast_to(source.literal(0), extents), identity);
  }
};

struct StepSeed {
  static constexpr std::string_view name = "scan";

  /// The factors are large and odd, so that neither successive seeds nor nested loops share a result.
  static graph::Value lower(std::span<const graph::Value> seed_and_step) {
    const auto times = [](graph::Value x, std::int64_t factor) {
      return x * literal(x.graph(), DType::i64, {0, factor});
    };
    return times(seed_and_step[0], 0x2545F4914F6CDD1D) + times(seed_and_step[1], 0x1E3779B97F4A7C15);
  }
};

/// Its operands are the step's number, each carried value and each sequence with its stand-in, and what the step gave.
struct Scan {
  static constexpr std::string_view name = "scan";
  int carried = 0;
  int sequences = 0;
  bool is_reversed = false;
  int result = 0;

  graph::Value lower(std::span<const graph::Value> operands) const {
    const auto source = [&](int number) { return operands[1 + 2 * number]; };
    const auto stand_in = [&](int number) { return operands[2 + 2 * number]; };
    const std::span<const graph::Value> given = operands.subspan(1 + 2 * (carried + sequences));
    for (const graph::Value value : given) graph::require_whole_tensor(value);

    const std::int64_t steps = source(carried).shape()[0];
    graph::LoopBuilder loop(operands[0].graph(), steps, is_reversed);
    BodyCopier copier(operands[0].graph(), loop);
    copier.bind(operands[0], loop.step());
    for (int number = 0; number < carried; ++number) {
      if (given[number].shape() != source(number).shape()) {
        core::fail("scan: the step turns tensor {} of the state from {} into {}, but must keep its shape", number,
                   source(number).shape(), given[number].shape());
      }
      copier.bind(stand_in(number), loop.carry(source(number)));
    }
    for (int number = carried; number < carried + sequences; ++number) {
      if (source(number).shape()[0] != steps) {
        core::fail("scan: the sequences {} and {} differ in length", source(carried).shape(), source(number).shape());
      }
      copier.bind(stand_in(number), loop.element(source(number)));
    }
    const graph::Values inside = copier.copy(given);
    const auto results = loop.finish(graph::Values(inside.begin(), inside.begin() + carried),
                                     graph::Values(inside.begin() + carried, inside.end()));
    return result < carried ? results.carried[result] : results.stacked[result - carried];
  }
};

// Identities only tell apart the stand-ins that are in use at once, so that an equal loop has an equal key.
SMELT_INLINE ScanTrace::ScanTrace(const ScanOptions& options)
    : outer_(tracing().scan),
      next_identity_(outer_ != nullptr ? outer_->next_identity_ : 1),
      is_reversed_(options.reverse) {
  operands_.push_back(apply_to_trees(StandIn{next_identity_++}, {expr::erase(as_operand<std::int64_t>(0))}));
  tracing().scan = this;
}

SMELT_INLINE ScanTrace::~ScanTrace() { tracing().scan = outer_; }

SMELT_INLINE AnyTree ScanTrace::add_stand_in(const AnyTree& source, bool is_element) {
  operands_.push_back(source);
  operands_.push_back(apply_to_trees(StandIn{next_identity_++, is_element}, {source}));
  return operands_.back();
}

SMELT_INLINE AnyTree ScanTrace::add_carried(const AnyTree& initial) {
  ++carried_;
  return add_stand_in(initial, false);
}

SMELT_INLINE AnyTree ScanTrace::add_sequence(const AnyTree& sequence) {
  ++sequences_;
  return add_stand_in(sequence, true);
}

SMELT_INLINE AnyTree ScanTrace::take_result() {
  if (sequences_ == 0) core::fail("scan: the sequence has no tensor; to count steps, give it an arange");
  return apply_to_trees(Scan{carried_, sequences_, is_reversed_, results_taken_++}, operands_);
}

SMELT_INLINE AnyTree ScanTrace::vary_by_step(AnyTree seed) {
  for (const ScanTrace* trace = tracing().scan; trace != nullptr; trace = trace->outer_) {
    seed = apply_to_trees(StepSeed{}, {seed, trace->operands_[0]});
  }
  return seed;
}

}  // namespace smelt::expr

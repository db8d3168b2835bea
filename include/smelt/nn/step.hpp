// What the modules that run one step of a sequence at a time have in common.
#pragma once

#include "smelt/expr/compute.hpp"
#include "smelt/expr/structure.hpp"

namespace smelt::nn {

/// What a step gives: its output, and the state for the next one.
template <class Output, class State>
struct StepResult {
  Output output;
  State state;
};

/// A cell also has `step(x, state)`, which gives its output and its next state, as a `StepResult` or a pair. A state is
/// a Lazy, or a tuple, vector or struct of them, each with the batch as its first axis.
template <class Cell>
concept RecurrentCell = requires(const Cell& cell, std::int64_t batch) { cell.initial_state(batch); };

namespace internal {

/// 0, 1, ..., count - 1, on no device in particular.
inline Lazy<std::int64_t> positions(std::int64_t count) {
  return compute({count}, [](Index position) { return position; });
}

/// The output of a step, after which `state` is the next one.
template <class Stepper, class Input, class State, class... Others>
auto advance(const Stepper& stepper, const Input& x, State& state, const Others&... others) {
  auto result = stepper.step(x, state, others...);
  state = std::move(result.state);
  return result.output;
}

}  // namespace internal
}  // namespace smelt::nn

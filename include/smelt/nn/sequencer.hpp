// Modules that run any cell over a sequence, in a `scan`.
#pragma once

#include "smelt/expr/scan.hpp"
#include "smelt/nn/module.hpp"
#include "smelt/nn/step.hpp"
#include "smelt/ops/padding.hpp"
#include "smelt/ops/sequences.hpp"
#include "smelt/ops/views.hpp"

namespace smelt::nn {

struct SequencerOptions {
  bool batch_first = false;
  bool reverse = false;
  /// Past a sequence's length the output is zero. Otherwise it is what the cell makes of the padding, as in Paddle.
  bool zero_past_length = true;
};

struct BiRNNOptions {
  bool batch_first = false;
  bool zero_past_length = true;
};

namespace internal {

/// [time, batch]
struct WithinLengths {
  static constexpr std::string_view name = "Sequencer";
  template <class>
  using Result = bool;
  Shape shape;

  graph::Value lower(graph::Value lengths) const {
    const graph::Value ends = ops::checked_lengths(lengths, "lengths", shape[1], shape[0]);
    return broadcast_to(ops::positions_along(lengths.graph(), shape, 0) < reshape(ends, {1, shape[1]}), shape);
  }
};

/// The rows of `a` where the condition [batch] holds, and those of `b` elsewhere.
struct ChooseRows {
  static constexpr std::string_view name = "Sequencer";

  static graph::Value lower(graph::Value a, graph::Value condition, std::optional<graph::Value> b = {}) {
    if (a.rank() == 0 || a.shape()[0] != condition.shape()[0]) {
      core::fail("Sequencer: with lengths, a cell's state and output must have the batch of {} first, but one is {}",
                 condition.shape()[0], a.shape());
    }
    if (b && b->shape() != a.shape()) {
      core::fail("Sequencer: the cell turns a state of {} into one of {}", b->shape(), a.shape());
    }
    const graph::Value rows = ops::per_channel(condition, "lengths", a.shape()[0], a.rank() - 1);
    return graph::where(rows, a, b.value_or(a.literal(0)));
  }
};

template <class Structure>
Structure rows_or_zeros(const Lazy<bool>& condition, const Structure& rows) {
  return expr::map_leaves(rows, [&](const auto& leaf) { return expr::make_expr(ChooseRows{}, leaf, condition); });
}

template <class Structure>
Structure rows_or(const Lazy<bool>& condition, const Structure& rows, const Structure& others) {
  core::Vector<expr::AnyTree> trees;
  expr::for_each_leaf(others, [&](const auto& leaf) { trees.push_back(expr::erase(leaf)); });
  // `scan` says so if the counts differ.
  if (expr::count_leaves(rows) != std::ssize(trees)) return rows;
  auto other = trees.begin();
  return expr::map_leaves(rows, [&]<class L>(const L& leaf) {
    return expr::make_expr(ChooseRows{}, leaf, condition, expr::Walker::make_lazy<L>(*other++));
  });
}

template <class Cell>
auto initial_state_of(const Cell& cell, std::int64_t batch) {
  if constexpr (RecurrentCell<Cell>) {
    return expr::as_structure(cell.initial_state(batch));
  } else {
    return std::tuple();
  }
}

template <class Cell>
using StateOf = decltype(initial_state_of(std::declval<Cell>(), 0));

}  // namespace internal

/// Runs a `RecurrentCell` over x [time, batch, ...], or any other module on each step of it.
template <std::derived_from<Module> Cell>
class Sequencer : public Module {
 public:
  using State = internal::StateOf<Cell>;

  explicit Sequencer(const Cell& module, const SequencerOptions& options = {})
      : Module("Sequencer"), cell(add("cell", module)), options_(options) {}

  /// Gives a `StepResult` of all outputs and the last state. A state that is left out is the cell's initial one. Past
  /// its length in `lengths` [batch], a sequence's state is frozen.
  template <Operand X>
  auto operator()(const X& x, const State& state = {}, const Lazy<std::int64_t>& lengths = {}) const {
    using Input = Lazy<typename X::value_type>;
    if (x.shape().rank() < 2) {
      core::fail("Sequencer: the input {} must be [{}, ...]", x.shape(),
                 options_.batch_first ? "batch, time" : "time, batch");
    }
    const Input steps = swap_time_and_batch(Input(x));
    const Shape shape = steps.shape();
    Lazy<bool> is_within;
    if (lengths.defined()) is_within = expr::make_expr(internal::WithinLengths{{shape[0], shape[1]}}, lengths);

    const auto [last, outputs] =
        scan([&](const State& before, const auto& element) { return advance(before, element.first, element.second); },
             expr::count_leaves(state) > 0 ? state : internal::initial_state_of(cell, shape[1]),
             std::pair(steps, is_within), {options_.reverse});
    return StepResult<std::remove_const_t<decltype(outputs)>, State>{swap_time_and_batch(outputs), last};
  }

  Cell cell;

 private:
  template <class Structure>
  Structure swap_time_and_batch(const Structure& sequences) const {
    if (!options_.batch_first) return sequences;
    return expr::map_leaves(sequences, [](const auto& leaf) { return transpose(leaf, 0, 1); });
  }

  /// The next state and the output.
  template <class Input>
  auto call_cell(const State& state, const Input& x) const {
    if constexpr (RecurrentCell<Cell>) {
      const auto [output, next] = cell.step(x, state);
      return std::pair(State(expr::as_structure(next)), expr::as_structure(output));
    } else {
      return std::pair(state, expr::as_structure(cell(x)));
    }
  }

  template <class Input>
  auto advance(const State& state, const Input& x, const Lazy<bool>& is_within) const {
    if (!is_within.defined()) return call_cell(state, x);
    // A NaN in the padding would reach the weights' gradients.
    const auto [next, output] = call_cell(state, options_.zero_past_length ? internal::rows_or_zeros(is_within, x) : x);
    return std::pair(internal::rows_or(is_within, next, state),
                     options_.zero_past_length ? internal::rows_or_zeros(is_within, output) : output);
  }

  SequencerOptions options_;
};

/// Runs one cell forwards and another backwards, and joins their outputs on the last axis.
template <std::derived_from<Module> Forward, std::derived_from<Module> Backward = Forward>
class BiRNN : public Module {
 public:
  using State = std::pair<internal::StateOf<Forward>, internal::StateOf<Backward>>;

  BiRNN(const Forward& forward, const Backward& backward, const BiRNNOptions& options = {})
      : Module("BiRNN"), cell_fw(add("cell_fw", forward)), cell_bw(add("cell_bw", backward)), options_(options) {}

  /// The same as `Sequencer`'s, with a pair of states.
  template <Operand X>
  auto operator()(const X& x, const State& state = {}, const Lazy<std::int64_t>& lengths = {}) const {
    const auto [batch_first, zero_past_length] = options_;
    const auto forward = Sequencer<Forward>(cell_fw, {batch_first, false, zero_past_length})(x, state.first, lengths);
    const auto backward = Sequencer<Backward>(cell_bw, {batch_first, true, zero_past_length})(x, state.second, lengths);
    return StepResult<decltype(forward.output), State>{concat({forward.output, backward.output}, -1),
                                                       {forward.state, backward.state}};
  }

  Forward cell_fw;
  Backward cell_bw;

 private:
  BiRNNOptions options_;
};

}  // namespace smelt::nn

#pragma once

#include "smelt/ops/activation.hpp"
#include "smelt/ops/centre.hpp"
#include "smelt/ops/linear.hpp"
#include "smelt/ops/padding.hpp"
#include "smelt/ops/recurrent.hpp"
#include "smelt/ops/sequences.hpp"

namespace smelt::ops {

using OptionalValue = std::optional<Value>;

/// Undoes `add_defined`.
inline core::Vector<OptionalValue> with_gaps(std::span<const Value> operands, const core::Vector<int>& is_given) {
  core::Vector<OptionalValue> all(is_given.size());
  auto next = operands.begin();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (is_given[i] != 0) all[i] = *next++;
  }
  return all;
}

inline Value required(const OptionalValue& operand, std::string_view caller, const char* role) {
  if (!operand) core::fail("{}: the {} is undefined", caller, role);
  return *operand;
}

/// h has the operands' type, as a factor of the next product must to run on tensor cores. c is widened.
struct CellState {
  Value h;
  OptionalValue c;
};

class Cell {
 public:
  /// `fields` are those of a `RecurrentWeights`, for the input `x`.
  Cell(CellKind kind, RnnNonlinearity nonlinearity, std::span<const OptionalValue> fields, Value x)
      : kind_(kind),
        nonlinearity_(nonlinearity),
        weight_ih_(required(fields[0], x.caller(), "weight_ih")),
        weight_hh_(required(fields[1], x.caller(), "weight_hh")),
        bias_ih_(fields[2]),
        bias_hh_(fields[3]),
        weight_hr_(fields[4]) {
    const int gates = kind == CellKind::rnn ? 1 : kind == CellKind::gru ? 3 : 4;
    if (weight_hh_.rank() != 2 || weight_hh_.shape()[0] % gates != 0) {
      core::fail("{}: the weight_hh {} must be [{} * hidden, hidden]", x.caller(), weight_hh_.shape(), gates);
    }
    if (weight_hr_ && kind != CellKind::lstm) core::fail("{}: only an LSTM takes a weight_hr", x.caller());
    const std::int64_t rows = weight_hh_.shape()[0];
    hidden_ = rows / gates;
    require_shape(weight_hh_, "weight_hh", {rows, weight_hr_ ? width() : hidden_});
    require_shape(weight_ih_, "weight_ih", {rows, x.shape()[-1]});
    if (bias_ih_) require_shape(*bias_ih_, "bias_ih", {rows});
    if (bias_hh_) require_shape(*bias_hh_, "bias_hh", {rows});
    if (weight_hr_) require_shape(*weight_hr_, "weight_hr", {width(), hidden_});
  }

  /// The extents of c and of h.
  std::int64_t hidden() const { return hidden_; }
  std::int64_t width() const { return weight_hh_.shape()[1]; }

  /// The part of the gates that does not depend on the state.
  Value project(Value x) const { return affine(x, weight_ih_, bias_ih_); }

  /// The same cell, for `advance` within a loop.
  Cell inside(graph::LoopBuilder& loop) const {
    Cell cell = *this;
    cell.weight_hh_ = loop.capture(weight_hh_);
    if (bias_hh_) cell.bias_hh_ = loop.capture(*bias_hh_);
    if (weight_hr_) cell.weight_hr_ = loop.capture(*weight_hr_);
    return cell;
  }

  CellState advance(Value projected, const CellState& state) const {
    const DType dtype = state.h.dtype();
    const Value recurrent = affine(state.h, weight_hh_, bias_hh_);
    const Value gates = projected + recurrent;
    if (kind_ == CellKind::rnn) {
      return {graph::cast(nonlinearity_ == RnnNonlinearity::relu ? Relu::lower(gates) : graph::tanh(gates), dtype), {}};
    }
    if (kind_ == CellKind::gru) {
      const auto opening = [&](int number) {
        return Sigmoid::lower(gate(projected, number) + gate(recurrent, number));
      };
      const Value fresh = graph::tanh(gate(projected, 2) + opening(0) * gate(recurrent, 2));
      return {graph::cast(fresh + opening(1) * (widen(state.h) - fresh), dtype), {}};
    }
    const Value c =
        Sigmoid::lower(gate(gates, 1)) * *state.c + Sigmoid::lower(gate(gates, 0)) * graph::tanh(gate(gates, 2));
    const Value h = graph::cast(Sigmoid::lower(gate(gates, 3)) * graph::tanh(c), dtype);
    return {weight_hr_ ? graph::cast(affine(h, *weight_hr_, {}), dtype) : h, c};
  }

 private:
  static Value affine(Value x, Value weight, const OptionalValue& bias) {
    const Value product = widen(Linear::lower(x, weight));
    return bias ? product + widen(*bias) : product;
  }

  Value gate(Value gates, int number) const {
    return view(gates, core::slice_view(gates.shape(), -1, {number * hidden_, (number + 1) * hidden_}));
  }

  CellKind kind_;
  RnnNonlinearity nonlinearity_;
  Value weight_ih_;
  Value weight_hh_;
  OptionalValue bias_ih_;
  OptionalValue bias_hh_;
  OptionalValue weight_hr_;
  std::int64_t hidden_ = 0;
};

struct CellRun {
  Value output;
  CellState last;
};

/// Runs a cell over `projected` [time, batch, gates * hidden]. `lengths` is [batch, 1].
inline CellRun run_cell(const Cell& cell, Value projected, const CellState& first, const OptionalValue& lengths,
                        bool is_reversed) {
  graph::LoopBuilder loop(projected.graph(), projected.shape()[0], is_reversed);
  CellState state{loop.carry(first.h), {}};
  if (first.c) state.c = loop.carry(*first.c);
  CellState next = cell.inside(loop).advance(loop.element(projected), state);
  Value output = next.h;
  if (lengths) {
    const Value is_within = loop.step() < loop.capture(*lengths);
    output = graph::where(is_within, next.h, 0);
    next.h = graph::where(is_within, next.h, state.h);
    if (next.c) next.c = graph::where(is_within, *next.c, *state.c);
  }
  core::Vector<Value> carried{next.h};
  if (next.c) carried.push_back(*next.c);
  const auto results = loop.finish(carried, {output});
  return {results.stacked[0], {results.carried[0], next.c ? OptionalValue(results.carried[1]) : std::nullopt}};
}

inline constexpr std::size_t operands_before_cells = 3;
inline constexpr std::size_t fields_of_a_cell = 5;

SMELT_INLINE Value lower_cell(CellKind kind, const Recurrence& recurrence, std::span<const Value> operands) {
  const core::Vector<OptionalValue> all = with_gaps(operands, recurrence.is_given);
  const std::string_view caller = operands[0].caller();
  const Value x = required(all[0], caller, "input");
  if (x.rank() != 1 && x.rank() != 2)
    core::fail("{}: the input {} must be [batch, input] or [input]", caller, x.shape());
  const Cell cell(kind, recurrence.nonlinearity, std::span(all).subspan(operands_before_cells), x);
  const auto state_shape = [&](std::int64_t extent) {
    return x.rank() == 2 ? Shape{x.shape()[0], extent} : Shape{extent};
  };
  CellState state{require_shape(required(all[1], caller, "state h"), "state h", state_shape(cell.width())), {}};
  if (kind == CellKind::lstm) {
    state.c = widen(require_shape(required(all[2], caller, "state c"), "state c", state_shape(cell.hidden())));
  }
  const CellState next = cell.advance(cell.project(x), state);
  return recurrence.part == RecurrentPart::h ? next.h : graph::cast(*next.c, x.dtype());
}

SMELT_INLINE Value lower_sequence(CellKind kind, const Recurrence& recurrence, std::span<const Value> operands) {
  const core::Vector<OptionalValue> all = with_gaps(operands, recurrence.is_given);
  const std::string_view caller = operands[0].caller();
  const Value input = required(all[0], caller, "input");
  const auto cells = static_cast<std::int64_t>((all.size() - operands_before_cells) / fields_of_a_cell);
  const int directions = recurrence.bidirectional ? 2 : 1;
  if (cells == 0 || cells % directions != 0) {
    core::fail("{}: got weights for {} cells, but needs {} for each layer", caller, cells, directions);
  }
  if (input.rank() != 2 && input.rank() != 3) {
    core::fail("{}: the input {} must be [{}, input] or [time, input]", caller, input.shape(),
               recurrence.batch_first ? "batch, time" : "time, batch");
  }

  const bool has_batch = input.rank() == 3;
  const auto swap_time_and_batch = [&](Value y) {
    return recurrence.batch_first ? view(y, core::transpose_view(y.shape(), 0, 1)) : y;
  };
  Value x = has_batch ? swap_time_and_batch(input) : graph::unsqueeze(input, 1);
  const std::int64_t batch = x.shape()[1];
  OptionalValue lengths = all.back();
  if (lengths) {
    lengths = checked_lengths(*lengths, "lengths", batch, x.shape()[0]);
    // A NaN past a sequence's end would reach the weights' gradients.
    x = graph::where(positions_along(x, 0) < *lengths, x, 0);
  }
  const auto first_state = [&](const OptionalValue& given, const char* role, std::int64_t number, std::int64_t extent) {
    if (!given) return broadcast_to(input.literal(0), {batch, extent});
    require_shape(*given, role, has_batch ? Shape{cells, batch, extent} : Shape{cells, extent});
    return graph::reshape(view(*given, core::select_view(given->shape(), 0, number)), {batch, extent});
  };

  core::Vector<Value> outputs;
  core::Vector<Value> last_states;
  for (std::int64_t number = 0; number < cells; ++number) {
    const Cell cell(kind, recurrence.nonlinearity,
                    std::span(all).subspan(operands_before_cells + number * fields_of_a_cell), x);
    CellState first{first_state(all[1], "h_0", number, cell.width()), {}};
    if (kind == CellKind::lstm) first.c = widen(first_state(all[2], "c_0", number, cell.hidden()));
    const auto [output, last] = run_cell(cell, cell.project(x), first, lengths, number % directions == 1);
    last_states.push_back(graph::unsqueeze(recurrence.part == RecurrentPart::c ? *last.c : last.h, 0));
    if (last_states.back().shape() != last_states[0].shape()) {
      core::fail("{}: cell {} has a state of {} elements, but cell 0 has one of {}", caller, number,
                 last_states.back().shape()[-1], last_states[0].shape()[-1]);
    }
    outputs.push_back(output);
    if (std::ssize(outputs) == directions) x = Concat{-1}.lower(std::exchange(outputs, {}));
  }
  const bool is_output = recurrence.part == RecurrentPart::output;
  const Value result = is_output ? x : graph::cast(Concat{0}.lower(last_states), input.dtype());
  if (!has_batch) return graph::squeeze(result, 1);
  return is_output ? swap_time_and_batch(result) : result;
}

SMELT_INLINE Value BatchBrnnRelu::lower(std::span<const Value> operands) const {
  constexpr double ceiling = 20;
  const core::Vector<OptionalValue> all = with_gaps(operands, is_given);
  const Value x = required(all[0], name, "input");
  if (x.rank() != 3) core::fail("{}: the input {} must be [time, batch, input]", name, x.shape());
  not_negative(name, "eps", options.eps);
  const auto cell_of = [&](const OptionalValue& weight_hh, const OptionalValue& bias) {
    return Cell(CellKind::rnn, RnnNonlinearity::relu, std::array<OptionalValue, 5>{all[1], weight_hh, {}, bias, {}}, x);
  };
  const Cell forward = cell_of(all[2], all[4]);
  const Cell backward = cell_of(all[3], all[5]);
  const auto per_unit = [&](Value parameter, const char* role) {
    return widen(require_shape(parameter, role, {forward.hidden()}));
  };

  const OptionalValue &weight = all[6], &bias = all[7], &mean = all[8], &variance = all[9];
  if (mean.has_value() != variance.has_value())
    core::fail("{}: needs both running_mean and running_var, or neither", name);
  Value z = forward.project(x);
  z = z - (mean ? per_unit(*mean, "running_mean") : centre_of(z, {0, 1}));
  z = z * (1 / graph::sqrt((variance ? per_unit(*variance, "running_var") : graph::mean(z * z, {0, 1})) + options.eps));
  if (weight) z = z * per_unit(*weight, "norm_weight");
  if (bias) z = z + per_unit(*bias, "norm_bias");

  const CellState first{broadcast_to(x.literal(0), {x.shape()[1], forward.hidden()}), {}};
  const auto clamped = [&](const Cell& cell, bool is_reversed) {
    return graph::minimum(widen(run_cell(cell, z, first, {}, is_reversed).output), ceiling);
  };
  const Value forwards = clamped(forward, false);
  return graph::cast(forwards + clamped(backward, true), x.dtype());
}

}  // namespace smelt::ops

// RNN, GRU and LSTM. ONNX's cells have options that Smelt's lack: any activations, clipping and peepholes.
#pragma once

#include "smelt/graph/loop.hpp"
#include "smelt/io/onnx/operators/activations.hpp"
#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

struct Activation {
  std::string name;
  double alpha = 0;
  double beta = 0;

  Value operator()(Value x) const {
    if (name == "sigmoid") return ops::Sigmoid::lower(x);
    if (name == "tanh") return tanh(x);
    if (name == "relu") return ops::Relu::lower(x);
    if (name == "affine") return x * alpha + beta;
    if (name == "leakyrelu") return ops::LeakyRelu{{alpha}}.lower(x);
    if (name == "thresholdedrelu") return where(x < alpha, 0, x);
    if (name == "scaledtanh") return tanh(x * beta) * alpha;
    if (name == "hardsigmoid") return ops::Hardsigmoid{{alpha, beta}}.lower(x);
    if (name == "elu") return ops::Elu{{alpha}}.lower(x);
    if (name == "softsign") return ops::Softsign::lower(x);
    if (name == "softplus") return softplus(x);
    core::fail("the activation '{}' is not supported", name);
  }
};

/// Those of each direction in turn. An activation takes the next alpha and beta only if it has a use for them.
inline core::Vector<Activation> activations_of(const Call& call, const Names& defaults, int directions) {
  Names names = call.has("activations") ? call.attribute("activations").texts : defaults;
  if (names.size() == defaults.size() && directions == 2) {
    const Names once = names;
    names.insert(names.end(), once.begin(), once.end());
  }
  if (names.size() < defaults.size() * directions)
    core::fail("it needs {} activations for each direction", defaults.size());
  const Reals alphas = call.reals("activation_alpha");
  const Reals betas = call.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  core::Vector<Activation> activations;
  for (std::string& name : names) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    Activation activation{name,
                          name == "leakyrelu"     ? 0.01
                          : name == "hardsigmoid" ? 0.2
                                                  : 1,
                          name == "hardsigmoid"  ? 0.5
                          : name == "scaledtanh" ? 1
                                                 : 0};
    const bool takes_both = has_word("affine scaledtanh hardsigmoid", name);
    if ((takes_both || has_word("leakyrelu thresholdedrelu elu", name)) && alpha != alphas.end())
      activation.alpha = *alpha++;
    if (takes_both && beta != betas.end()) activation.beta = *beta++;
    activations.push_back(std::move(activation));
  }
  return activations;
}

/// One direction's cell, within its loop. All is widened but the recurrent weight.
struct Cell {
  const Call& call;
  const Activation* activations;
  Value weight;
  Value bias;
  std::optional<Value> peepholes;

  Value gate(Value gates, int first, int count = 1, int axis = -1) const {
    const std::int64_t hidden = weight.shape()[1];
    return slice(gates, axis, first * hidden, (first + count) * hidden);
  }
  Value recur(Value h, int first, int count) const {
    return widen(ops::Linear::lower(cast(h, weight.dtype()), gate(weight, first, count, 0))) + gate(bias, first, count);
  }
  Value activate(int which, Value x) const {
    const double limit = call.real("clip", 0);
    return activations[which](call.has("clip") ? clamp(x, -limit, limit) : x);
  }
};

// A step takes the input's share of the gates and the state, which is h and for an LSTM c, and gives the next state.

inline Values rnn_step(const Cell& cell, Value given, const Values& state) {
  return {cell.activate(0, given + cell.recur(state[0], 0, 1))};
}

/// The gates are update, reset and new.
inline Values gru_step(const Cell& cell, Value given, const Values& state) {
  const Value h = state[0];
  const bool resets_last = cell.call.flag("linear_before_reset");
  const Value recurrent = cell.recur(h, 0, resets_last ? 3 : 2);
  const auto opening = [&](int number) {
    return cell.activate(0, cell.gate(given, number) + cell.gate(recurrent, number));
  };
  const Value recalled = resets_last ? opening(1) * cell.gate(recurrent, 2) : cell.recur(opening(1) * h, 2, 1);
  const Value fresh = cell.activate(1, cell.gate(given, 2) + recalled);
  return {fresh + opening(0) * (h - fresh)};
}

/// The gates are input, output, forget and cell.
inline Values lstm_step(const Cell& cell, Value given, const Values& state) {
  const Value gates = given + cell.recur(state[0], 0, 4);
  const auto opening = [&](int number, Value c) {
    const Value own = cell.gate(gates, number);
    return cell.activate(0, cell.peepholes ? own + cell.gate(*cell.peepholes, number) * c : own);
  };
  const Value admitted = opening(0, state[1]);
  const Value kept = cell.call.flag("input_forget") ? 1 - admitted : opening(2, state[1]);
  const Value c = kept * state[1] + admitted * cell.activate(1, cell.gate(gates, 3));
  return {opening(1, c) * cell.activations[2](c), c};
}

class Recurrence {
 public:
  using Step = Values (*)(const Cell&, Value, const Values&);

  Recurrence(const Call& call, int gates, const Names& default_activations, Step step)
      : call_(call),
        step_(step),
        states_(gates == 4 ? 2 : 1),
        direction_(call.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        activations_(activations_of(call, default_activations, directions_)),
        activations_each_(default_activations.size()),
        x_(time_first(call.ranked(0, 3, 3))),
        hidden_(call.ranked(2, 3, 3).shape()[2]),
        rows_(gates * hidden_) {
    if (call.integer("hidden_size", hidden_) != hidden_) core::fail("hidden_size is not that of R {}", call[2].shape());
  }

  /// Gives h at each step, and then the last state.
  Data run() const {
    core::Vector<Values> parts(1 + states_);
    for (int direction = 0; direction < directions_; ++direction) {
      const Values results = run_one_way(direction);
      for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(cast(results[i], x_.dtype()));
    }
    const Value steps = stack(parts[0], 1);
    Data results{call_.flag("layout") ? move_axis(steps, 2, 0) : steps};
    for (int state = 1; state <= states_; ++state) results.push_back(time_first(stack(parts[state], 0)));
    return results;
  }

 private:
  /// It is its own inverse.
  Value time_first(Value x) const { return call_.flag("layout") ? transpose(x, 0, 1) : x; }

  /// One direction's part of an input, or zeros.
  Value part(int input, const char* role, int direction, const Integers& extents, bool is_state = false) const {
    if (!call_.has(input) && input > 2) return broadcast_to(x_.literal(0), extents);
    const Value all = is_state ? time_first(call_.like_first(input)) : call_.like_first(input);
    return select(ops::require_shape(all, role, joined({directions_}, extents)), 0, direction);
  }

  Values run_one_way(int direction) const {
    const std::int64_t steps = x_.shape()[0];
    const std::int64_t batch = x_.shape()[1];
    const Value biases = widen(part(3, "input B", direction, {2 * rows_}));
    const Value given = widen(ops::Linear::lower(x_, part(1, "input W", direction, {rows_, x_.shape()[2]}))) +
                        slice(biases, 0, 0, rows_);

    graph::LoopBuilder loop(x_.graph(), steps, direction == 1 || direction_ == "reverse");
    Cell cell{call_,
              activations_.data() + direction * activations_each_,
              loop.capture(part(2, "input R", direction, {rows_, hidden_})),
              loop.capture(slice(biases, 0, rows_, 2 * rows_)),
              {}};
    if (call_.has(7)) cell.peepholes = loop.capture(widen(part(7, "input P", direction, {3 * hidden_})));
    Values state;
    for (int i = 0; i < states_; ++i)
      state.push_back(loop.carry(widen(part(5 + i, "initial state", direction, {batch, hidden_}, true))));
    Values next = step_(cell, loop.element(given), state);
    Value output = next[0];
    if (call_.has(4)) {
      const Value lengths = cast(along(ops::require_shape(call_[4], "sequence_lens", {batch}), 0, 2), DType::i64);
      const Value is_running = loop.step() < loop.capture(require(lengths, is_within(lengths, steps + 1)));
      output = where(is_running, output, 0);
      for (int i = 0; i < states_; ++i) next[i] = where(is_running, next[i], state[i]);
    }
    auto [last, stacked] = loop.finish(next, {output});
    last.insert(last.begin(), stacked[0]);
    return last;
  }

  const Call& call_;
  Step step_;
  int states_;
  std::string_view direction_;
  int directions_;
  core::Vector<Activation> activations_;
  std::size_t activations_each_;
  Value x_;  // [time, batch, features]
  std::int64_t hidden_;
  std::int64_t rows_;
};

inline constexpr Operator recurrent_operators[] = {
    {"RNN", 6, Takes::floats,
     "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence",
     [](const Call& call) { return Recurrence(call, 1, {"Tanh"}, rnn_step).run(); }},
    {"GRU", 6, Takes::floats,
     "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset "
     "output_sequence",
     [](const Call& call) { return Recurrence(call, 3, {"Sigmoid", "Tanh"}, gru_step).run(); }},
    {"LSTM", 8, Takes::floats,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout output_sequence",
     [](const Call& call) { return Recurrence(call, 4, {"Sigmoid", "Tanh", "Tanh"}, lstm_step).run(); }},
};

}  // namespace smelt::io::onnx

// Recurrent layers: one step of a cell, and whole sequences, whose kernels are the same however long they are.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

/// The parameters of one cell. Its gates are stacked along the first axis: one for an RNN; reset, update and new for a
/// GRU; input, forget, cell and output for an LSTM. All but the first two may be left undefined.
template <FloatElement T>
struct RecurrentWeights {
  Lazy<T> weight_ih = {};  ///< [gates * hidden, input]
  Lazy<T> weight_hh = {};  ///< [gates * hidden, hidden], or [gates * hidden, projected]
  Lazy<T> bias_ih = {};    ///< [gates * hidden]
  Lazy<T> bias_hh = {};    ///< [gates * hidden]
  Lazy<T> weight_hr = {};  ///< [projected, hidden], by which an LSTM projects its h
};

enum class RnnNonlinearity { tanh, relu };

struct RnnCellOptions {
  RnnNonlinearity nonlinearity = RnnNonlinearity::tanh;
};

template <FloatElement T>
struct RnnOptions {
  RnnNonlinearity nonlinearity = RnnNonlinearity::tanh;
  bool batch_first = false;
  bool bidirectional = false;
  Lazy<T> h_0 = {};                 ///< [layers * directions, batch, hidden]; zeros if undefined
  Lazy<std::int64_t> lengths = {};  ///< [batch]. Past its length a sequence's state is frozen and its output is zero.
};

template <FloatElement T>
struct GruOptions {
  bool batch_first = false;
  bool bidirectional = false;
  Lazy<T> h_0 = {};
  Lazy<std::int64_t> lengths = {};
};

template <FloatElement T>
struct LstmOptions {
  bool batch_first = false;
  bool bidirectional = false;
  Lazy<T> h_0 = {};
  Lazy<T> c_0 = {};
  Lazy<std::int64_t> lengths = {};
};

template <FloatElement T>
struct LstmState {
  Lazy<T> h;
  Lazy<T> c;
};

template <FloatElement T>
struct RnnResult {
  Lazy<T> output;  ///< The last layer's h at each step, with the directions joined on the last axis.
  Lazy<T> h_n;     ///< [layers * directions, batch, hidden]
};

template <FloatElement T>
struct LstmResult {
  Lazy<T> output;
  Lazy<T> h_n;
  Lazy<T> c_n;
};

/// The parameters of `batch_brnn_relu`. All but the first three may be left undefined.
template <FloatElement T>
struct BatchBrnnWeights {
  Lazy<T> weight_ih = {};          ///< [hidden, input], for both directions
  Lazy<T> weight_hh = {};          ///< [hidden, hidden]
  Lazy<T> weight_hh_reverse = {};  ///< [hidden, hidden]
  Lazy<T> bias = {};               ///< [hidden], as are all that follow
  Lazy<T> bias_reverse = {};
  Lazy<T> norm_weight = {};
  Lazy<T> norm_bias = {};
  Lazy<T> running_mean = {};  ///< Without the running statistics, the batch's own are used, as in training.
  Lazy<T> running_var = {};
};

struct BatchBrnnOptions {
  double eps = 1e-5;
};

namespace ops {

enum class CellKind { rnn, gru, lstm };
enum class RecurrentPart { output, h, c };

struct Recurrence {
  RnnNonlinearity nonlinearity = RnnNonlinearity::tanh;
  bool batch_first = false;
  bool bidirectional = false;
  RecurrentPart part = RecurrentPart::output;
  core::Vector<int> is_given = {};  // for x, h, c, each field of each cell's weights, and the lengths
};

Value lower_cell(CellKind kind, const Recurrence& recurrence, std::span<const Value> operands);
Value lower_sequence(CellKind kind, const Recurrence& recurrence, std::span<const Value> operands);

template <CellKind kind, bool is_sequence>
struct Recurrent {
  static constexpr std::string_view name = kind == CellKind::rnn   ? (is_sequence ? "rnn" : "rnn_cell")
                                           : kind == CellKind::gru ? (is_sequence ? "gru" : "gru_cell")
                                                                   : (is_sequence ? "lstm" : "lstm_cell");
  Recurrence recurrence;

  Value lower(std::span<const Value> operands) const {
    return (is_sequence ? lower_sequence : lower_cell)(kind, recurrence, operands);
  }
};

struct BatchBrnnRelu {
  static constexpr std::string_view name = "batch_brnn_relu";
  BatchBrnnOptions options;
  core::Vector<int> is_given;

  Value lower(std::span<const Value> operands) const;
};

/// Appends those of `operands` that are defined, and notes which they are.
template <class T>
void add_defined(expr::List<T>& list, core::Vector<int>& is_given, std::initializer_list<Lazy<T>> operands) {
  for (const Lazy<T>& operand : operands) {
    is_given.push_back(operand.defined() ? 1 : 0);
    if (operand.defined()) list.operands.push_back(operand);
  }
}

/// A cell or a sequence with its operands, of which any result can be had.
template <CellKind kind, bool is_sequence, class T>
class RecurrentCall {
 public:
  RecurrentCall(Recurrence recurrence, std::initializer_list<Lazy<T>> x_h_and_c,
                std::span<const RecurrentWeights<T>> cells, const Lazy<std::int64_t>& lengths = {})
      : recurrence_(std::move(recurrence)) {
    add_defined(floats_, recurrence_.is_given, x_h_and_c);
    for (const auto& [weight_ih, weight_hh, bias_ih, bias_hh, weight_hr] : cells) {
      add_defined(floats_, recurrence_.is_given, {weight_ih, weight_hh, bias_ih, bias_hh, weight_hr});
    }
    add_defined(lengths_, recurrence_.is_given, {lengths});
  }

  Lazy<T> operator[](RecurrentPart part) const {
    Recurrent<kind, is_sequence> op{recurrence_};
    op.recurrence.part = part;
    return make_expr(std::move(op), floats_, lengths_);
  }

 private:
  Recurrence recurrence_;
  expr::List<T> floats_;
  expr::List<std::int64_t> lengths_;
};

}  // namespace ops

namespace functions {

/// The next h, for x [batch, input] and h [batch, hidden]: tanh or relu of x W_ih' + b_ih + h W_hh' + b_hh.
template <FloatOperand X, class T = typename X::value_type>
Lazy<T> rnn_cell(X x, OperandOf<T> auto h, const RecurrentWeights<typename X::value_type>& weights,
                 const RnnCellOptions& options = {}) {
  return ops::RecurrentCall<ops::CellKind::rnn, false, T>({options.nonlinearity}, {std::move(x), std::move(h), {}},
                                                          {&weights, 1})[ops::RecurrentPart::h];
}
SMELT_USAGE(rnn_cell, Floats, "x, h, weights, [options]");

/// The next h of a gated recurrent unit. The reset gate scales h's product, bias included.
template <FloatOperand X, class T = typename X::value_type>
Lazy<T> gru_cell(X x, OperandOf<T> auto h, const RecurrentWeights<typename X::value_type>& weights) {
  return ops::RecurrentCall<ops::CellKind::gru, false, T>({}, {std::move(x), std::move(h), {}},
                                                          {&weights, 1})[ops::RecurrentPart::h];
}
SMELT_USAGE(gru_cell, Floats, "x, h, weights");

/// The next h and c of a long short-term memory.
template <FloatOperand X, class T = typename X::value_type>
LstmState<T> lstm_cell(X x, OperandOf<T> auto h, OperandOf<T> auto c,
                       const RecurrentWeights<typename X::value_type>& weights) {
  const ops::RecurrentCall<ops::CellKind::lstm, false, T> call({}, {std::move(x), std::move(h), std::move(c)},
                                                               {&weights, 1});
  return {call[ops::RecurrentPart::h], call[ops::RecurrentPart::c]};
}
SMELT_USAGE(lstm_cell, Floats, "x, h, c, weights");

/// `rnn_cell` over x [time, batch, input] or [time, input]. `cells` lists the layers from the first; a bidirectional
/// one has two in a row, the forward one first.
template <FloatOperand X, class T = typename X::value_type>
RnnResult<T> rnn(X x, const std::vector<RecurrentWeights<typename X::value_type>>& cells,
                 const RnnOptions<typename X::value_type>& options = {}) {
  const ops::RecurrentCall<ops::CellKind::rnn, true, T> call(
      {options.nonlinearity, options.batch_first, options.bidirectional}, {std::move(x), options.h_0, {}}, cells,
      options.lengths);
  return {call[ops::RecurrentPart::output], call[ops::RecurrentPart::h]};
}
SMELT_USAGE(rnn, Floats, "x, cells, [options]");

/// The same for `gru_cell`.
template <FloatOperand X, class T = typename X::value_type>
RnnResult<T> gru(X x, const std::vector<RecurrentWeights<typename X::value_type>>& cells,
                 const GruOptions<typename X::value_type>& options = {}) {
  const ops::RecurrentCall<ops::CellKind::gru, true, T> call({{}, options.batch_first, options.bidirectional},
                                                             {std::move(x), options.h_0, {}}, cells, options.lengths);
  return {call[ops::RecurrentPart::output], call[ops::RecurrentPart::h]};
}
SMELT_USAGE(gru, Floats, "x, cells, [options]");

/// The same for `lstm_cell`.
template <FloatOperand X, class T = typename X::value_type>
LstmResult<T> lstm(X x, const std::vector<RecurrentWeights<typename X::value_type>>& cells,
                   const LstmOptions<typename X::value_type>& options = {}) {
  const ops::RecurrentCall<ops::CellKind::lstm, true, T> call({{}, options.batch_first, options.bidirectional},
                                                              {std::move(x), options.h_0, options.c_0}, cells,
                                                              options.lengths);
  return {call[ops::RecurrentPart::output], call[ops::RecurrentPart::h], call[ops::RecurrentPart::c]};
}
SMELT_USAGE(lstm, Floats, "x, cells, [options]");

/// Deep Speech 2's layer, for x [time, batch, input]. With z the batch norm of x W_ih' over time and batch, each
/// direction runs h = relu(z + h W_hh' + bias). The result is the sum of the two, each clamped to 20.
template <FloatOperand X, class T = typename X::value_type>
Lazy<T> batch_brnn_relu(X x, const BatchBrnnWeights<typename X::value_type>& weights,
                        const BatchBrnnOptions& options = {}) {
  ops::BatchBrnnRelu op{options, {}};
  expr::List<T> operands;
  ops::add_defined<T>(
      operands, op.is_given,
      {std::move(x), weights.weight_ih, weights.weight_hh, weights.weight_hh_reverse, weights.bias,
       weights.bias_reverse, weights.norm_weight, weights.norm_bias, weights.running_mean, weights.running_var});
  return ops::make_expr(std::move(op), std::move(operands));
}
SMELT_USAGE(batch_brnn_relu, Floats, "x, weights, [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/recurrent.ipp"
#endif

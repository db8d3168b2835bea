// Recurrent layers over whole sequences. Their kernels are the same however long those are.
#pragma once

#include "smelt/expr/updates.hpp"
#include "smelt/nn/cells.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/dropout.hpp"
#include "smelt/ops/linear.hpp"
#include "smelt/ops/normalization.hpp"
#include "smelt/ops/padding.hpp"
#include "smelt/ops/views.hpp"

namespace smelt::nn {

struct RNNOptions {
  std::int64_t num_layers = 1;
  RnnNonlinearity nonlinearity = RnnNonlinearity::tanh;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;  ///< On the output of each layer but the last.
  bool bidirectional = false;
};

struct GRUOptions {
  std::int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
};

struct LSTMOptions {
  std::int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
  std::int64_t proj_size = 0;  ///< Unless it is zero, h is projected to this size.
};

struct BatchBRNNReLUOptions {
  double eps = 1e-5;
  double momentum = 0.1;
};

namespace internal {

template <FloatElement T>
class RecurrentStack : public Module {
 protected:
  using Cells = std::vector<RecurrentWeights<T>>;

  RecurrentStack(CellSizes sizes, const GRUOptions& options)
      : Module(sizes.name, core::format("{}, {}, num_layers={}{}", sizes.input, sizes.hidden, options.num_layers,
                                        options.bidirectional ? ", bidirectional=true" : "")),
        options_(options),
        name_(sizes.name),
        directions_(options.bidirectional ? 2 : 1) {
    ops::positive(name_, "num_layers", options.num_layers);
    ops::from_0_to_1(name_, "dropout", options.dropout);
    for (std::int64_t layer = 0; layer < options.num_layers; ++layer) {
      cells_.emplace_back(*this, sizes, core::format("_l{}", layer));
      if (options.bidirectional) cells_.emplace_back(*this, sizes, core::format("_l{}_reverse", layer));
      sizes.input = directions_ * sizes.width();
    }
  }

  /// `run_layer(x, cells, first_state)` gives the `LstmResult` of one layer.
  template <class RunLayer>
  LstmResult<T> run(Lazy<T> x, const LstmState<T>& first, const RunLayer& run_layer) const {
    std::vector<Lazy<T>> h_n;
    std::vector<Lazy<T>> c_n;
    for (std::int64_t start = 0; start < std::ssize(cells_); start += directions_) {
      if (start > 0 && options_.dropout > 0 && is_training()) x = dropout(x, options_.dropout);
      Cells cells{cells_[start].weights()};
      if (options_.bidirectional) cells.push_back(cells_[start + 1].weights());
      const LstmResult<T> layer =
          run_layer(x, cells, LstmState<T>{part_of(first.h, "h_0", start), part_of(first.c, "c_0", start)});
      x = layer.output;
      h_n.push_back(layer.h_n);
      if (layer.c_n.defined()) c_n.push_back(layer.c_n);
    }
    return {x, concat(h_n), c_n.empty() ? Lazy<T>() : Lazy<T>(concat(c_n))};
  }

  /// The same where a layer has no c.
  template <class RunLayer>
  RnnResult<T> run(const Lazy<T>& x, const Lazy<T>& h_0, const RunLayer& run_layer) const {
    const LstmResult<T> all =
        run(x, {h_0, {}}, [&](const Lazy<T>& input, const Cells& cells, const LstmState<T>& first) {
          const RnnResult<T> layer = run_layer(input, cells, first.h);
          return LstmResult<T>{layer.output, layer.h_n, {}};
        });
    return {all.output, all.h_n};
  }

  GRUOptions options_;

 private:
  Lazy<T> part_of(const Lazy<T>& state, const char* role, std::int64_t start) const {
    if (!state.defined()) return state;
    if (const Shape shape = state.shape(); shape.rank() == 0 || shape[0] != std::ssize(cells_)) {
      core::fail("{}: {} {} must have {} states on its first axis, one for each layer and direction", name_, role,
                 shape, cells_.size());
    }
    return slice(state, 0, {start, start + directions_});
  }

  const char* name_;
  std::int64_t directions_;
  std::vector<CellParameters<T>> cells_;
};

}  // namespace internal

/// `rnn` with its weights, for x [time, batch, input_size]. h_0 is [layers * directions, batch, hidden_size], and zero
/// if it is left out. Past its length in `lengths` [batch], a sequence's state is frozen and its output is zero.
template <FloatElement T = float>
class RNN : public internal::RecurrentStack<T> {
 public:
  RNN(std::int64_t input_size, std::int64_t hidden_size, const RNNOptions& options = {})
      : RNN::RecurrentStack(
            {"RNN", 1, input_size, hidden_size, options.bias},
            {options.num_layers, options.bias, options.batch_first, options.dropout, options.bidirectional}),
        nonlinearity_(options.nonlinearity) {}

  RnnResult<T> operator()(const Lazy<T>& x, const Lazy<T>& h_0 = {}, const Lazy<std::int64_t>& lengths = {}) const {
    return this->run(x, h_0, [&](const Lazy<T>& input, const auto& cells, const Lazy<T>& h) {
      return rnn(input, cells, {nonlinearity_, this->options_.batch_first, this->options_.bidirectional, h, lengths});
    });
  }

 private:
  RnnNonlinearity nonlinearity_;
};

/// The same for `gru`.
template <FloatElement T = float>
class GRU : public internal::RecurrentStack<T> {
 public:
  GRU(std::int64_t input_size, std::int64_t hidden_size, const GRUOptions& options = {})
      : GRU::RecurrentStack({"GRU", 3, input_size, hidden_size, options.bias}, options) {}

  RnnResult<T> operator()(const Lazy<T>& x, const Lazy<T>& h_0 = {}, const Lazy<std::int64_t>& lengths = {}) const {
    return this->run(x, h_0, [&](const Lazy<T>& input, const auto& cells, const Lazy<T>& h) {
      return gru(input, cells, {this->options_.batch_first, this->options_.bidirectional, h, lengths});
    });
  }
};

/// The same for `lstm`, whose first state is `{h_0, c_0}`.
template <FloatElement T = float>
class LSTM : public internal::RecurrentStack<T> {
 public:
  LSTM(std::int64_t input_size, std::int64_t hidden_size, const LSTMOptions& options = {})
      : LSTM::RecurrentStack(
            {"LSTM", 4, input_size, hidden_size, options.bias, options.proj_size},
            {options.num_layers, options.bias, options.batch_first, options.dropout, options.bidirectional}) {}

  LstmResult<T> operator()(const Lazy<T>& x, const LstmState<T>& state = {},
                           const Lazy<std::int64_t>& lengths = {}) const {
    return this->run(x, state, [&](const Lazy<T>& input, const auto& cells, const LstmState<T>& first) {
      return lstm(input, cells, {this->options_.batch_first, this->options_.bidirectional, first.h, first.c, lengths});
    });
  }
};

/// `batch_brnn_relu` with its weights and running statistics, for x [time, batch, input_size].
template <FloatElement T = float>
class BatchBRNNReLU : public Module {
 public:
  BatchBRNNReLU(std::int64_t input_size, std::int64_t hidden_size, const BatchBRNNReLUOptions& options = {})
      : Module("BatchBRNNReLU", core::format("{}, {}", input_size, hidden_size)), options_(options) {
    internal::CellSizes{"BatchBRNNReLU", 1, input_size, hidden_size, true}.checked();
    const auto add_uniform = [&](const char* name, const Shape& shape) {
      return add(name, internal::uniform_parameter<T>(shape, hidden_size));
    };
    weight_ih = add_uniform("weight_ih", {hidden_size, input_size});
    weight_hh = add_uniform("weight_hh", {hidden_size, hidden_size});
    weight_hh_reverse = add_uniform("weight_hh_reverse", {hidden_size, hidden_size});
    bias = add_uniform("bias", {hidden_size});
    bias_reverse = add_uniform("bias_reverse", {hidden_size});
    norm_weight = add("norm_weight", Parameter(ones<T>({hidden_size})));
    norm_bias = add("norm_bias", Parameter(zeros<T>({hidden_size})));
    running_mean = add("running_mean", Buffer(zeros<T>({hidden_size})));
    running_var = add("running_var", Buffer(ones<T>({hidden_size})));
  }

  Lazy<T> operator()(const Lazy<T>& x) const {
    BatchBrnnWeights<T> weights{weight_ih, weight_hh, weight_hh_reverse, bias, bias_reverse, norm_weight, norm_bias};
    if (!is_training()) {
      weights.running_mean = running_mean;
      weights.running_var = running_var;
      return batch_brnn_relu(x, weights, {options_.eps});
    }
    const auto norm = batch_norm_training(flatten(linear(x, weight_ih), 0, -2), running_mean, running_var,
                                          {.momentum = options_.momentum});
    return with_update(batch_brnn_relu(x, weights, {options_.eps}), assign(running_mean, norm.running_mean),
                       assign(running_var, norm.running_var));
  }

  Parameter<T> weight_ih;  ///< For both directions.
  Parameter<T> weight_hh;
  Parameter<T> weight_hh_reverse;
  Parameter<T> bias;
  Parameter<T> bias_reverse;
  Parameter<T> norm_weight;
  Parameter<T> norm_bias;
  Buffer<T> running_mean;
  Buffer<T> running_var;

 private:
  BatchBRNNReLUOptions options_;
};

}  // namespace smelt::nn

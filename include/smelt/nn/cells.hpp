// One step of a recurrent layer, for x [batch, input_size] or [input_size]. A state that is left out is zero.
#pragma once

#include "smelt/nn/init.hpp"
#include "smelt/nn/sizes.hpp"
#include "smelt/nn/step.hpp"
#include "smelt/ops/recurrent.hpp"

namespace smelt::nn {

struct RNNCellOptions {
  bool bias = true;
  RnnNonlinearity nonlinearity = RnnNonlinearity::tanh;
};

struct GRUCellOptions {
  bool bias = true;
};

struct LSTMCellOptions {
  bool bias = true;
};

namespace internal {

struct CellSizes {
  const char* name;
  int gates;
  std::int64_t input;
  std::int64_t hidden;
  bool bias;
  std::int64_t projected = 0;

  /// The extent of h.
  std::int64_t width() const { return projected > 0 ? projected : hidden; }

  const CellSizes& checked() const {
    check_sizes(name, {{"input_size", input, 1}, {"hidden_size", hidden, 1}, {"the number of gates", gates}});
    ops::checked_shape(name, {gates * hidden, hidden});
    if (projected < 0 || projected >= hidden) {
      core::fail("{}: proj_size={} must be from 0 to less than hidden_size={}", name, projected, hidden);
    }
    return *this;
  }
};

template <FloatElement T>
Lazy<T> if_defined(const Parameter<T>& parameter) {
  return parameter.defined() ? Lazy<T>(parameter) : Lazy<T>();
}

template <FloatElement T>
class CellParameters {
 public:
  /// Adds them to `owner`, with `suffix` after each name.
  CellParameters(const Module& owner, const CellSizes& sizes, const std::string& suffix = "") {
    const std::int64_t rows = sizes.checked().gates * sizes.hidden;
    const auto add = [&](const char* name, const Shape& shape, bool is_wanted = true) {
      return owner.add(name + suffix, uniform_parameter_if<T>(is_wanted, shape, sizes.hidden));
    };
    weight_ih = add("weight_ih", {rows, sizes.input});
    weight_hh = add("weight_hh", {rows, sizes.width()});
    bias_ih = add("bias_ih", {rows}, sizes.bias);
    bias_hh = add("bias_hh", {rows}, sizes.bias);
    weight_hr_ = add("weight_hr", {sizes.projected, sizes.hidden}, sizes.projected > 0);
  }

  RecurrentWeights<T> weights() const {
    return {weight_ih, weight_hh, if_defined(bias_ih), if_defined(bias_hh), if_defined(weight_hr_)};
  }

  Parameter<T> weight_ih;  ///< [gates * hidden_size, input_size]
  Parameter<T> weight_hh;  ///< [gates * hidden_size, hidden_size]
  Parameter<T> bias_ih;
  Parameter<T> bias_hh;

 private:
  Parameter<T> weight_hr_;
};

/// Zeros that take no memory, and yet are on their operand's device.
struct ZerosBeside {
  static constexpr std::string_view name = "initial_state";
  Shape shape;

  graph::Value lower(graph::Value neighbour) const { return broadcast_to(neighbour.literal(0), shape); }
};

template <FloatElement T>
class CellBase : public Module, public CellParameters<T> {
 protected:
  explicit CellBase(const CellSizes& sizes)
      : Module(sizes.name, core::format("{}, {}", sizes.input, sizes.hidden)),
        CellParameters<T>(*this, sizes),
        hidden_(sizes.hidden) {}

  Lazy<T> zero_state(std::int64_t batch) const { return zeros_of({batch, hidden_}); }

  Lazy<T> or_zeros(const Lazy<T>& state, const Lazy<T>& x) const {
    if (state.defined()) return state;
    const Shape input = x.shape();
    return input.rank() == 2 ? zero_state(input[0]) : zeros_of({hidden_});
  }

 private:
  Lazy<T> zeros_of(const Shape& shape) const { return expr::make_expr(ZerosBeside{shape}, this->weight_hh); }

  std::int64_t hidden_;
};

}  // namespace internal

/// `rnn_cell` with its weights.
template <FloatElement T = float>
class RNNCell : public internal::CellBase<T> {
 public:
  RNNCell(std::int64_t input_size, std::int64_t hidden_size, const RNNCellOptions& options = {})
      : internal::CellBase<T>({"RNNCell", 1, input_size, hidden_size, options.bias}),
        nonlinearity_(options.nonlinearity) {}

  Lazy<T> operator()(const Lazy<T>& x, const Lazy<T>& h = {}) const {
    return rnn_cell(x, this->or_zeros(h, x), this->weights(), {nonlinearity_});
  }

  Lazy<T> initial_state(std::int64_t batch) const { return this->zero_state(batch); }
  StepResult<Lazy<T>, Lazy<T>> step(const Lazy<T>& x, const Lazy<T>& h) const {
    const Lazy<T> next = (*this)(x, h);
    return {next, next};
  }

 private:
  RnnNonlinearity nonlinearity_;
};

/// `gru_cell` with its weights.
template <FloatElement T = float>
class GRUCell : public internal::CellBase<T> {
 public:
  GRUCell(std::int64_t input_size, std::int64_t hidden_size, const GRUCellOptions& options = {})
      : internal::CellBase<T>({"GRUCell", 3, input_size, hidden_size, options.bias}) {}

  Lazy<T> operator()(const Lazy<T>& x, const Lazy<T>& h = {}) const {
    return gru_cell(x, this->or_zeros(h, x), this->weights());
  }

  Lazy<T> initial_state(std::int64_t batch) const { return this->zero_state(batch); }
  StepResult<Lazy<T>, Lazy<T>> step(const Lazy<T>& x, const Lazy<T>& h) const {
    const Lazy<T> next = (*this)(x, h);
    return {next, next};
  }
};

/// `lstm_cell` with its weights.
template <FloatElement T = float>
class LSTMCell : public internal::CellBase<T> {
 public:
  LSTMCell(std::int64_t input_size, std::int64_t hidden_size, const LSTMCellOptions& options = {})
      : internal::CellBase<T>({"LSTMCell", 4, input_size, hidden_size, options.bias}) {}

  LstmState<T> operator()(const Lazy<T>& x, const LstmState<T>& state = {}) const {
    return lstm_cell(x, this->or_zeros(state.h, x), this->or_zeros(state.c, x), this->weights());
  }

  LstmState<T> initial_state(std::int64_t batch) const { return {this->zero_state(batch), this->zero_state(batch)}; }
  StepResult<Lazy<T>, LstmState<T>> step(const Lazy<T>& x, const LstmState<T>& state) const {
    const LstmState<T> next = (*this)(x, state);
    return {next.h, next};
  }
};

}  // namespace smelt::nn

#pragma once

#include "smelt/nn/step.hpp"
#include "smelt/ops/activation.hpp"
#include "smelt/ops/arrangement.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/creation.hpp"
#include "smelt/ops/indexing.hpp"
#include "smelt/ops/ordering.hpp"

namespace smelt::nn {

struct DecodeOptions {
  /// It takes at most one step more than this, as Paddle does. Without it, decoding goes on until every beam has ended.
  std::optional<std::int64_t> max_step_num = std::nullopt;
  bool output_time_major = false;
};

/// Each sample's beams are in order, the likeliest first.
template <FloatElement Score, class State>
struct DecodeResult {
  Tensor<std::int64_t> ids;      ///< [batch, steps, beams]. A beam that has ended repeats the end token.
  Tensor<std::int64_t> lengths;  ///< [batch, beams], the end token included.
  Tensor<Score> scores;          ///< [batch, beams]: the sums of the tokens' log-probabilities.
  State state;                   ///< The cell's, with a row for each beam of each sample.
};

namespace internal {

/// The sequences so far. All fields are [batch, beams].
template <FloatElement Score>
struct Beams {
  Lazy<std::int64_t> tokens;
  Lazy<std::int64_t> parents;
  Lazy<std::int64_t> lengths;
  Lazy<bool> has_ended;
  Lazy<Score> scores;

  static constexpr Score impossible = -__builtin_inf();

  /// One beam of each sample is enough to start from. The others would only find the same sequences again.
  static Beams at_start(const Shape& shape, std::int64_t start_token, Device device) {
    const auto is_spare = [&](std::int64_t position) { return position % shape[1] > 0; };
    const Tensor<std::int64_t> lengths = zeros<std::int64_t>(shape, {device});
    return {full<std::int64_t>(shape, start_token, {device}),
            {},
            lengths,
            ops::generate<bool>(shape, device, is_spare),
            ops::generate<Score>(shape, device, [&](std::int64_t at) { return is_spare(at) ? impossible : 0; })};
  }

  /// The likeliest continuations under `logits` [batch * beams, vocabulary].
  Beams extended(const Lazy<Score>& logits, std::int64_t end_token) const {
    const Shape shape = scores.shape();
    const Shape given = logits.shape();
    if (given.rank() != 2 || given[0] != shape.numel()) {
      core::fail("dynamic_decode: the logits {} must be [{}, vocabulary], with a row for each beam of each sample",
                 given, shape.numel());
    }
    const std::int64_t vocabulary = given[1];
    if (end_token < 0 || end_token >= vocabulary) {
      core::fail("dynamic_decode: the end token {} is not in the vocabulary of {}", end_token, vocabulary);
    }
    const auto only_end = where(positions(vocabulary) == end_token, Score{0}, impossible);
    const Lazy<Score> gains = where(unsqueeze(has_ended, 2), only_end, unflatten(log_softmax(logits, 1), 0, shape));
    const auto [best, picks] = topk(flatten(unsqueeze(scores, 2) + gains, 1), shape[1]);

    const Lazy<std::int64_t> from = picks / vocabulary;
    const Lazy<std::int64_t> chosen = where(best == impossible, end_token, picks - from * vocabulary);
    return {chosen, from, gather(lengths, 1, from) + cast<std::int64_t>(!gather(has_ended, 1, from)),
            chosen == end_token, best};
  }

  /// For each beam, its parent's row in a state.
  Lazy<std::int64_t> parent_rows() const {
    const Shape shape = scores.shape();
    return flatten(unsqueeze(positions(shape[0]), 1) * shape[1] + parents);
  }
};

template <class State>
std::int64_t batch_of(const State& state) {
  std::optional<std::int64_t> batch;
  expr::for_each_leaf(state, [&](const auto& part) {
    const Shape shape = part.shape();
    if (shape.rank() == 0 || shape[0] != batch.value_or(shape[0])) {
      core::fail("dynamic_decode: all tensors of the state must have the batch as their first axis, but one is {}",
                 shape);
    }
    batch = shape[0];
  });
  if (!batch) core::fail("dynamic_decode: the initial state must have a tensor, which tells the size of the batch");
  return *batch;
}

/// The choices of all steps, on the host.
class Trail {
 public:
  explicit Trail(Shape shape) : shape_(std::move(shape)) {}

  std::int64_t steps() const { return steps_; }

  template <FloatElement Score>
  void add(const Beams<Score>& beams) {
    for (const Score score : expr::held_tensor(beams.scores).to_vector()) {
      if (!__builtin_isnan(score)) continue;
      core::fail("dynamic_decode: in step {} a row of the logits has NaN or +inf, or only -inf", steps_);
    }
    append(tokens_, beams.tokens);
    append(parents_, beams.parents);
    ++steps_;
  }

  bool ends_with(std::int64_t end_token) const {
    for (const std::int64_t token : std::span(tokens_).last(shape_.numel())) {
      if (token != end_token) return false;
    }
    return true;
  }

  /// [steps, batch, beams]
  Tensor<std::int64_t> sequences(Device device) const {
    const Shape shape{steps_, shape_[0], shape_[1]};
    return gather_tree(tensor(shape, tokens_, {device}), tensor(shape, parents_, {device}));
  }

 private:
  static void append(std::vector<std::int64_t>& all, const Lazy<std::int64_t>& more) {
    const std::vector<std::int64_t> elements = expr::held_tensor(more).to_vector();
    all.insert(all.end(), elements.begin(), elements.end());
  }

  Shape shape_;
  std::int64_t steps_ = 0;
  std::vector<std::int64_t> tokens_;
  std::vector<std::int64_t> parents_;
};

/// `state` with the row of each beam's parent. The tensors in `shared` are the same for all beams of a sample.
template <class State>
State follow_parents(const State& state, const Lazy<std::int64_t>& rows, const core::Vector<expr::AnyTree>& shared) {
  return expr::map_leaves(state, [&]<class L>(const L& part) -> L {
    for (const expr::AnyTree& tree : shared) {
      if (tree == expr::erase(part)) return part;
    }
    return index_select(part, 0, rows);
  });
}

}  // namespace internal

/// Keeps the `beam_size` likeliest sequences of each sample. In each step `embedding_fn` turns the last tokens
/// [batch * beam_size] into the cell's input, and `output_fn` the cell's output into logits [batch * beam_size,
/// vocabulary].
///
/// The cell has a `step`, or is itself a function `auto [output, next] = cell(x, state)`. Each tensor of its state has
/// the batch as its first axis.
template <class Cell, class EmbeddingFn = std::identity, class OutputFn = std::identity>
class BeamSearchDecoder {
 public:
  BeamSearchDecoder(Cell cell, std::int64_t start_token, std::int64_t end_token, std::int64_t beam_size,
                    EmbeddingFn embedding_fn = {}, OutputFn output_fn = {})
      : cell_(std::move(cell)),
        embedding_fn_(std::move(embedding_fn)),
        output_fn_(std::move(output_fn)),
        start_token_(start_token),
        end_token_(end_token),
        beam_size_(beam_size) {
    ops::positive("BeamSearchDecoder", "beam_size", beam_size);
  }

  std::int64_t start_token() const { return start_token_; }
  std::int64_t end_token() const { return end_token_; }
  std::int64_t beam_size() const { return beam_size_; }

  /// The logits of the tokens that follow these, and the next state.
  template <class State>
  auto step(const Lazy<std::int64_t>& tokens, const State& state) const {
    const auto [output, next] = call_cell(expr::as_structure(embedding_fn_(tokens)), state);
    const Lazy logits = output_fn_(output);
    return StepResult<std::remove_const_t<decltype(logits)>, State>{logits, expr::as_structure(next)};
  }

 private:
  auto call_cell(const auto& x, const auto& state) const {
    if constexpr (requires { cell_.step(x, state); }) {
      return cell_.step(x, state);
    } else {
      return cell_(x, state);
    }
  }

  Cell cell_;
  EmbeddingFn embedding_fn_;
  OutputFn output_fn_;
  std::int64_t start_token_;
  std::int64_t end_token_;
  std::int64_t beam_size_;
};

/// Searches until every beam has ended, from the cell's state for each sample, on that state's device. It gives a
/// `DecodeResult`. While the state keeps its shapes, all steps run the same kernels.
template <class... Parts, class Initial>
auto dynamic_decode(const BeamSearchDecoder<Parts...>& decoder, const Initial& inits,
                    const DecodeOptions& options = {}) {
  using State = expr::StructureOf<Initial>;
  using Score = ops::Widened<expr::ElementOf<decltype(decoder.step({}, std::declval<State>()).output)>>;
  ops::not_negative("dynamic_decode", "max_step_num", options.max_step_num.value_or(0));
  State state = expr::as_structure(inits);
  const Shape shape = ops::checked_shape("dynamic_decode", {internal::batch_of(state), decoder.beam_size()});
  state = eval_all(expr::map_leaves(state, [&](const auto& part) { return repeat_interleave(part, shape[1], 0); }));
  core::Vector<expr::AnyTree> shared;
  Device device = Device::cpu();
  expr::for_each_leaf(state, [&](const auto& part) {
    shared.push_back(expr::erase(part));
    device = expr::held_tensor(part).device();
  });

  auto beams = internal::Beams<Score>::at_start(shape, decoder.start_token(), device);
  internal::Trail trail(shape);
  do {
    const auto [logits, next] = decoder.step(flatten(beams.tokens), state);
    if (const std::int64_t rows = internal::batch_of(next); rows != shape.numel()) {
      core::fail("dynamic_decode: the cell turns a state of {} rows into one of {}", shape.numel(), rows);
    }
    beams = beams.extended(cast<Score>(logits), decoder.end_token());
    std::tie(beams, state) = eval_all(std::pair(beams, internal::follow_parents(next, beams.parent_rows(), shared)));
    trail.add(beams);
  } while (!trail.ends_with(decoder.end_token()) && trail.steps() <= options.max_step_num.value_or(INT64_MAX));

  const Tensor<std::int64_t> ids = trail.sequences(device);
  return DecodeResult<Score, State>{options.output_time_major ? ids : ids.transpose(0, 1),
                                    expr::held_tensor(beams.lengths), expr::held_tensor(beams.scores), state};
}

}  // namespace smelt::nn

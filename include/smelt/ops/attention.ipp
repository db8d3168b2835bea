// Two ordinary matrix products around a softmax, which fusion keeps on chip. The gradient computes the scores again,
// and needs only each query's maximum and sum.
#pragma once

#include <algorithm>
#include <cmath>

#include "smelt/ops/arrangement.hpp"
#include "smelt/ops/attention.hpp"
#include "smelt/ops/linear.hpp"
#include "smelt/ops/padding.hpp"
#include "smelt/ops/sequences.hpp"

namespace smelt::ops {

SMELT_INLINE Attention attention_for(const AttentionOptions& options) {
  from_0_to_1(Attention::name, "dropout_p", options.dropout_p);
  not_negative(Attention::name, "query_block", options.query_block);
  return {options.is_causal,   options.enable_gqa,        options.sequence_first,
          options.query_block, options.scale.has_value(), options.dropout_p > 0};
}

/// Everything that attention reads. The last axis but one is the queries' in all that have it, or else has extent 1.
struct AttentionInputs {
  Value query;
  Value key;
  Value value;
  Value scale;
  Value dropout_p;
  std::optional<Value> bias = {};
  std::optional<Value> is_seen = {};
  std::optional<Value> seeds = {};

  /// The same for some of the queries. `rows` picks those, and `whole` passes on what all queries share.
  AttentionInputs part(core::FunctionRef<Value(Value)> rows, core::FunctionRef<Value(Value)> whole) const {
    const auto by_query = [&](const std::optional<Value>& x) -> std::optional<Value> {
      if (!x) return x;
      return x->rank() >= 2 && x->shape()[-2] > 1 ? rows(*x) : whole(*x);
    };
    return {rows(query),      whole(key),     whole(value),      whole(scale),
            whole(dropout_p), by_query(bias), by_query(is_seen), by_query(seeds)};
  }

  Value attend() const {
    const core::Vector<int> keys{std::max(query.rank(), key.rank()) - 1};
    Value scores = widen(Matmul::lower(query, transposed(key))) * scale;
    if (bias) scores = scores + *bias;
    if (is_seen) scores = where(*is_seen, scores, log_of_zero);
    // The division comes last, so that the weights of many keys do not underflow a narrow float.
    const Value powers = graph::exp(scores - shift_for(reduce(MapOp::maximum, scores, keys)));
    const Value total = graph::sum(powers, keys);
    const Value share = 1 / where(map(MapOp::equal, total, 0), 1, total);
    const Value mixed = widen(Matmul::lower(graph::cast(kept(powers), value.dtype()), value)) * enlarged(share);
    const Value y = graph::cast(mixed, value.dtype());
    graph::Values inputs{query, key, value};
    if (bias) inputs.push_back(*bias);
    return with_gradient(y, inputs, [&](Value dy) { return gradients(powers * share, y, dy); });
  }

 private:
  static Value transposed(Value x) { return view(x, core::transpose_view(x.shape(), -2, -1)); }

  /// Dropout in two steps. The draws have the shape of the scores, to which the values may add axes.
  Value kept(Value x, const std::optional<Shape>& scores = std::nullopt) const {
    if (!seeds) return x;
    const Value draws = random_uniform_by_seed(*seeds, scores.value_or(x.shape()), attention_stream);
    return x * graph::cast(map(MapOp::less_equal, dropout_p, graph::cast(draws, scale.dtype())), scale.dtype());
  }
  Value enlarged(Value x) const { return seeds ? x * where(dropout_p < 1, 1 / (1 - dropout_p), 0) : x; }

  graph::Values gradients(Value weights, Value y, Value dy) const {
    const auto times = [&](Value x, Value factor) { return Matmul::lower(graph::cast(x, factor.dtype()), factor); };
    const Value of_weights = enlarged(kept(widen(Matmul::lower(dy, transposed(value))), weights.shape()));
    // This is the mean of those gradients under the weights, in far fewer terms.
    const Value mean = graph::sum(widen(graph::rounded(dy)) * widen(graph::rounded(y)), {y.rank() - 1});
    Value of_scores = weights * (of_weights - mean);
    if (is_seen) of_scores = where(*is_seen, of_scores, 0);
    const auto scaled = [&](Value x) { return graph::carried_as(widen(x) * scale, x.dtype()); };
    graph::Values shares{scaled(times(of_scores, key)), scaled(times(transposed(of_scores), query)),
                         graph::carried_as(enlarged(widen(times(transposed(kept(weights)), dy))), dy.dtype())};
    if (!bias) return shares;
    // The sum over the queries comes first, so that a bias for each key needs no scores in memory.
    const bool is_by_query = bias->rank() >= 2 && bias->shape()[-2] > 1;
    shares.push_back(is_by_query ? of_scores : graph::sum(of_scores, {of_scores.rank() - 2}));
    return shares;
  }
};

/// Repeats each head of `x` for the query heads that share it.
inline Value shared_heads(Value x, Value query, const char* role) {
  if (x.rank() < 3 || query.rank() < 3) {
    core::fail("{}: enable_gqa needs an axis of heads in the query {} and the {} {}", x.caller(), query.shape(), role,
               x.shape());
  }
  const int axis = x.rank() - 3;
  const std::int64_t heads = query.shape()[-3];
  if (x.shape()[axis] == heads) return x;
  if (x.shape()[axis] == 0 || heads % x.shape()[axis] != 0) {
    core::fail("{}: the {}'s {} heads do not divide the query's {}", x.caller(), role, x.shape()[axis], heads);
  }
  return RepeatInterleave{heads / x.shape()[axis], axis}.lower(x);
}

inline Shape shape_of_scores(Value query, Value key, Value value) {
  if (key.shape()[-1] != query.shape()[-1] || value.shape()[-2] != key.shape()[-2]) {
    core::fail("{}: the key {} must have the features of the query {} and the length of the value {}", query.caller(),
               key.shape(), query.shape(), value.shape());
  }
  const auto leading = [](Value x) { return Shape(std::vector(x.shape().begin(), x.shape().end() - 2)); };
  const Shape batch = core::broadcast_shapes(query.caller(), leading(query), leading(key));
  core::broadcast_shapes(query.caller(), batch, leading(value));
  std::vector<std::int64_t> extents = batch.extents();
  extents.push_back(query.shape()[-2]);
  extents.push_back(key.shape()[-2]);
  return extents;
}

/// Whether a gradient may be asked for by a bias, which would need all the scores if it varies by query.
inline bool may_be_learned(Value bias) {
  const graph::Graph& graph = bias.graph();
  if (!graph.is_differentiated() || bias.rank() < 2 || bias.shape()[-2] == 1) return false;
  bool is_found = false;
  walk_back(graph, {bias.id()}, [&](graph::NodeId id) {
    const graph::Primitive primitive = graph[id].primitive;
    const bool is_number = primitive == graph::Primitive::scalar || primitive == graph::Primitive::literal;
    if (is_number || !core::is_float(graph[id].dtype)) return false;
    is_found |= primitive != graph::Primitive::map && primitive != graph::Primitive::reindex;
    return !is_found;
  });
  return is_found;
}

/// Whether the scores need no memory: both products are short contractions, the values add no batch axis, and nothing
/// but the rule above is made from the scores.
inline bool needs_no_blocks(const AttentionInputs& inputs, const Shape& scores) {
  const auto is_short = [](Value x) { return x.shape()[-1] > 1 && x.shape()[-1] <= graph::most_nested_features; };
  const Shape& value = inputs.value.shape();
  const Shape batch = graph::with_extent(graph::with_extent(value, value.rank() - 1, 1), value.rank() - 2, 1);
  return is_short(inputs.key) && is_short(inputs.value) && core::broadcasts_to(batch, scores) &&
         inputs.key.graph().sweeps() <= 1 && !(inputs.bias && may_be_learned(*inputs.bias));
}

/// Where they do: enough queries to fill a contraction's tiles, and more while their scores stay within a large cache.
inline std::int64_t usual_query_block(const Shape& scores) {
  constexpr std::int64_t tile_rows = 128;
  constexpr std::int64_t most_scores = 1 << 22;
  if (scores.numel() <= most_scores) return scores[-2];
  const auto fitting = static_cast<std::uint64_t>(most_scores / (scores.numel() / scores[-2]));
  return std::max(tile_rows, static_cast<std::int64_t>(std::bit_floor(fitting)));
}

/// The queries that are left over after the whole blocks take one more pass, outside the loop.
inline Value attend_in_blocks(const AttentionInputs& inputs, std::int64_t block) {
  const std::int64_t queries = inputs.query.shape()[-2];
  if (queries <= block) return inputs.attend();
  const std::int64_t blocks = queries / block;
  graph::LoopBuilder loop(inputs.query.graph(), blocks);
  const Value part =
      inputs.part([&](Value x) { return loop.slice(x, x.rank() - 2, block); }, [&](Value x) { return loop.capture(x); })
          .attend();
  const Value stack = loop.finish({}, {part}).stacked[0];

  const int axis = part.rank() - 2;
  const Shape shape = graph::with_extent(part.shape(), axis, blocks * block);
  const graph::Variables axes = graph::axes_of(shape);
  graph::Indices indices(axes.begin(), axes.end());
  indices[axis] = axes[axis] % block;
  indices.insert(indices.begin(), axes[axis] / block);
  const Value most = graph::reindex(stack, shape, indices);
  if (queries % block == 0) return most;
  const auto last_rows = [&](Value x) { return view(x, core::slice_view(x.shape(), -2, {blocks * block})); };
  return Concat{axis}.lower(std::array{most, inputs.part(last_rows, [](Value x) { return x; }).attend()});
}

SMELT_INLINE Value Attention::lower(Value query, Value key, Value value, Value scale, Value dropout_p, Value seed,
                                    std::optional<Value> mask) const {
  if (std::min({query.rank(), key.rank(), value.rank()}) < (sequence_first ? 3 : 2)) {
    core::fail("{}: the query {}, the key {} and the value {} must each be [..., {}, features]", name, query.shape(),
               key.shape(), value.shape(), sequence_first ? "sequence, heads" : "sequence");
  }
  // These are operands of products, so they enter the loop over the queries narrow.
  for (Value* factor : {&query, &key, &value}) *factor = graph::rounded(*factor);
  const auto swap_axes = [&](Value x) { return sequence_first ? view(x, core::transpose_view(x.shape(), -3, -2)) : x; };
  AttentionInputs inputs{swap_axes(query), swap_axes(key), swap_axes(value), scale, dropout_p};
  if (enable_gqa) {
    inputs.key = shared_heads(inputs.key, inputs.query, "key");
    inputs.value = shared_heads(inputs.value, inputs.query, "value");
  }
  const Shape scores = shape_of_scores(inputs.query, inputs.key, inputs.value);
  if (!has_scale)
    inputs.scale = scale.literal(1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(query.shape()[-1], 1))));

  if (mask && !core::broadcasts_to(mask->shape(), scores)) {
    core::fail("{}: the mask {} does not broadcast to the scores {}", name, mask->shape(), scores);
  }
  if (mask) {
    inputs.bias = mask->dtype() == DType::boolean ? where(*mask, scale.literal(0), log_of_zero)
                                                  : graph::cast(*mask, scale.dtype());
  }
  const Value row = positions_along(query.graph(), scores, scores.rank() - 2);
  if (is_causal)
    inputs.is_seen = map(MapOp::less_equal, positions_along(query.graph(), scores, scores.rank() - 1), row);
  if (drops) {
    // With a seed for each query, what is dropped does not depend on the blocks. Their distance is large and odd, so
    // that the seeds of successive training steps share none.
    constexpr std::int64_t distance = 0x5851F42D4C957F2D;
    inputs.seeds = one_number(seed, "the seed") + row * literal(query.graph(), DType::i64, {0, distance});
  }
  if (query_block == 0 && needs_no_blocks(inputs, scores)) return swap_axes(inputs.attend());
  return swap_axes(attend_in_blocks(inputs, query_block > 0 ? query_block : usual_query_block(scores)));
}

}  // namespace smelt::ops

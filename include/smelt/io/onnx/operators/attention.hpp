// Attention, and rotary embeddings of positions.
#pragma once

#include "smelt/graph/loop.hpp"
#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

/// From [batch, sequence, heads * features] to [batch, heads, sequence, features].
inline Value split_heads(Value x, std::int64_t heads) {
  return transpose(reshape(x, {x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads}), 1, 2);
}

inline std::int64_t heads_in(const Call& call, const char* name) {
  return ops::at_least(call[0], name, call.integer(name), 1);
}

/// To [batch, heads, sequence, features]. An input of three axes has its heads joined with the features.
inline Value by_head(const Call& call, int input, const char* heads_name) {
  const Value x = call.ranked(input, 3, 4);
  return x.rank() == 4 ? x : split_heads(x, heads_in(call, heads_name));
}

/// Undoes `by_head` for a result like input 0.
inline Value like_input(const Call& call, Value y) {
  return call[0].rank() == 4 ? y : ops::Flatten{2}.lower(transpose(y, 1, 2));
}

/// What is added to the scores: the mask, and minus infinity for the keys that a query does not see.
inline std::optional<Value> attention_bias(const Call& call, Value query, Value key) {
  const std::int64_t keys = key.shape()[2];
  const Value zero = widen(query).literal(0);
  std::optional<Value> bias;
  if (call.has(3)) {
    const Value mask = call.ranked(3, 1, 4);
    bias = mask.dtype() == DType::boolean ? where(mask, zero, -HUGE_VAL) : cast(mask, zero.dtype());
    if (mask.shape()[-1] < keys)
      bias = pad_axis(*bias, mask.rank() - 1, 0, keys - mask.shape()[-1], {.value = -HUGE_VAL});
  }
  const Value place = counting(query.graph(), keys);
  const auto hide = [&](Value is_hidden) { bias = where(is_hidden, -HUGE_VAL, bias.value_or(zero)); };
  Value past = call.builder.integer(call.has(4) ? call[4].shape()[2] : 0);
  if (call.has(6)) {
    const Value lengths =
        along(cast(ops::require_shape(call[6], "nonpad_kv_seqlen", {query.shape()[0]}), DType::i64), 0, 4);
    hide(map(MapOp::less_equal, lengths, place));
    if (!call.has(4)) past = lengths - call.builder.integer(query.shape()[2]);
  }
  const Value ahead = place - (positions(query, 2) + past);
  const std::int64_t left = call.integer("left_window_size", -1);
  const std::int64_t right = call.flag("is_causal") ? 0 : call.integer("right_window_size", -1);
  if (left >= 0) hide(ahead < call.builder.integer(-left));
  if (right >= 0) hide(ahead > call.builder.integer(right));
  return bias;
}

/// What attention gives. The stages are the scores, those after the first and the second of cap and bias, and the
/// weights.
struct Attended {
  Value y;
  Values stages = {};
};

/// For operands [batch, heads, sequence, features]. A `cap` of 0 is none. There are stages only if asked for.
inline Attended attend(Value query, Value key, Value value, std::optional<Value> bias, double factor, double cap,
                       bool caps_first, bool wants_stages = false) {
  const Value scale = widen(query).literal(factor);
  if (!core::is_float(value.dtype())) core::fail("the input V is of {}, but must be a float", value.dtype());
  const Value seed = literal(query.graph(), DType::i64, {});
  const Value plain = ops::attention_for({.scale = 1, .enable_gqa = true})
                          .lower(query, key, value, scale, scale.literal(0), seed, bias);
  if (cap <= 0 && !wants_stages) return {cast(plain, query.dtype())};

  // Smelt's operator has checked the shapes, but it neither caps its scores nor shows them.
  const auto shared = [&](Value x) {
    return ops::RepeatInterleave{query.shape()[1] / std::max<std::int64_t>(x.shape()[1], 1), 1}.lower(x);
  };
  Values stages{widen(ops::Matmul::lower(query, transpose(shared(key), 2, 3))) * scale};
  const auto capped = [&](Value x) { return cap > 0 ? where(equal(x, -HUGE_VAL), x, tanh(x / cap) * cap) : x; };
  const auto biased = [&](Value x) { return bias ? x + *bias : x; };
  stages.push_back(caps_first ? capped(stages[0]) : biased(stages[0]));
  stages.push_back(caps_first ? biased(stages[1]) : capped(stages[1]));
  // A query with no key left has the weights 0, and the NaNs of its softmax must not reach a gradient.
  const Value has_no_key = equal(reduce(MapOp::maximum, stages[2], {3}), -HUGE_VAL);
  const Value scores = ops::differentiated_as(stages[2], where(has_no_key, 0, stages[2]));
  stages.push_back(where(equal(stages[2], -HUGE_VAL), 0, ops::Softmax<false>{}.lower(scores)));
  return {cast(ops::Matmul::lower(cast(stages.back(), value.dtype()), shared(value)), query.dtype()), stages};
}

inline double usual_scale(Value query) { return 1 / std::sqrt(static_cast<double>(query.shape()[3])); }

inline Data attention(const Call& call) {
  const Value query = by_head(call, 0, "q_num_heads");
  const auto with_past = [&](int input, int past) {
    const Value present = by_head(call, input, "kv_num_heads");
    return call.has(past) ? concat({call[past], present}, 2) : present;
  };
  const Value key = with_past(1, 4);
  const Value value = with_past(2, 5);
  // The cap and the bias changed places in opset 25.
  const auto [y, stages] =
      attend(query, key, value, attention_bias(call, query, key), call.real("scale", usual_scale(query)),
             call.real("softcap", 0), call.opset >= 25, call.wants(3));
  if (stages.empty()) return {like_input(call, y), key, value};
  const std::int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) core::fail("the qk_matmul_output_mode {} is not supported", shown);
  return {like_input(call, y), key, value, cast(stages[shown], query.dtype())};
}

/// Each head's state is a matrix [keys, values], which a loop decays, corrects and reads at each step.
inline Data linear_attention(const Call& call) {
  const Value first = call.ranked(0, 3, 3);
  const std::int64_t heads = heads_in(call, call.integer("v_num_heads", 0) != 0 ? "v_num_heads" : "kv_num_heads");
  const std::int64_t batch = first.shape()[0];
  const std::int64_t steps = first.shape()[1];
  // To [steps, batch, heads, rows, features]. Fewer heads than the state has are shared, and more become rows.
  const auto by_step = [&](int input, std::int64_t own_heads) {
    const Value x = ops::require_shape(call[input], "input", {batch, steps, call.ranked(input, 3, 3).shape()[2]});
    const Value own = ops::Unflatten{2, {own_heads, x.shape()[2] / own_heads}}.lower(
        cast(transpose(x, 0, 1), core::arithmetic_type(first.dtype())));
    const Value all = ops::RepeatInterleave{std::max<std::int64_t>(heads / own_heads, 1), 2}.lower(own);
    return ops::Unflatten{2, {heads, all.shape()[2] / heads}}.lower(all);
  };
  const Value query = by_step(0, heads_in(call, "q_num_heads"));
  const Value key = ops::require_shape(by_step(1, heads_in(call, "kv_num_heads")), "key by head",
                                       graph::with_extent(query.shape(), 3, 1));
  const Value value = by_step(2, heads);
  const Shape shape{batch, heads, key.shape()[4], value.shape()[4]};
  const std::string_view rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});

  graph::LoopBuilder loop(first.graph(), steps);
  Value state = loop.carry(call.has(3) ? cast(ops::require_shape(call[3], "past_state", shape), key.dtype())
                                       : broadcast_to(key.literal(0), shape));
  if (rule.starts_with("gated"))
    state = state * broadcast_to(exp(transpose(loop.element(by_step(4, heads)), 2, 3)), shape);
  Value update = loop.element(value);
  if (rule.ends_with("delta")) {
    const Value rate = loop.element(ops::require_shape(by_step(5, call.ranked(5, 3, 3).shape()[2] == 1 ? 1 : heads),
                                                       "beta by head", {steps, batch, heads, 1, 1}));
    update = rate * (update - ops::Matmul::lower(loop.element(key), state));
  }
  state = state + transpose(loop.element(key), 2, 3) * update;
  const double scale =
      call.real("scale", 0) != 0 ? call.real("scale", 0) : 1 / std::sqrt(static_cast<double>(shape[2]));
  const auto [last, stacked] = loop.finish({state}, {ops::Matmul::lower(loop.element(query), state) * scale, state});
  const DType kept = call.optional(3).value_or(first).dtype();
  return {cast(ops::Flatten{2}.lower(transpose(stacked[0], 0, 1)), first.dtype()), cast(last[0], kept),
          cast(transpose(stacked[1], 0, 1), kept)};
}

/// Turns pairs among the first `width` features of x [batch, heads, sequence, features], or among all if that is 0. The
/// tables are [batch, sequence, width / 2].
inline Value rotated(Value given, Value cosines, Value sines, std::int64_t width, bool is_interleaved) {
  const Value x = widen(given);
  if (width == 0) width = x.shape()[3];
  if (width < 0 || width > x.shape()[3] || width % 2 != 0) {
    core::fail("it must turn an even number of the {} features, not {}", x.shape()[3], width);
  }
  // The two members of a pair get an axis of their own.
  const int member = is_interleaved ? 4 : 3;
  const auto table = [&](Value rows) {
    return unsqueeze(broadcast_to(unsqueeze(cast(rows, x.dtype()), 1), graph::with_extent(x.shape(), 3, width / 2)),
                     member);
  };
  const Value pairs =
      ops::Unflatten{3, member == 4 ? Shape{width / 2, 2} : Shape{2, width / 2}}.lower(slice(x, 3, 0, width));
  const Value sine = table(sines);
  const Value turned = pairs * table(cosines) + flip(pairs, member) * where(positions(pairs, member) < 1, -sine, sine);
  Value y = ops::Flatten{3}.lower(turned);
  if (width < x.shape()[3]) y = concat({y, slice(x, 3, width, x.shape()[3])}, 3);
  return cast(y, given.dtype());
}

inline Value rotary_embedding(const Call& call) {
  const auto table = [&](int input) {
    return call.has(3) ? ops::Embedding{}.lower(call.like_first(input), call.ranked(3, 2, 2))
                       : call.ranked(input, 3, 3);
  };
  return like_input(call, rotated(by_head(call, 0, "num_heads"), table(1), table(2),
                                  call.integer("rotary_embedding_dim", 0), call.flag("interleaved")));
}

inline constexpr Operator attention_operators[] = {
    {"Attention", 7, Takes::floats,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision",
     attention},
    {"LinearAttention", 6, Takes::floats, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
     linear_attention},
    {"RotaryEmbedding", 4, Takes::floats, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
};

}  // namespace smelt::io::onnx

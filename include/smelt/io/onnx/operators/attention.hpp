// Attention, and rotary embeddings of positions.
#pragma once

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

/// To [batch, heads, sequence, features]. An input of three axes has its heads joined with the features.
inline Value by_head(const Call& call, int input, const char* heads_name) {
  const Value x = call.ranked(input, 3, 4);
  if (x.rank() == 4) return x;
  const std::int64_t heads = ops::at_least(x, heads_name, call.integer(heads_name), 1);
  return transpose(reshape(x, {x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads}), 1, 2);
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
  if (call.flag("is_causal")) {
    const Value past = call.builder.integer(call.has(4) ? call[4].shape()[2] : 0);
    bias = where(place > positions(query, 2) + past, -HUGE_VAL, bias.value_or(zero));
  }
  if (call.has(6)) {
    const Value lengths = ops::require_shape(call[6], "nonpad_kv_seqlen", {query.shape()[0]});
    bias = where(place < along(cast(lengths, DType::i64), 0, 4), bias.value_or(zero), -HUGE_VAL);
  }
  return bias;
}

inline Data attention(const Call& call) {
  const Value query = by_head(call, 0, "q_num_heads");
  const auto with_past = [&](int input, int past) {
    const Value present = by_head(call, input, "kv_num_heads");
    return call.has(past) ? concat({call[past], present}, 2) : present;
  };
  const Value key = with_past(1, 4);
  const Value value = with_past(2, 5);
  const std::optional<Value> bias = attention_bias(call, query, key);
  const Value scale = widen(query).literal(call.real("scale", 1 / std::sqrt(static_cast<double>(query.shape()[3]))));
  const double cap = call.real("softcap", 0);
  if (!core::is_float(value.dtype())) core::fail("the input V is of {}, but must be a float", value.dtype());
  const Value plain = ops::attention_for({.scale = 1, .enable_gqa = true})
                          .lower(query, key, value, scale, scale.literal(0), call.builder.integer(0), bias);
  if (cap <= 0 && !call.wants(3)) return {like_input(call, cast(plain, query.dtype())), key, value};

  // Smelt's operator has checked the shapes, but it neither caps its scores nor shows them.
  const auto shared = [&](Value x) {
    return ops::RepeatInterleave{query.shape()[1] / std::max<std::int64_t>(x.shape()[1], 1), 1}.lower(x);
  };
  Values stages{widen(ops::Matmul::lower(query, transpose(shared(key), 2, 3))) * scale};
  stages.push_back(bias ? stages.back() + *bias : stages.back());
  stages.push_back(cap > 0 ? tanh(stages.back() / cap) * cap : stages.back());
  stages.push_back(ops::Softmax<false>{}.lower(stages.back()));
  const std::int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) core::fail("the qk_matmul_output_mode {} is not supported", shown);
  const Value y = ops::Matmul::lower(cast(stages.back(), value.dtype()), shared(value));
  return {like_input(call, cast(y, query.dtype())), key, value, cast(stages[shown], query.dtype())};
}

inline Value rotary_embedding(const Call& call) {
  const Value x = widen(by_head(call, 0, "num_heads"));
  const std::int64_t given = call.integer("rotary_embedding_dim", 0);
  const std::int64_t width = given == 0 ? x.shape()[3] : given;
  if (width < 0 || width > x.shape()[3] || width % 2 != 0) {
    core::fail("it must turn an even number of the {} features, not {}", x.shape()[3], width);
  }
  const auto table = [&](int input) {
    const Value rows =
        call.has(3) ? ops::Embedding{}.lower(call.like_first(input), call.ranked(3, 2, 2)) : call.ranked(input, 3, 3);
    return broadcast_to(unsqueeze(cast(rows, x.dtype()), 1), graph::with_extent(x.shape(), 3, width / 2));
  };
  // The two members of a pair get an axis of their own.
  const int member = call.flag("interleaved") ? 4 : 3;
  const Value pairs =
      ops::Unflatten{3, member == 4 ? Shape{width / 2, 2} : Shape{2, width / 2}}.lower(slice(x, 3, 0, width));
  const Value sine = unsqueeze(table(2), member);
  const Value turned =
      pairs * unsqueeze(table(1), member) + flip(pairs, member) * where(positions(pairs, member) < 1, -sine, sine);
  Value y = ops::Flatten{3}.lower(turned);
  if (width < x.shape()[3]) y = concat({y, slice(x, 3, width, x.shape()[3])}, 3);
  return like_input(call, cast(y, call[0].dtype()));
}

inline constexpr Operator attention_operators[] = {
    {"Attention", 7, Takes::floats,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision", attention},
    {"RotaryEmbedding", 4, Takes::floats, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
};

}  // namespace smelt::io::onnx

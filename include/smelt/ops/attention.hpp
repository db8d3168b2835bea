#pragma once

#include "smelt/ops/seed.hpp"
namespace smelt {

struct AttentionOptions {
  double dropout_p = 0;                        ///< The share of the weights to drop.
  bool is_causal = false;                      ///< Whether query i sees only the keys up to i.
  std::optional<double> scale = std::nullopt;  ///< 1 / sqrt(features) by default.
  bool enable_gqa = false;       ///< Whether each head of the keys and the values may serve a run of query heads.
  bool sequence_first = false;   ///< Whether the sequence comes before the heads, in all but the mask.
  std::int64_t query_block = 0;  ///< How many queries have their scores in memory at once; 0 leaves that to Smelt.
  Seed seed = {};
};

namespace ops {

struct Attention {
  static constexpr std::string_view name = "scaled_dot_product_attention";
  bool is_causal;
  bool enable_gqa;
  bool sequence_first;
  std::int64_t query_block;
  bool has_scale;
  bool drops;

  Value lower(Value query, Value key, Value value, Value scale, Value dropout_p, Value seed,
              std::optional<Value> mask = {}) const;
};

/// Throws if the options are bad.
Attention attention_for(const AttentionOptions& options);

template <class Query, class Key, class V, class... Mask>
auto make_attention(const AttentionOptions& options, Query&& query, Key&& key, V&& value, Mask&&... mask) {
  using T = expr::ElementOf<Query>;
  using Wide = Widened<T>;
  static_assert(OperandOf<Key, T> && OperandOf<V, T>,
                "the operands have different element types: convert one with smelt::cast<T>()");
  static_assert(((BoolOperand<Mask> || OperandOf<Mask, T> || OperandOf<Mask, float>) && ...),
                "an attention mask is bool, f32 or of the query's type: convert it with smelt::cast<T>()");
  const Attention op = attention_for(options);
  return make_expr(op, std::forward<Query>(query), std::forward<Key>(key), std::forward<V>(value),
                   expr::as_operand<Wide>(options.scale.value_or(1)), expr::as_operand<Wide>(+options.dropout_p),
                   (op.drops ? options.seed : Seed(0)).draw(), std::forward<Mask>(mask)...);
}

}  // namespace ops

namespace functions {

/// softmax(query key' * scale) value, for query [..., heads, queries, features], key [..., heads, keys, features] and
/// value [..., heads, keys, outputs]. The leading axes broadcast. It takes memory in proportion to the sequences'
/// lengths, not to their product.
auto scaled_dot_product_attention(FloatOperand auto query, FloatOperand auto key, FloatOperand auto value,
                                  const AttentionOptions& options = {}) {
  return ops::make_attention(options, std::move(query), std::move(key), std::move(value));
}

/// The same under a mask that broadcasts to [..., heads, queries, keys]. A float is added to the scores, and a bool is
/// true for the keys to keep. A query with no key left gives zeros.
auto scaled_dot_product_attention(FloatOperand auto query, FloatOperand auto key, FloatOperand auto value,
                                  Operand auto mask, const AttentionOptions& options = {}) {
  return ops::make_attention(options, std::move(query), std::move(key), std::move(value), std::move(mask));
}
SMELT_USAGE(scaled_dot_product_attention, Floats, "query, key, value, [mask], [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/attention.ipp"
#endif

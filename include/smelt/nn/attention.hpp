#pragma once

#include "smelt/nn/attention_cache.hpp"
#include "smelt/nn/attention_masks.hpp"
#include "smelt/nn/linear.hpp"
#include "smelt/ops/activation.hpp"
#include "smelt/ops/arrangement.hpp"
#include "smelt/ops/attention.hpp"

namespace smelt::nn {

struct MultiheadAttentionOptions {
  double dropout = 0;  ///< On the attention weights.
  bool bias = true;
  bool add_bias_kv = false;    ///< Whether a learned key and value follow the others.
  bool add_zero_attn = false;  ///< The same for a key and a value of zeros.
  std::optional<std::int64_t> kdim = std::nullopt;
  std::optional<std::int64_t> vdim = std::nullopt;
  bool batch_first = false;
};

/// Attention between projections of query [queries, batch, embed_dim], key [keys, batch, kdim] and value
/// [keys, batch, vdim], or of those without the batch. Its memory is linear in the sequences' lengths.
template <FloatElement T = float>
class MultiheadAttention : public Module {
 public:
  using Step = StepResult<Lazy<T>, AttentionCache<T>>;

  MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads, const MultiheadAttentionOptions& options = {})
      : Module("MultiheadAttention", core::format("{}, {}", embed_dim, num_heads)),
        out_proj(add("out_proj", Linear<T>(checked(embed_dim, num_heads, options), embed_dim, {options.bias}))),
        features_{embed_dim, options.kdim.value_or(embed_dim), options.vdim.value_or(embed_dim)},
        heads_(num_heads),
        head_dim_(embed_dim / num_heads),
        options_(options) {
    const auto add_random = [&](const char* name, const Shape& shape, decltype(init::xavier_uniform)& fill) {
      const Parameter parameter(empty<T>(shape));
      fill(parameter, {});
      return add(name, parameter);
    };
    if (features_[1] == embed_dim && features_[2] == embed_dim) {
      in_proj_weight = add_random("in_proj_weight", {3 * embed_dim, embed_dim}, init::xavier_uniform);
    } else {
      q_proj_weight = add_random("q_proj_weight", {embed_dim, features_[0]}, init::xavier_uniform);
      k_proj_weight = add_random("k_proj_weight", {embed_dim, features_[1]}, init::xavier_uniform);
      v_proj_weight = add_random("v_proj_weight", {embed_dim, features_[2]}, init::xavier_uniform);
    }
    in_proj_bias = add("in_proj_bias", internal::full_parameter_if<T>(options.bias, {3 * embed_dim}, 0));
    if (options.bias) init::zeros(out_proj.bias);
    if (!options.add_bias_kv) return;
    bias_k = add_random("bias_k", {1, 1, embed_dim}, init::xavier_normal);
    bias_v = add_random("bias_v", {1, 1, embed_dim}, init::xavier_normal);
  }

  Lazy<T> operator()(const Lazy<T>& query, const Lazy<T>& key, const Lazy<T>& value,
                     const AttentionMasks<T>& masks = {}) const {
    const auto [queries, projected] = project_all(query, key, value);
    return attend(query, prepare(queries, projected, masks));
  }

  /// Self-attention.
  Lazy<T> operator()(const Lazy<T>& x, const AttentionMasks<T>& masks = {}) const { return (*this)(x, x, x, masks); }

  /// Attention to keys and values that `gen_static_cache` has projected.
  Lazy<T> operator()(const Lazy<T>& query, const StaticCache<T>& cache, const AttentionMasks<T>& masks = {}) const {
    return attend(query, prepare(project(query, 0, 1)[0], cache, masks));
  }

  /// Adds key and value to the cache, and attends to all that it holds. The masks have a column for each place in it.
  Step step(const Lazy<T>& query, const Lazy<T>& key, const Lazy<T>& value, const AttentionCache<T>& cache,
            const AttentionMasks<T>& masks = {}) const {
    const auto [queries, projected] = project_all(query, key, value);
    const AttentionCache<T> next = internal::extended(cache, projected);
    const Lazy<std::int64_t> start =
        cache.length.defined() ? cache.length : expr::as_operand<std::int64_t>(cache.keys.shape()[2]);
    return {attend(query, prepare(queries, {next.keys, next.values}, masks, start, next.length)), next};
  }

  /// The same for self-attention.
  Step step(const Lazy<T>& x, const AttentionCache<T>& cache, const AttentionMasks<T>& masks = {}) const {
    return step(x, x, x, cache, masks);
  }

  /// An empty cache. With a capacity all steps have one shape. Without, it grows, and each step compiles new kernels.
  AttentionCache<T> gen_cache(std::int64_t batch, std::optional<std::int64_t> capacity = std::nullopt) const {
    if (capacity) ops::positive("gen_cache", "the capacity", *capacity);
    const TensorOptions here{device()};
    const Shape shape = ops::checked_shape("gen_cache", {batch, heads_, capacity.value_or(0), head_dim_});
    return {zeros<T>(shape, here), zeros<T>(shape, here),
            capacity ? Lazy(zeros<std::int64_t>({batch}, here)) : Lazy<std::int64_t>()};
  }

  /// The projections of a key and a value that serve many queries.
  StaticCache<T> gen_static_cache(const Lazy<T>& key, const Lazy<T>& value) const {
    if (!share_product(key, value)) return {project(key, 1, 1)[0], project(value, 2, 1)[0]};
    const std::vector<Lazy<T>> both = project(key, 1, 2);
    return {both[0], both[1]};
  }

  /// Each head's weights before dropout, as [batch, heads, queries, keys].
  Lazy<T> attention_weights(const Lazy<T>& query, const Lazy<T>& key, const AttentionMasks<T>& masks = {}) const {
    const Lazy<T> keys = project(key, 1, 1)[0];
    const Heads heads = prepare(project(query, 0, 1)[0], {keys, keys}, masks);
    const Lazy<T> scores =
        matmul(heads.queries, transpose(heads.keys, 2, 3)) * (1 / __builtin_sqrt(static_cast<double>(head_dim_)));
    const Lazy<T> weights = softmax(internal::sum_of_defined(scores, heads.bias), 3);
    return query.shape().rank() == 2 ? Lazy(squeeze(weights, 0)) : weights;
  }

  Parameter<T> in_proj_weight;  ///< [3 * embed_dim, embed_dim]. With another kdim or vdim, the next three replace it.
  Parameter<T> q_proj_weight;
  Parameter<T> k_proj_weight;
  Parameter<T> v_proj_weight;
  Parameter<T> in_proj_bias;
  Parameter<T> bias_k;
  Parameter<T> bias_v;
  Linear<T> out_proj;

 private:
  struct Heads {
    Lazy<T> queries;
    Lazy<T> keys;
    Lazy<T> values;
    Lazy<T> bias;
  };

  static std::int64_t checked(std::int64_t embed_dim, std::int64_t num_heads,
                              const MultiheadAttentionOptions& options) {
    constexpr const char* name = "MultiheadAttention";
    ops::from_0_to_1(name, "dropout", options.dropout);
    internal::check_sizes(name, {{"embed_dim", embed_dim}, {"kdim", options.kdim.value_or(embed_dim)}});
    internal::check_sizes(name, {{"embed_dim", embed_dim}, {"vdim", options.vdim.value_or(embed_dim)}});
    if (embed_dim > 0 && num_heads > 0 && embed_dim % num_heads == 0) return embed_dim;
    core::fail("MultiheadAttention: embed_dim={} must be a positive multiple of num_heads={}", embed_dim, num_heads);
  }

  Device device() const { return parameters<T>().front().device(); }

  bool share_product(const Lazy<T>& a, const Lazy<T>& b) const {
    return in_proj_weight.defined() && expr::erase(a) == expr::erase(b);
  }

  /// `count` of query, key and value from `first` on, in one product. Each is [batch, heads, sequence, head_dim].
  std::vector<Lazy<T>> project(Lazy<T> x, int first, int count) const {
    const Shape shape = x.shape();
    if ((shape.rank() != 2 && shape.rank() != 3) || shape[-1] != features_[first]) {
      core::fail("MultiheadAttention: the {} {} must be [{}, {}], or that without the batch",
                 std::array{"query", "key", "value"}[first], shape,
                 options_.batch_first ? "batch, sequence" : "sequence, batch", features_[first]);
    }
    if (shape.rank() == 2) x = unsqueeze(x, options_.batch_first ? 0 : 1);
    const SliceOptions rows{first * features_[0], (first + count) * features_[0]};
    const Lazy<T> weight = in_proj_weight.defined()
                               ? Lazy(slice(in_proj_weight, 0, rows))
                               : Lazy<T>(std::array{q_proj_weight, k_proj_weight, v_proj_weight}[first]);
    x = in_proj_bias.defined() ? Lazy(linear(x, weight, slice(in_proj_bias, 0, rows))) : Lazy(linear(x, weight));
    x = permute(unflatten(x, 2, {count, heads_, head_dim_}),
                options_.batch_first ? Axes{2, 0, 3, 1, 4} : Axes{2, 1, 3, 0, 4});
    return unbind(x);
  }

  std::pair<Lazy<T>, StaticCache<T>> project_all(const Lazy<T>& query, const Lazy<T>& key, const Lazy<T>& value) const {
    if (!share_product(query, key) || !share_product(key, value)) {
      return {project(query, 0, 1)[0], gen_static_cache(key, value)};
    }
    const std::vector<Lazy<T>> all = project(query, 0, 3);
    return {all[0], {all[1], all[2]}};
  }

  /// `start` and `end` are those of `hidden_keys`.
  Heads prepare(const Lazy<T>& queries, const StaticCache<T>& seen, const AttentionMasks<T>& masks,
                const Lazy<std::int64_t>& start = {}, const Lazy<std::int64_t>& end = {}) const {
    const Shape asking = queries.shape();
    const Shape held = seen.keys.shape();
    if (held.rank() != 4 || graph::with_extent(held, 2, asking[2]) != asking || seen.values.shape() != held) {
      core::fail(
          "MultiheadAttention: as [batch, heads, sequence, head_dim], the queries {}, keys {} and values {} must "
          "have one batch, and the last two one length",
          asking, held, seen.values.shape());
    }
    const AttentionMask<T> by_position = internal::hidden_keys(asking[2], held[2], masks.is_causal, start, end);
    Heads heads{
        queries, seen.keys, seen.values,
        internal::sum_of_defined(internal::bias_of(masks, graph::with_extent(asking, 3, held[2])), by_position.bias())};
    const Shape one_key = graph::with_extent(held, 2, 1);
    if (options_.add_bias_kv) append(heads, held[2], one_key, bias_k, bias_v);
    if (options_.add_zero_attn) {
      const Lazy<T> none = expand(expr::as_operand<T>(0), {features_[0]});
      append(heads, held[2] + (options_.add_bias_kv ? 1 : 0), one_key, none, none);
    }
    return heads;
  }

  /// Adds a key and a value of embed_dim elements, which every query sees, after `count` others.
  void append(Heads& heads, std::int64_t count, const Shape& shape, const Lazy<T>& key, const Lazy<T>& value) const {
    const auto joined = [&](const Lazy<T>& all, const Lazy<T>& one) {
      return concat<T>({all, expand(reshape(one, {heads_, 1, head_dim_}), shape)}, 2);
    };
    heads.keys = joined(heads.keys, key);
    heads.values = joined(heads.values, value);
    if (!heads.bias.defined()) return;
    const Shape bias = heads.bias.shape();
    heads.bias = pad(expand(heads.bias, graph::with_extent(bias, bias.rank() - 1, count)), {0, 1});
  }

  /// The result has the layout of `query`.
  Lazy<T> attend(const Lazy<T>& query, const Heads& heads) const {
    const auto& [queries, keys, values, bias] = heads;
    const AttentionOptions options{.dropout_p = is_training() ? options_.dropout : 0};
    const Lazy<T> mixed = bias.defined() ? Lazy(scaled_dot_product_attention(queries, keys, values, bias, options))
                                         : Lazy(scaled_dot_product_attention(queries, keys, values, options));
    return out_proj(reshape(permute(mixed, options_.batch_first ? Axes{0, 2, 1, 3} : Axes{2, 0, 1, 3}), query.shape()));
  }

  std::array<std::int64_t, 3> features_;  // of the query, the key and the value
  std::int64_t heads_;
  std::int64_t head_dim_;
  MultiheadAttentionOptions options_;
};

}  // namespace smelt::nn

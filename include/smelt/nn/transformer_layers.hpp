// One layer of a Transformer, for sequences [length, batch, d_model] or [length, d_model].
#pragma once

#include "smelt/nn/attention.hpp"
#include "smelt/nn/normalization.hpp"
#include "smelt/ops/dropout.hpp"

namespace smelt::nn {

template <FloatElement T = float>
struct TransformerOptions {
  std::int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  /// Any function of expressions. Without one, relu.
  std::function<Lazy<T>(const Lazy<T>&)> activation = nullptr;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  /// Whether each block normalises its input, rather than the sum of its input and its result.
  bool norm_first = false;
  bool bias = true;
  /// In place of `dropout`, on the attention weights and after the activation.
  std::optional<double> attn_dropout = std::nullopt;
  std::optional<double> act_dropout = std::nullopt;
};

/// The masks of a Transformer's parts. See `AttentionMasks`.
template <FloatElement T = float>
struct EncoderMasks {
  AttentionMask<T> src_mask = {};
  AttentionMask<T> src_key_padding_mask = {};
  bool is_causal = false;
};

template <FloatElement T = float>
struct DecoderMasks {
  AttentionMask<T> tgt_mask = {};
  AttentionMask<T> memory_mask = {};
  AttentionMask<T> tgt_key_padding_mask = {};
  AttentionMask<T> memory_key_padding_mask = {};
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
};

/// What a decoder's layer keeps from step to step.
template <FloatElement T = float>
struct DecoderLayerCache {
  AttentionCache<T> target;
  StaticCache<T> memory;
};

namespace internal {

/// The sizes and options of a layer, and the parts that are made from them.
template <FloatElement T>
struct LayerRecipe {
  std::int64_t d_model;
  std::int64_t nhead;
  TransformerOptions<T> options;

  const LayerRecipe& checked(const char* name) const {
    ops::from_0_to_1(name, "dropout", options.dropout);
    ops::from_0_to_1(name, "attn_dropout", options.attn_dropout.value_or(0));
    ops::from_0_to_1(name, "act_dropout", options.act_dropout.value_or(0));
    check_sizes(name, {{"d_model", d_model, 1}, {"dim_feedforward", options.dim_feedforward, 1}});
    return *this;
  }

  MultiheadAttention<T> attention() const {
    const double dropout = options.attn_dropout.value_or(options.dropout);
    return {d_model, nhead, {.dropout = dropout, .bias = options.bias, .batch_first = options.batch_first}};
  }
  Linear<T> widening() const { return {d_model, options.dim_feedforward, {options.bias}}; }
  Linear<T> narrowing() const { return {options.dim_feedforward, d_model, {options.bias}}; }
  LayerNorm<T> norm() const { return LayerNorm<T>(d_model, {.eps = options.layer_norm_eps, .bias = options.bias}); }
};

template <FloatElement T>
class TransformerLayer : public Module {
 public:
  /// A new layer like `layer`, with weights of its own.
  template <std::derived_from<TransformerLayer> Layer>
  friend Layer another_like(const Layer& layer) {
    const auto& [d_model, nhead, options] = static_cast<const TransformerLayer&>(layer).recipe_;
    const Layer another(d_model, nhead, options);
    another.to(layer.template parameters<T>().front().device());
    another.train(layer.is_training());
    return another;
  }

 protected:
  TransformerLayer(const char* name, const LayerRecipe<T>& recipe) : Module(name), recipe_(recipe.checked(name)) {}

  template <class Block>
  Lazy<T> residual(const Lazy<T>& x, const LayerNorm<T>& norm, const Block& block) const {
    const bool norm_first = recipe_.options.norm_first;
    const Lazy<T> total = x + dropped(block(norm_first ? norm(x) : x), recipe_.options.dropout);
    return norm_first ? total : norm(total);
  }

  Lazy<T> feed_forward(const Lazy<T>& x, const LayerNorm<T>& norm, const Linear<T>& first,
                       const Linear<T>& second) const {
    const TransformerOptions<T>& options = recipe_.options;
    return residual(x, norm, [&](const Lazy<T>& input) {
      const Lazy<T> hidden = options.activation ? options.activation(first(input)) : relu(first(input));
      return second(dropped(hidden, options.act_dropout.value_or(options.dropout)));
    });
  }

  LayerRecipe<T> recipe_;

 private:
  Lazy<T> dropped(const Lazy<T>& x, double p) const { return is_training() && p > 0 ? Lazy(dropout(x, p)) : x; }
};

}  // namespace internal

/// Self-attention and a feed-forward network, each with a residual connection and a layer norm.
template <FloatElement T = float>
class TransformerEncoderLayer : public internal::TransformerLayer<T> {
 public:
  using Cache = AttentionCache<T>;

  TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead, const TransformerOptions<T>& options = {})
      : internal::TransformerLayer<T>("TransformerEncoderLayer", {d_model, nhead, options}) {}

  Lazy<T> operator()(const Lazy<T>& src, const EncoderMasks<T>& masks = {}) const {
    return run(src, [&](const Lazy<T>& x) { return self_attn(x, own(masks)); });
  }

  /// The same for the positions that follow those in the cache.
  StepResult<Lazy<T>, Cache> step(const Lazy<T>& src, Cache cache, const EncoderMasks<T>& masks = {}) const {
    return {run(src, [&](const Lazy<T>& x) { return internal::advance(self_attn, x, cache, own(masks)); }), cache};
  }

  Cache gen_cache(std::int64_t batch, std::optional<std::int64_t> capacity = std::nullopt) const {
    return self_attn.gen_cache(batch, capacity);
  }

  MultiheadAttention<T> self_attn = this->add("self_attn", this->recipe_.attention());
  Linear<T> linear1 = this->add("linear1", this->recipe_.widening());
  Linear<T> linear2 = this->add("linear2", this->recipe_.narrowing());
  LayerNorm<T> norm1 = this->add("norm1", this->recipe_.norm());
  LayerNorm<T> norm2 = this->add("norm2", this->recipe_.norm());

 private:
  static AttentionMasks<T> own(const EncoderMasks<T>& masks) {
    return {masks.src_key_padding_mask, masks.src_mask, masks.is_causal};
  }

  Lazy<T> run(const Lazy<T>& src, const auto& attend) const {
    return this->feed_forward(this->residual(src, norm1, attend), norm2, linear1, linear2);
  }
};

/// The same with attention to an encoder's `memory` between the two.
template <FloatElement T = float>
class TransformerDecoderLayer : public internal::TransformerLayer<T> {
 public:
  using Cache = DecoderLayerCache<T>;

  TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead, const TransformerOptions<T>& options = {})
      : internal::TransformerLayer<T>("TransformerDecoderLayer", {d_model, nhead, options}) {}

  Lazy<T> operator()(const Lazy<T>& tgt, const Lazy<T>& memory, const DecoderMasks<T>& masks = {}) const {
    return run(tgt, multihead_attn.gen_static_cache(memory, memory), masks,
               [&](const Lazy<T>& x) { return self_attn(x, own(masks)); });
  }

  /// The same for the positions that follow those in the cache, which also stands for the memory.
  StepResult<Lazy<T>, Cache> step(const Lazy<T>& tgt, Cache cache, const DecoderMasks<T>& masks = {}) const {
    if (masks.memory_is_causal)
      core::fail("TransformerDecoderLayer: in a step, give a memory_mask for memory_is_causal");
    const auto attend = [&](const Lazy<T>& x) { return internal::advance(self_attn, x, cache.target, own(masks)); };
    return {run(tgt, cache.memory, masks, attend), cache};
  }

  Cache gen_cache(const Lazy<T>& memory, std::optional<std::int64_t> capacity = std::nullopt) const {
    const StaticCache<T> projected = multihead_attn.gen_static_cache(memory, memory);
    return {self_attn.gen_cache(projected.keys.shape()[0], capacity), projected};
  }

  MultiheadAttention<T> self_attn = this->add("self_attn", this->recipe_.attention());
  MultiheadAttention<T> multihead_attn = this->add("multihead_attn", this->recipe_.attention());
  Linear<T> linear1 = this->add("linear1", this->recipe_.widening());
  Linear<T> linear2 = this->add("linear2", this->recipe_.narrowing());
  LayerNorm<T> norm1 = this->add("norm1", this->recipe_.norm());
  LayerNorm<T> norm2 = this->add("norm2", this->recipe_.norm());
  LayerNorm<T> norm3 = this->add("norm3", this->recipe_.norm());

 private:
  static AttentionMasks<T> own(const DecoderMasks<T>& masks) {
    return {masks.tgt_key_padding_mask, masks.tgt_mask, masks.tgt_is_causal};
  }

  Lazy<T> run(const Lazy<T>& tgt, const StaticCache<T>& memory, const DecoderMasks<T>& masks,
              const auto& attend) const {
    const Lazy<T> informed = this->residual(this->residual(tgt, norm1, attend), norm2, [&](const Lazy<T>& x) {
      return multihead_attn(x, memory, {masks.memory_key_padding_mask, masks.memory_mask, masks.memory_is_causal});
    });
    return this->feed_forward(informed, norm3, linear1, linear2);
  }
};

}  // namespace smelt::nn

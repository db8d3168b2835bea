#pragma once

#include "smelt/nn/collections.hpp"
#include "smelt/nn/transformer_layers.hpp"

namespace smelt::nn {

/// Those of `EncoderMasks` and `DecoderMasks`, in PyTorch's order.
template <FloatElement T = float>
struct TransformerMasks {
  AttentionMask<T> src_mask = {};
  AttentionMask<T> tgt_mask = {};
  AttentionMask<T> memory_mask = {};
  AttentionMask<T> src_key_padding_mask = {};
  AttentionMask<T> tgt_key_padding_mask = {};
  AttentionMask<T> memory_key_padding_mask = {};
  bool src_is_causal = false;
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
};

namespace internal {

template <FloatElement T, class Layer, class Masks>
class TransformerStack : public Module {
 public:
  /// One for each layer.
  using Cache = std::vector<typename Layer::Cache>;

  /// The output for the positions that follow those in the cache.
  StepResult<Lazy<T>, Cache> step(Lazy<T> x, Cache cache, const Masks& masks = {}) const {
    if (cache.size() != layers.size()) {
      core::fail("{}: the cache is for {} layers, not {}", name_, cache.size(), layers.size());
    }
    for (std::int64_t i = 0; i < std::ssize(cache); ++i) x = internal::advance(layers[i], x, cache[i], masks);
    return {normalized(x), std::move(cache)};
  }

  ModuleList<Layer> layers = add("layers", ModuleList<Layer>());
  std::optional<LayerNorm<T>> norm;

 protected:
  TransformerStack(const char* name, const Layer& first, std::int64_t count, const std::optional<LayerNorm<T>>& last)
      : Module(name), name_(name) {
    ops::positive(name, "num_layers", count);
    layers.push_back(first);
    while (std::ssize(layers) < count) layers.push_back(another_like(first));
    if (last) norm = add("norm", *last);
  }

  Lazy<T> run(Lazy<T> x, const auto&... arguments) const {
    for (const Layer& layer : layers) x = layer(x, arguments...);
    return normalized(x);
  }

  Cache caches(const auto&... arguments) const {
    Cache cache;
    cache.reserve(layers.size());
    for (const Layer& layer : layers) cache.push_back(layer.gen_cache(arguments...));
    return cache;
  }

 private:
  Lazy<T> normalized(const Lazy<T>& x) const { return norm ? (*norm)(x) : x; }

  const char* name_;
};

}  // namespace internal

/// `layer`, then more like it with weights of their own, and then the norm if there is one.
template <FloatElement T = float>
class TransformerEncoder : public internal::TransformerStack<T, TransformerEncoderLayer<T>, EncoderMasks<T>> {
 public:
  TransformerEncoder(const TransformerEncoderLayer<T>& layer, std::int64_t num_layers,
                     const std::optional<std::type_identity_t<LayerNorm<T>>>& final_norm = std::nullopt)
      : TransformerEncoder::TransformerStack("TransformerEncoder", layer, num_layers, final_norm) {}

  Lazy<T> operator()(const Lazy<T>& src, const EncoderMasks<T>& masks = {}) const { return this->run(src, masks); }

  auto gen_cache(std::int64_t batch, std::optional<std::int64_t> capacity = std::nullopt) const {
    return this->caches(batch, capacity);
  }
};

/// The same for a decoder's layers.
template <FloatElement T = float>
class TransformerDecoder : public internal::TransformerStack<T, TransformerDecoderLayer<T>, DecoderMasks<T>> {
 public:
  TransformerDecoder(const TransformerDecoderLayer<T>& layer, std::int64_t num_layers,
                     const std::optional<std::type_identity_t<LayerNorm<T>>>& final_norm = std::nullopt)
      : TransformerDecoder::TransformerStack("TransformerDecoder", layer, num_layers, final_norm) {}

  Lazy<T> operator()(const Lazy<T>& tgt, const Lazy<T>& memory, const DecoderMasks<T>& masks = {}) const {
    return this->run(tgt, memory, masks);
  }

  auto gen_cache(const Lazy<T>& memory, std::optional<std::int64_t> capacity = std::nullopt) const {
    return this->caches(memory, capacity);
  }
};

/// An encoder and a decoder, each with a final norm. It has no embeddings and no output layer.
template <FloatElement T = float>
class Transformer : public Module {
 public:
  explicit Transformer(std::int64_t d_model = 512, std::int64_t nhead = 8, std::int64_t num_encoder_layers = 6,
                       std::int64_t num_decoder_layers = 6, const TransformerOptions<T>& options = {})
      : Transformer(internal::LayerRecipe<T>{d_model, nhead, options}, num_encoder_layers, num_decoder_layers) {}

  Lazy<T> operator()(const Lazy<T>& src, const Lazy<T>& tgt, const TransformerMasks<T>& masks = {}) const {
    return decoder(tgt, encoder(src, {masks.src_mask, masks.src_key_padding_mask, masks.src_is_causal}),
                   {masks.tgt_mask, masks.memory_mask, masks.tgt_key_padding_mask, masks.memory_key_padding_mask,
                    masks.tgt_is_causal, masks.memory_is_causal});
  }

  /// [size, size], with -inf above the diagonal and zero elsewhere.
  static Lazy<T> generate_square_subsequent_mask(std::int64_t size) {
    ops::not_negative("generate_square_subsequent_mask", "the size", size);
    return AttentionMask<T>(internal::hidden_keys(size, size, true, {}, {})).bias();
  }

  TransformerEncoder<T> encoder;
  TransformerDecoder<T> decoder;

 private:
  Transformer(const internal::LayerRecipe<T>& recipe, std::int64_t encoder_layers, std::int64_t decoder_layers)
      : Module("Transformer"),
        encoder(add("encoder", TransformerEncoder<T>({recipe.d_model, recipe.nhead, recipe.options}, encoder_layers,
                                                     recipe.norm()))),
        decoder(add("decoder", TransformerDecoder<T>({recipe.d_model, recipe.nhead, recipe.options}, decoder_layers,
                                                     recipe.norm()))) {
    for (const Parameter<T>& parameter : parameters<T>()) {
      if (parameter.shape().rank() > 1) init::xavier_uniform(parameter);
    }
  }
};

}  // namespace smelt::nn

// Smelt's side of the workloads that are written in C++. models.py has PyTorch's forms of them.
#include <smelt/io/safetensors.hpp>
#include <smelt/nn.hpp>

#include "guarded.hpp"
#include "prepared.hpp"

namespace {

namespace sm = smelt;
namespace nn = smelt::nn;

struct LanguageModel : nn::Module {
  LanguageModel(int vocabulary, int features, int heads, int layers)
      : embedding(add("embedding", nn::Embedding<float>(vocabulary, features))),
        encoder(add("encoder",
                    nn::TransformerEncoder<float>(layer(features, heads), layers, nn::LayerNorm<float>(features)))),
        head(add("head", nn::Linear<float>(features, vocabulary))) {}

  static nn::TransformerEncoderLayer<float> layer(std::int64_t features, std::int64_t heads) {
    return {features,
            heads,
            {.dim_feedforward = 4 * features,
             .dropout = 0,
             .activation = [](const sm::Lazy<float>& x) -> sm::Lazy<float> { return sm::gelu(x); },
             .batch_first = true,
             .norm_first = true}};
  }

  sm::Lazy<float> operator()(const sm::Lazy<std::int64_t>& tokens, const sm::Lazy<std::int64_t>& labels) const {
    const sm::Lazy<float> logits = head(encoder(embedding(tokens), {.is_causal = true}));
    return sm::cross_entropy(sm::reshape(logits, {-1, logits.shape()[2]}), sm::reshape(labels, {-1}));
  }

  nn::Embedding<float> embedding;
  nn::TransformerEncoder<float> encoder;
  nn::Linear<float> head;
};

}  // namespace

extern "C" {

/// The inputs are the query, the key and the value, of four extents. For a backward pass the cotangent follows them,
/// and the output has their three gradients.
const char* attention_prepare(const std::int64_t* extents, int is_causal, int is_backward, const char* precision,
                              const float* const* inputs, float* output, void** handle) {
  return guarded([&] {
    const sm::Shape shape = std::vector(extents, extents + 4);
    const auto query = sm::wrap(inputs[0], shape);
    const auto key = sm::wrap(inputs[1], shape);
    const auto value = sm::wrap(inputs[2], shape);
    const sm::Lazy<float> result = sm::scaled_dot_product_attention(query, key, value, {.is_causal = is_causal != 0});
    const auto part = [&](int which) { return sm::wrap(output + which * shape.numel(), shape); };
    const auto forward = [&] { return sm::Lazy<float>(result); };
    const auto backward = [&] { return sm::vjp(result, sm::wrap(inputs[3], shape), query, key, value); };
    *handle = is_backward != 0 ? prepare_plan(precision, backward, std::tuple(part(0), part(1), part(2)))
                               : prepare_plan(precision, forward, part(0));
  });
}

/// A step of AdamW. The inputs are the tokens and the labels, of two extents, and the output is the loss.
const char* language_model_prepare(const std::int64_t* extents, const char* weights, int vocabulary, int features,
                                   int heads, int layers, const char* precision, const std::int64_t* const* inputs,
                                   float* output, void** handle) {
  return guarded([&] {
    const sm::Shape shape = std::vector(extents, extents + 2);
    const auto tokens = sm::wrap(inputs[0], shape);
    const auto labels = sm::wrap(inputs[1], shape);
    const LanguageModel model(vocabulary, features, heads, layers);
    model.load_state_dict(sm::load_safetensors(weights));
    const nn::AdamW optimizer(model.parameters());
    const auto plan =
        sm::compile(sm::parse_precision(precision), [&] { return optimizer.step(model(tokens, labels)); });
    *handle = new Prepared{[=] { *output = plan().item(); }, [=] { return fmt::format("{}", sm::explain(plan)); }};
  });
}
}

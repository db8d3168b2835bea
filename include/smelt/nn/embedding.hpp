#pragma once

#include "smelt/nn/init.hpp"
#include "smelt/nn/sizes.hpp"
#include "smelt/ops/indexing.hpp"

namespace smelt::nn {

using smelt::EmbeddingOptions;

/// A row of the weight for each index. The rows start normal, and that of `padding_idx` at zero.
template <FloatElement T = float>
class Embedding : public Module {
 public:
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, const EmbeddingOptions& options = {})
      : Module(internal::sized_module("Embedding",
                                      {{"num_embeddings", num_embeddings}, {"embedding_dim", embedding_dim}})),
        weight(add("weight", Parameter(randn<T>({num_embeddings, embedding_dim}, {.seed = core::next_seed()})))),
        options_(options) {
    if (!options.padding_idx) return;
    if (*options.padding_idx < -num_embeddings || *options.padding_idx >= num_embeddings) {
      core::fail("Embedding: padding_idx={} is not one of the {} rows", *options.padding_idx, num_embeddings);
    }
    init::zeros(weight.tensor().select(0, *options.padding_idx));
  }

  Lazy<T> operator()(const ops::Positions auto& indices) const { return embedding(indices, weight, options_); }

  Parameter<T> weight;  ///< [num_embeddings, embedding_dim].

 private:
  EmbeddingOptions options_;
};

}  // namespace smelt::nn

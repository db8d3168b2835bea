#pragma once

#include "smelt/ops/pointwise.hpp"
#include "smelt/ops/views.hpp"

namespace smelt::nn {

/// Floats to add to the scores, or bools that are true for the keys to hide. That is PyTorch's rule for modules, and
/// the opposite of that of `scaled_dot_product_attention`.
template <FloatElement T = float>
class AttentionMask {
 public:
  AttentionMask() = default;
  AttentionMask(OperandOf<T> auto bias) : bias_(std::move(bias)) {}
  AttentionMask(const Lazy<bool>& is_hidden) {
    if (is_hidden.defined()) bias_ = where(is_hidden, static_cast<T>(-__builtin_inf()), static_cast<T>(0));
  }
  AttentionMask(BoolOperand auto is_hidden) : AttentionMask(Lazy<bool>(std::move(is_hidden))) {}

  bool defined() const { return bias_.defined(); }
  /// What is added to the scores.
  const Lazy<T>& bias() const { return bias_; }

 private:
  Lazy<T> bias_;
};

/// A key is hidden if any of these hides it.
template <FloatElement T = float>
struct AttentionMasks {
  AttentionMask<T> key_padding_mask = {};  ///< [batch, keys]
  /// [queries, keys], [batch * heads, queries, keys], or four axes that broadcast to [batch, heads, queries, keys].
  AttentionMask<T> attn_mask = {};
  /// Whether a query sees no key after its own position. It needs no `attn_mask`.
  bool is_causal = false;
};

namespace internal {

template <FloatElement T>
Lazy<T> sum_of_defined(const Lazy<T>& a, const Lazy<T>& b) {
  if (a.defined() && b.defined()) return a + b;
  return a.defined() ? a : b;
}

/// What the two masks add to `scores` [batch, heads, queries, keys]; undefined if there are none.
template <FloatElement T>
Lazy<T> bias_of(const AttentionMasks<T>& masks, const Shape& scores) {
  Lazy<T> padding = masks.key_padding_mask.bias();
  if (padding.defined()) {
    const Shape expected{scores[0], scores[3]};
    if (const Shape given = padding.shape(); given != expected && (scores[0] != 1 || given != Shape{scores[3]})) {
      core::fail("MultiheadAttention: the key padding mask {} must be [batch, keys], which is {}", given, expected);
    }
    padding = reshape(padding, {scores[0], 1, 1, scores[3]});
  }
  Lazy<T> pairs = masks.attn_mask.bias();
  if (pairs.defined()) {
    const Shape given = pairs.shape();
    if (given == Shape{scores[0] * scores[1], scores[2], scores[3]}) {
      pairs = reshape(pairs, scores);
    } else if (given.rank() == 4 ? !core::broadcasts_to(given, scores) : given != Shape{scores[2], scores[3]}) {
      core::fail(
          "MultiheadAttention: the attention mask {} does not fit the scores {} of [batch, heads, queries, keys]",
          given, scores);
    }
  }
  return sum_of_defined(padding, pairs);
}

}  // namespace internal
}  // namespace smelt::nn

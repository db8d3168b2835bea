// Lengths of vectors, the distances between them, and what is divided by a length.
#pragma once

#include "smelt/ops/checks.hpp"
#include "smelt/ops/reduction.hpp"

namespace smelt {

/// How eps keeps a norm from zero.
enum class EpsMode {
  clamp,        ///< max(norm, eps).
  add_to_norm,  ///< norm + eps.
  add_to_sum,   ///< (the sum of |x|^p + eps)^(1/p).
};

struct NormalizeOptions {
  double p = 2;
  std::int64_t axis = 1;
  double eps = 1e-12;
  EpsMode eps_mode = EpsMode::clamp;
};

struct CosineSimilarityOptions {
  std::int64_t axis = 1;
  /// The least that each norm counts for.
  double eps = 1e-8;
};

struct PairwiseDistanceOptions {
  double p = 2;
  /// Added to each difference.
  double eps = 1e-6;
  bool keepdim = false;
};

struct SpectralNormOptions {
  /// With 0, as in inference, u and v are used as they are.
  std::int64_t n_power_iterations = 1;
  double eps = 1e-12;
  /// The axis of the weight that counts as the rows of a matrix.
  std::int64_t axis = 0;
  /// Whether an iteration makes v from u and then u from v, or the other way round.
  bool v_first = false;
  EpsMode eps_mode = EpsMode::clamp;
};

template <FloatElement T>
struct SpectralNormResult {
  Lazy<T> weight;
  Lazy<T> u;
  Lazy<T> v;
};

struct ClipGradNormOptions {
  double norm_type = 2;
  /// Added to the norm before max_norm is divided by it.
  double eps = 1e-6;
};

template <FloatElement T>
struct ClipGradNormResult {
  std::vector<Lazy<T>> gradients;
  /// Of the gradients as they were. It is f32 for f16 and bf16, whose range or precision it may exceed.
  Lazy<ops::Widened<T>> total_norm;
};

namespace ops {

struct VectorNorm {
  static constexpr std::string_view name = "vector_norm";
  double ord = 2;
  std::optional<Axes> axes;
  bool keepdim = false;

  Value lower(Value x) const;
};

struct Normalize {
  static constexpr std::string_view name = "normalize";
  NormalizeOptions options;

  Value lower(Value x) const;
};

struct CosineSimilarity {
  static constexpr std::string_view name = "cosine_similarity";
  CosineSimilarityOptions options;

  Value lower(Value a, Value b) const;
};

struct PairwiseDistance {
  static constexpr std::string_view name = "pairwise_distance";
  PairwiseDistanceOptions options;

  Value lower(Value a, Value b) const;
};

struct Cdist {
  static constexpr std::string_view name = "cdist";
  double p = 2;

  Value lower(Value a, Value b) const;
};

struct WeightNorm {
  static constexpr std::string_view name = "weight_norm";
  std::optional<std::int64_t> axis;

  Value lower(Value v, Value g) const;
};

struct SpectralNorm {
  static constexpr std::string_view name = "spectral_norm";
  enum class Part { weight, u, v };
  Part part = Part::weight;
  SpectralNormOptions options;

  Value lower(Value weight, Value old_u, Value old_v) const;
};

struct TotalNorm {
  static constexpr std::string_view name = "clip_grad_norm";
  template <class T>
  using Result = Widened<T>;
  double ord = 2;

  Value lower(std::span<const Value> parts) const;
};

struct ClipToNorm {
  static constexpr std::string_view name = "clip_grad_norm";
  double eps = 0;

  Value lower(Value x, Value norm, Value max_norm) const;
};

}  // namespace ops

namespace functions {

/// (The sum of |x|^ord)^(1/ord) over all elements. An infinite order gives the extreme of |x|, and 0 counts nonzeros.
auto vector_norm(FloatOperand auto x, double ord = 2) {
  return ops::make_expr(ops::VectorNorm{ord, std::nullopt}, std::move(x));
}

/// The same along some axes.
auto vector_norm(FloatOperand auto x, double ord, Axes axes, ReduceOptions options = {}) {
  return ops::make_expr(ops::VectorNorm{ord, std::move(axes), options.keepdim}, std::move(x));
}
SMELT_UNARY_USAGE(vector_norm, Floats, "x, [ord], [axes], [options]");

/// x divided by its p-norm along an axis.
auto normalize(FloatOperand auto x, const NormalizeOptions& options = {}) {
  return ops::make_expr(ops::Normalize{options}, std::move(x));
}
SMELT_UNARY_USAGE(normalize, Floats, "x, [options]");

/// The cosine of the angle between the vectors along an axis, which is dropped. The operands broadcast.
auto cosine_similarity(FloatOperand auto a, FloatOperand auto b, const CosineSimilarityOptions& options = {}) {
  return ops::make_uniform_expr(ops::CosineSimilarity{options}, std::move(a), std::move(b));
}
SMELT_USAGE(cosine_similarity, Floats, "a, b, [options]");

/// The p-norm of a - b + eps along the last axis.
auto pairwise_distance(FloatOperand auto a, FloatOperand auto b, const PairwiseDistanceOptions& options = {}) {
  return ops::make_uniform_expr(ops::PairwiseDistance{options}, std::move(a), std::move(b));
}
SMELT_USAGE(pairwise_distance, Floats, "a, b, [options]");

/// The distance [..., m, n] from each row of a [..., m, d] to each row of b [..., n, d].
auto cdist(FloatOperand auto a, FloatOperand auto b, double p = 2) {
  return ops::make_uniform_expr(ops::Cdist{p}, std::move(a), std::move(b));
}
SMELT_USAGE(cdist, Floats, "a, b, [p]");

/// v with each slice across `axis` scaled to the length in g; without an axis, v as a whole.
auto weight_norm(FloatOperand auto v, FloatOperand auto g, std::optional<std::int64_t> axis = 0) {
  return ops::make_uniform_expr(ops::WeightNorm{axis}, std::move(v), std::move(g));
}
SMELT_USAGE(weight_norm, Floats, "v, g, [axis]");

/// The weight divided by an estimate of its largest singular value, and the improved singular vectors u [rows] and
/// v [columns], for the next call.
template <FloatOperand E>
SpectralNormResult<typename E::value_type> spectral_norm(E weight, FloatOperand auto u, FloatOperand auto v,
                                                         const SpectralNormOptions& options = {}) {
  using Part = ops::SpectralNorm::Part;
  const auto part = [&, matrix = Lazy(std::move(weight)), left = Lazy(std::move(u)),
                     right = Lazy(std::move(v))](Part which) {
    return ops::make_uniform_expr(ops::SpectralNorm{which, options}, matrix, left, right);
  };
  return {part(Part::weight), part(Part::u), part(Part::v)};
}
SMELT_USAGE(spectral_norm, Floats, "weight, u, v, [options]");

/// Scales all the gradients by one factor, so that their norm as a single vector is at most `max_norm`.
/// An undefined one stays so.
template <FloatElement T>
ClipGradNormResult<T> clip_grad_norm(std::vector<Lazy<T>> gradients, double max_norm,
                                     const ClipGradNormOptions& options = {}) {
  ops::not_negative("clip_grad_norm", "max_norm", max_norm);
  expr::List<T> defined{gradients};
  std::erase_if(defined.operands, [](const Lazy<T>& gradient) { return !gradient.defined(); });
  const Lazy norm = ops::make_expr(ops::TotalNorm{options.norm_type}, std::move(defined));
  const auto limit = expr::as_operand<ops::Widened<T>>(double{max_norm});
  for (Lazy<T>& gradient : gradients) {
    if (gradient.defined()) gradient = ops::make_expr(ops::ClipToNorm{options.eps}, gradient, norm, limit);
  }
  return {std::move(gradients), norm};
}

/// The same for tensors, or for expressions of one kind.
template <FloatOperand E>
  requires(!std::is_same_v<E, Lazy<typename E::value_type>>)
auto clip_grad_norm(const std::vector<E>& gradients, double max_norm, const ClipGradNormOptions& options = {}) {
  return clip_grad_norm(std::vector<Lazy<typename E::value_type>>(gradients.begin(), gradients.end()), max_norm,
                        options);
}

/// For `clip_grad_norm({a, b}, max_norm)`.
template <FloatOperand E>
auto clip_grad_norm(std::initializer_list<E> gradients, double max_norm, const ClipGradNormOptions& options = {}) {
  return clip_grad_norm(std::vector<Lazy<typename E::value_type>>(gradients.begin(), gradients.end()), max_norm,
                        options);
}

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/vector_norms.ipp"
#endif

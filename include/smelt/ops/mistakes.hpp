// What the compiler says when no operator fits a call: each has deleted overloads that name the mistake.
//
// They take their arguments by conversion or by ellipsis, so any other function that fits the call wins, Smelt's or
// the user's. The exception is a template that has no argument, or converts every one too, which ties.
// A row must stand in its operator's namespace, since in `smelt` it would hide one of `smelt::functions`.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt::ops {

/// The operands that a parameter accepts.
enum class Accepts { Tensors, Floats, Numbers, Integers, Bools };

template <class E, Accepts accepts>
concept Accepted = Operand<E> && (accepts == Accepts::Tensors || (accepts == Accepts::Floats && FloatOperand<E>) ||
                                  (accepts == Accepts::Numbers && NumericOperand<E>) ||
                                  (accepts == Accepts::Integers && NumericOperand<E> && !FloatOperand<E>) ||
                                  (accepts == Accepts::Bools && BoolOperand<E>));

template <Accepts accepts>
struct Right {
  Right(const Accepted<accepts> auto&);
};

/// Another operand, or what is often taken for one.
template <Accepts accepts>
struct Wrong {
  template <expr::OperandOrNumber E>
    requires(!Accepted<E, accepts>)
  Wrong(const E&);
  template <class T>
  Wrong(const std::vector<T>&);
};

struct AnyArgument {
  AnyArgument(const auto&);
};

using AnyOperand = Right<Accepts::Tensors>;

}  // namespace smelt::ops

// NOLINTBEGIN(bugprone-macro-parentheses)

#define SMELT_NEEDS_Tensors "a tensor or an expression: make one with smelt::tensor<T>(shape, values)"
#define SMELT_NEEDS_Floats                                                                                        \
  "a tensor of floats: convert integers with smelt::cast<float>(), or make one with smelt::tensor<float>(shape, " \
  "values)"
#define SMELT_NEEDS_Numbers \
  "a tensor of numbers: convert bools with smelt::cast<T>(), or make one with smelt::tensor<T>(shape, values)"
#define SMELT_NEEDS_Integers "a tensor of integers: convert others with smelt::cast<std::int64_t>()"
#define SMELT_NEEDS_Bools "a tensor of bools, such as x != 0"

/// Any call that nothing else fits.
#define SMELT_USAGE(name, usage)                                                                          \
  SMELT_REFUSE(#name ": an argument or an option is missing, misplaced or of a wrong type. Write " usage, \
               core::Refused name(...))

/// An operator whose first argument is an operand.
#define SMELT_OPERATOR(name, accepts, parameters)                                 \
  SMELT_REFUSE(#name ": the first argument must be " SMELT_NEEDS_##accepts,       \
               core::Refused name(ops::Wrong<ops::Accepts::accepts>, ...));       \
  SMELT_REFUSE(#name ": an argument is missing. Write " #name "(" parameters ")", \
               core::Refused name(ops::Right<ops::Accepts::accepts>));            \
  SMELT_USAGE(name, #name "(" parameters ")")

/// An operator that takes indices after the given parameters.
#define SMELT_INDICES(name, ...)                                    \
  SMELT_REFUSE(#name ": the indices must be " SMELT_NEEDS_Integers, \
               core::Refused name(__VA_ARGS__, ops::Wrong<ops::Accepts::Integers>, ...))

/// A function of two operands, which must have one element type.
#define SMELT_PAIR(name, also)                                                                             \
  SMELT_REFUSE(#name ": the operands have different element types" also ": convert with smelt::cast<T>()", \
               core::Refused name(ops::AnyOperand, ops::AnyOperand))

#define SMELT_UPDATE(sign)                                                                                       \
  SMELT_REFUSE(#sign "= rebinds a Lazy, and needs its element type. To change a Tensor, write x.assign(x " #sign \
                     " y)",                                                                                      \
               core::Refused operator sign##=(ops::AnyOperand, ops::AnyArgument))

#define SMELT_FORMULA(name)                                                                                          \
  SMELT_REFUSE(#name                                                                                                 \
               ": the formula must take a smelt::Index for each axis, and return an expression such as x(i, j) * 2", \
               core::Refused name(...))

/// A function that is told an element type.
#define SMELT_TYPED(name, Concept, types, parameters)                                \
  template <class T, SMELT_REASON(#name ": the element type must be " types)>        \
    requires(!Concept<T>)                                                            \
  core::Refused name(...) = SMELT_DELETE(#name ": the element type must be " types); \
  SMELT_REFUSE(#name ": the element type is missing. Write " #name "<float>(" parameters ")", core::Refused name(...))
#define SMELT_FLOATS "float, double, Float16 or BFloat16"
#define SMELT_ELEMENTS "float, double, Float16, BFloat16, int8_t, uint8_t, int32_t, int64_t or bool"

// NOLINTEND(bugprone-macro-parentheses)

namespace smelt {

SMELT_PAIR(operator+, ", or are bools");
SMELT_PAIR(operator-, ", or are bools");
SMELT_PAIR(operator*, ", or are bools");
SMELT_PAIR(operator/, ", or are bools");
SMELT_PAIR(operator==, "");
SMELT_PAIR(operator!=, "");
SMELT_PAIR(operator<, "");
SMELT_PAIR(operator<=, "");
SMELT_PAIR(operator>, "");
SMELT_PAIR(operator>=, "");
SMELT_PAIR(operator&, ", or are not bools");
SMELT_PAIR(operator|, ", or are not bools");
SMELT_PAIR(operator^, ", or are not bools");
SMELT_UPDATE(+);
SMELT_UPDATE(-);
SMELT_UPDATE(*);
SMELT_UPDATE(/);
SMELT_PAIR(maximum, "");
SMELT_PAIR(minimum, "");
SMELT_PAIR(pow, ", or are not floats");
SMELT_REFUSE("where: the two choices have different element types: convert one with smelt::cast<T>()",
             core::Refused where(ops::Right<ops::Accepts::Bools>, ops::AnyOperand, ops::AnyOperand));

SMELT_TYPED(arange, Element, SMELT_ELEMENTS, "count, [options]");
SMELT_TYPED(cast, Element, SMELT_ELEMENTS, "x");
SMELT_TYPED(empty, Element, SMELT_ELEMENTS, "shape, [options]");
SMELT_TYPED(full, Element, SMELT_ELEMENTS, "shape, value, [options]");
SMELT_TYPED(ones, Element, SMELT_ELEMENTS, "shape, [options]");
SMELT_TYPED(rand, FloatElement, SMELT_FLOATS, "shape, [options]");
SMELT_TYPED(randn, FloatElement, SMELT_FLOATS, "shape, [options]");
SMELT_TYPED(tensor, Element, SMELT_ELEMENTS, "shape, values, [options]");
SMELT_TYPED(zeros, Element, SMELT_ELEMENTS, "shape, [options]");

SMELT_FORMULA(compute);
SMELT_FORMULA(max_over);
SMELT_FORMULA(min_over);
SMELT_FORMULA(sum_over);
SMELT_REFUSE(
    "compile(function, examples...): each example must be a Tensor or a number, and the function must take a "
    "Lazy for each and return an expression, an assignment or a tuple of them",
    core::Refused compile(...));

SMELT_USAGE(assign, "assign(tensor, source)");
SMELT_USAGE(concat, "concat({a, b}, [axis]), or concat<float>({a, relu(b)}, [axis]) for parts of different kinds");
SMELT_USAGE(maximum, "maximum(a, b)");
SMELT_USAGE(minimum, "minimum(a, b)");
SMELT_USAGE(pow, "pow(base, exponent), with floats");

SMELT_OPERATOR(abs, Numbers, "x");
SMELT_OPERATOR(adaptive_avg_pool1d, Floats, "x, size");
SMELT_OPERATOR(adaptive_avg_pool2d, Floats, "x, size");
SMELT_OPERATOR(adaptive_avg_pool3d, Floats, "x, size");
SMELT_OPERATOR(adaptive_max_pool1d, Numbers, "x, size");
SMELT_OPERATOR(adaptive_max_pool2d, Numbers, "x, size");
SMELT_OPERATOR(adaptive_max_pool3d, Numbers, "x, size");
SMELT_OPERATOR(all, Bools, "x, [axes], [options]");
SMELT_OPERATOR(any, Bools, "x, [axes], [options]");
SMELT_OPERATOR(avg_pool1d, Floats, "x, options");
SMELT_OPERATOR(avg_pool2d, Floats, "x, options");
SMELT_OPERATOR(avg_pool3d, Floats, "x, options");
SMELT_OPERATOR(batch_norm, Floats, "x, mean, variance, [weight, bias], [options]");
SMELT_OPERATOR(ceil, Floats, "x");
SMELT_OPERATOR(clamp, Numbers, "x, low, high");
SMELT_OPERATOR(conv1d, Floats, "x, weight, [bias], [options]");
SMELT_OPERATOR(conv2d, Floats, "x, weight, [bias], [options]");
SMELT_OPERATOR(conv3d, Floats, "x, weight, [bias], [options]");
SMELT_OPERATOR(cos, Floats, "x");
SMELT_OPERATOR(erf, Floats, "x");
SMELT_OPERATOR(exp, Floats, "x");
SMELT_OPERATOR(expand, Tensors, "x, shape");
SMELT_OPERATOR(expm1, Floats, "x");
SMELT_OPERATOR(flatten, Tensors, "x, [first], [last]");
SMELT_OPERATOR(floor, Floats, "x");
SMELT_OPERATOR(gelu, Floats, "x, [options]");
SMELT_OPERATOR(group_norm, Floats, "x, groups, [weight, bias], [options]");
SMELT_OPERATOR(isnan, Floats, "x");
SMELT_OPERATOR(layer_norm, Floats, "x, normalized_shape, [weight], [bias], [options]");
SMELT_OPERATOR(linear, Numbers, "x, weight, [bias]");
SMELT_OPERATOR(log, Floats, "x");
SMELT_OPERATOR(log1p, Floats, "x");
SMELT_OPERATOR(log_softmax, Floats, "x, axis");
SMELT_OPERATOR(matmul, Numbers, "a, b");
SMELT_OPERATOR(max, Tensors, "x, [axes], [options]");
SMELT_OPERATOR(max_pool1d, Numbers, "x, options");
SMELT_OPERATOR(max_pool2d, Numbers, "x, options");
SMELT_OPERATOR(max_pool3d, Numbers, "x, options");
SMELT_OPERATOR(mean, Floats, "x, [axes], [options]");
SMELT_OPERATOR(min, Tensors, "x, [axes], [options]");
SMELT_OPERATOR(pad, Tensors, "x, widths, [options]");
SMELT_OPERATOR(permute, Tensors, "x, order");
SMELT_OPERATOR(prod, Tensors, "x, [axes], [options]");
SMELT_OPERATOR(reciprocal, Floats, "x");
SMELT_OPERATOR(relu, Numbers, "x");
SMELT_OPERATOR(reshape, Tensors, "x, shape");
SMELT_OPERATOR(round, Floats, "x");
SMELT_OPERATOR(rsqrt, Floats, "x");
SMELT_OPERATOR(select, Tensors, "x, axis, index");
SMELT_OPERATOR(sigmoid, Floats, "x");
SMELT_OPERATOR(sign, Numbers, "x");
SMELT_OPERATOR(silu, Floats, "x");
SMELT_OPERATOR(sin, Floats, "x");
SMELT_OPERATOR(slice, Tensors, "x, axis, options");
SMELT_OPERATOR(softmax, Floats, "x, axis");
SMELT_OPERATOR(sqrt, Floats, "x");
SMELT_OPERATOR(square, Numbers, "x");
SMELT_OPERATOR(squeeze, Tensors, "x, axis");
SMELT_OPERATOR(stddev, Floats, "x, [axes], [options]");
SMELT_OPERATOR(sum, Tensors, "x, [axes], [options]");
SMELT_OPERATOR(tanh, Floats, "x");
SMELT_OPERATOR(transpose, Tensors, "x, first, second");
SMELT_OPERATOR(trunc, Floats, "x");
SMELT_OPERATOR(unsqueeze, Tensors, "x, axis");
SMELT_OPERATOR(var, Floats, "x, [axes], [options]");
SMELT_OPERATOR(where, Bools, "condition, a, b");

namespace functions {

SMELT_TYPED(eye, Element, SMELT_ELEMENTS, "size, [options]");
SMELT_TYPED(linspace, FloatElement, SMELT_FLOATS, "first, last, count, [options]");

SMELT_USAGE(einsum, "einsum(equation, operands...)");
SMELT_USAGE(stack, "stack({a, b}, [axis]), or stack<float>({a, relu(b)}, [axis]) for parts of different kinds");

SMELT_INDICES(gather, ops::AnyOperand, ops::AnyArgument);
SMELT_INDICES(index_add, ops::AnyOperand, ops::AnyArgument);
SMELT_INDICES(index_copy, ops::AnyOperand, ops::AnyArgument);
SMELT_INDICES(index_select, ops::AnyOperand, ops::AnyArgument);
SMELT_INDICES(nll_loss, ops::AnyOperand);
SMELT_INDICES(scatter, ops::AnyOperand, ops::AnyArgument);
SMELT_INDICES(scatter_add, ops::AnyOperand, ops::AnyArgument);
SMELT_INDICES(scatter_reduce, ops::AnyOperand, ops::AnyArgument);
SMELT_INDICES(take_along_dim, ops::AnyOperand);

SMELT_OPERATOR(adaptive_log_softmax, Floats, "input, weights");
SMELT_OPERATOR(adaptive_log_softmax_with_loss, Floats, "input, target, weights");
SMELT_OPERATOR(adaptive_max_pool1d_with_indices, Numbers, "x, size");
SMELT_OPERATOR(adaptive_max_pool2d_with_indices, Numbers, "x, size");
SMELT_OPERATOR(adaptive_max_pool3d_with_indices, Numbers, "x, size");
SMELT_OPERATOR(affine_grid, Floats, "theta, size, [options]");
SMELT_OPERATOR(alpha_dropout, Floats, "x, [p], [options]");
SMELT_OPERATOR(argmax, Tensors, "x, [axis], [options]");
SMELT_OPERATOR(argmin, Tensors, "x, [axis], [options]");
SMELT_OPERATOR(argsort, Tensors, "x, [axis], [options]");
SMELT_OPERATOR(batch_brnn_relu, Floats, "x, weights, [options]");
SMELT_OPERATOR(batch_norm_training, Floats, "x, running_mean, running_var, [weight, bias], [options]");
SMELT_OPERATOR(bernoulli, Floats, "probabilities, [options]");
SMELT_OPERATOR(bilinear, Floats, "a, b, weight, [bias]");
SMELT_OPERATOR(binary_cross_entropy, Floats, "input, target, [weight], [options]");
SMELT_OPERATOR(binary_cross_entropy_with_logits, Floats, "input, target, [weight], [pos_weight], [options]");
SMELT_OPERATOR(cdist, Floats, "a, b, [p]");
SMELT_OPERATOR(celu, Floats, "x, [options]");
SMELT_OPERATOR(channel_shuffle, Tensors, "x, groups");
SMELT_OPERATOR(chunk, Tensors, "x, count, [axis]");
SMELT_OPERATOR(conv_transpose1d, Floats, "x, weight, [bias], [options]");
SMELT_OPERATOR(conv_transpose2d, Floats, "x, weight, [bias], [options]");
SMELT_OPERATOR(conv_transpose3d, Floats, "x, weight, [bias], [options]");
SMELT_OPERATOR(cosine_embedding_loss, Floats, "a, b, target, [options]");
SMELT_OPERATOR(cosine_similarity, Floats, "a, b, [options]");
SMELT_OPERATOR(cross_entropy, Floats, "input, target, [weight], [options]");
SMELT_OPERATOR(ctc_loss, Floats, "log_probs, targets, input_lengths, target_lengths, [options]");
SMELT_OPERATOR(cumprod, Tensors, "x, axis");
SMELT_OPERATOR(cumsum, Tensors, "x, axis");
SMELT_OPERATOR(dice_loss, Floats, "input, target, [options]");
SMELT_OPERATOR(dropout, Floats, "x, [p], [options]");
SMELT_OPERATOR(dropout1d, Floats, "x, [p], [options]");
SMELT_OPERATOR(dropout2d, Floats, "x, [p], [options]");
SMELT_OPERATOR(dropout3d, Floats, "x, [p], [options]");
SMELT_OPERATOR(elu, Floats, "x, [options]");
SMELT_OPERATOR(embedding, Integers, "indices, weight, [options]");
SMELT_OPERATOR(feature_alpha_dropout, Floats, "x, [p], [options]");
SMELT_OPERATOR(flip, Tensors, "x, axes");
SMELT_OPERATOR(fold, Numbers, "x, size, options");
SMELT_OPERATOR(fractional_max_pool2d, Numbers, "x, samples, options");
SMELT_OPERATOR(fractional_max_pool2d_with_indices, Numbers, "x, samples, options");
SMELT_OPERATOR(fractional_max_pool3d, Numbers, "x, samples, options");
SMELT_OPERATOR(fractional_max_pool3d_with_indices, Numbers, "x, samples, options");
SMELT_OPERATOR(gather, Tensors, "x, axis, index");
SMELT_OPERATOR(gather_tree, Integers, "ids, parents");
SMELT_OPERATOR(gaussian_nll_loss, Floats, "input, target, variance, [options]");
SMELT_OPERATOR(glu, Floats, "x, [axis]");
SMELT_OPERATOR(grad, Floats, "loss, variables...");
SMELT_OPERATOR(grid_sample, Floats, "x, grid, [options]");
SMELT_OPERATOR(gru, Floats, "x, cells, [options]");
SMELT_OPERATOR(gru_cell, Floats, "x, h, weights");
SMELT_OPERATOR(gumbel_softmax, Floats, "logits, [tau], [options]");
SMELT_OPERATOR(hardshrink, Floats, "x, [options]");
SMELT_OPERATOR(hardsigmoid, Floats, "x, [options]");
SMELT_OPERATOR(hardswish, Floats, "x");
SMELT_OPERATOR(hardtanh, Floats, "x, [options]");
SMELT_OPERATOR(hinge_embedding_loss, Floats, "input, target, [options]");
SMELT_OPERATOR(hsigmoid_loss, Floats, "input, target, num_classes, weight, [bias], [options]");
SMELT_OPERATOR(huber_loss, Floats, "input, target, [options]");
SMELT_OPERATOR(index_add, Numbers, "x, axis, index, source");
SMELT_OPERATOR(index_copy, Tensors, "x, axis, index, source");
SMELT_OPERATOR(index_select, Tensors, "x, axis, index");
SMELT_OPERATOR(instance_norm, Floats, "x, [weight, bias], [options]");
SMELT_OPERATOR(instance_norm_training, Floats, "x, running_mean, running_var, [weight, bias], [options]");
SMELT_OPERATOR(interpolate, Tensors, "x, options");
SMELT_OPERATOR(kl_div, Floats, "input, target, [options]");
SMELT_OPERATOR(l1_loss, Floats, "input, target, [options]");
SMELT_OPERATOR(label_smooth, Floats, "target, [prior], [options]");
SMELT_OPERATOR(leaky_relu, Floats, "x, [options]");
SMELT_OPERATOR(llm_int8_linear, Floats, "x, weight, scale, [bias], [options]");
SMELT_OPERATOR(local_response_norm, Floats, "x, size, [options]");
SMELT_OPERATOR(log_loss, Floats, "input, target, [options]");
SMELT_OPERATOR(logit, Floats, "x, [options]");
SMELT_OPERATOR(logsigmoid, Floats, "x");
SMELT_OPERATOR(logsumexp, Floats, "x, axes, [options]");
SMELT_OPERATOR(lp_pool1d, Floats, "x, power, options");
SMELT_OPERATOR(lp_pool2d, Floats, "x, power, options");
SMELT_OPERATOR(lp_pool3d, Floats, "x, power, options");
SMELT_OPERATOR(lstm, Floats, "x, cells, [options]");
SMELT_OPERATOR(lstm_cell, Floats, "x, h, c, weights");
SMELT_OPERATOR(margin_ranking_loss, Floats, "a, b, target, [options]");
SMELT_OPERATOR(max_pool1d_with_indices, Numbers, "x, options");
SMELT_OPERATOR(max_pool2d_with_indices, Numbers, "x, options");
SMELT_OPERATOR(max_pool3d_with_indices, Numbers, "x, options");
SMELT_OPERATOR(max_unpool1d, Numbers, "x, indices, options");
SMELT_OPERATOR(max_unpool2d, Numbers, "x, indices, options");
SMELT_OPERATOR(max_unpool3d, Numbers, "x, indices, options");
SMELT_OPERATOR(maxout, Numbers, "x, groups, [axis]");
SMELT_OPERATOR(mish, Floats, "x");
SMELT_OPERATOR(mse_loss, Floats, "input, target, [options]");
SMELT_OPERATOR(multi_margin_loss, Floats, "input, target, [weight], [options]");
SMELT_OPERATOR(multilabel_margin_loss, Floats, "input, target, [options]");
SMELT_OPERATOR(multilabel_soft_margin_loss, Floats, "input, target, [weight], [options]");
SMELT_OPERATOR(multinomial, Floats, "weights, num_samples, [options]");
SMELT_OPERATOR(nll_loss, Floats, "input, target, [weight], [options]");
SMELT_OPERATOR(normalize, Floats, "x, [options]");
SMELT_OPERATOR(npair_loss, Floats, "anchor, positive, labels, [options]");
SMELT_OPERATOR(one_hot, Integers, "x, num_classes");
SMELT_OPERATOR(pairwise_distance, Floats, "a, b, [options]");
SMELT_OPERATOR(pixel_shuffle, Tensors, "x, factor");
SMELT_OPERATOR(pixel_unshuffle, Tensors, "x, factor");
SMELT_OPERATOR(poisson_nll_loss, Floats, "input, target, [options]");
SMELT_OPERATOR(prelu, Floats, "x, weight, [options]");
SMELT_OPERATOR(rand_like, Floats, "x, [options]");
SMELT_OPERATOR(randint_like, Numbers, "x, low, high, [options]");
SMELT_OPERATOR(randn_like, Floats, "x, [options]");
SMELT_OPERATOR(relu6, Numbers, "x");
SMELT_OPERATOR(repeat_interleave, Tensors, "x, repeats, [axis]");
SMELT_OPERATOR(rms_norm, Floats, "x, normalized_shape, [weight], [options]");
SMELT_OPERATOR(rnn, Floats, "x, cells, [options]");
SMELT_OPERATOR(rnn_cell, Floats, "x, h, weights, [options]");
SMELT_OPERATOR(rnnt_loss, Floats, "log_probs, targets, input_lengths, target_lengths, [options]");
SMELT_OPERATOR(roll, Tensors, "x, shift, [axis]");
SMELT_OPERATOR(rrelu, Floats, "x, [options]");
SMELT_OPERATOR(scaled_dot_product_attention, Floats, "query, key, value, [mask], [options]");
SMELT_OPERATOR(scatter, Tensors, "x, axis, index, source");
SMELT_OPERATOR(scatter_add, Numbers, "x, axis, index, source");
SMELT_OPERATOR(scatter_reduce, Numbers, "x, axis, index, source, reduction, [options]");
SMELT_OPERATOR(selu, Floats, "x, [options]");
SMELT_OPERATOR(sequence_mask, Integers, "lengths, max_length");
SMELT_OPERATOR(sigmoid_focal_loss, Floats, "input, target, [normalizer], [options]");
SMELT_OPERATOR(smooth_l1_loss, Floats, "input, target, [options]");
SMELT_OPERATOR(soft_margin_loss, Floats, "input, target, [options]");
SMELT_OPERATOR(softmin, Floats, "x, axis");
SMELT_OPERATOR(softplus, Floats, "x, [options]");
SMELT_OPERATOR(softshrink, Floats, "x, [options]");
SMELT_OPERATOR(softsign, Floats, "x");
SMELT_OPERATOR(sort, Tensors, "x, [axis], [options]");
SMELT_OPERATOR(spectral_norm, Floats, "weight, u, v, [options]");
SMELT_OPERATOR(split, Tensors, "x, size or sizes, [axis]");
SMELT_OPERATOR(stop_gradient, Tensors, "x");
SMELT_OPERATOR(subtractive_norm, Floats, "x, [kernel]");
SMELT_OPERATOR(take_along_dim, Tensors, "x, indices, axis");
SMELT_OPERATOR(tan, Floats, "x");
SMELT_OPERATOR(tanhshrink, Floats, "x");
SMELT_OPERATOR(temporal_shift, Tensors, "x, segments, [options]");
SMELT_OPERATOR(threshold, Floats, "x, limit, value");
SMELT_OPERATOR(tile, Tensors, "x, repeats");
SMELT_OPERATOR(topk, Tensors, "x, k, [axis], [options]");
SMELT_OPERATOR(total_variation, Floats, "x, [strength]");
SMELT_OPERATOR(tril, Tensors, "x, [diagonal]");
SMELT_OPERATOR(triplet_margin_loss, Floats, "anchor, positive, negative, [options]");
SMELT_OPERATOR(triplet_margin_with_distance_loss, Floats, "anchor, positive, negative, distance, [options]");
SMELT_OPERATOR(triu, Tensors, "x, [diagonal]");
SMELT_OPERATOR(unbind, Tensors, "x, [axis]");
SMELT_OPERATOR(unflatten, Tensors, "x, axis, extents");
SMELT_OPERATOR(unfold, Tensors, "x, options");
SMELT_OPERATOR(vector_norm, Floats, "x, [ord], [axes], [options]");
SMELT_OPERATOR(vjp, Floats, "y, cotangent, variables...");
SMELT_OPERATOR(weight_dequantize, Integers, "weight, scale, [options]");
SMELT_OPERATOR(weight_norm, Floats, "v, g, [axis]");
SMELT_OPERATOR(weight_only_linear, Floats, "x, weight, scale, [bias], [options]");
SMELT_OPERATOR(weight_quantize, Floats, "weight, [options]");

}  // namespace functions
}  // namespace smelt

#undef SMELT_NEEDS_Tensors
#undef SMELT_NEEDS_Floats
#undef SMELT_NEEDS_Numbers
#undef SMELT_NEEDS_Integers
#undef SMELT_NEEDS_Bools
#undef SMELT_USAGE
#undef SMELT_OPERATOR
#undef SMELT_INDICES
#undef SMELT_PAIR
#undef SMELT_UPDATE
#undef SMELT_FORMULA
#undef SMELT_TYPED
#undef SMELT_FLOATS
#undef SMELT_ELEMENTS

// Norms and losses. Their sums are in f32 or wider, whatever stash_type says.
#pragma once

#include "smelt/io/onnx/operators/common.hpp"
#include "smelt/ops/centre.hpp"

namespace smelt::io::onnx {

inline double epsilon_of(const Call& call) { return call.real("epsilon", 1e-5); }

/// An input in the type in which input 0 is computed.
inline Value parameter(const Call& call, int input) {
  return cast(call[input], core::arithmetic_type(call[0].dtype()));
}

inline Data batch_normalization(const Call& call) {
  // A list has one channel. With spatial = 0, each position has statistics of its own.
  const Value x = call.ranked(0, 1).rank() == 1 ? unsqueeze(call[0], 1)
                  : call.flag("spatial", true)  ? call[0]
                                                : ops::Flatten{1}.lower(call[0]);
  const auto list = [&](int input) { return along(parameter(call, input), 0, 1); };
  if (!(call.opset >= 14 ? call.flag("training_mode") : call.wants(1) && !call.flag("is_test"))) {
    return {reshape(ops::BatchNorm{{epsilon_of(call)}}.lower(x, list(3), list(4), list(1), list(2)), call[0].shape())};
  }
  const auto moved = [&](int input, double share) {
    const Value statistic = ops::update_statistic(list(input), x, list(input).literal(share), false, input == 4, false);
    return reshape(cast(statistic, call[input].dtype()), call[input].shape());
  };
  const double share = 1 - call.real("momentum", 0.9);
  const Value y = ops::BatchNormTraining{epsilon_of(call)}.lower(x, list(1), list(2));
  return {reshape(y, call[0].shape()), moved(3, share), moved(4, share), moved(3, 1), moved(4, 1)};
}

inline Value instance_normalization(const Call& call) {
  return ops::InstanceNorm{{epsilon_of(call)}}.lower(call[0], parameter(call, 1), parameter(call, 2));
}

inline Value group_normalization(const Call& call) {
  const Value x = call.ranked(0, 2);
  const std::int64_t groups = ops::at_least(x, "num_groups", call.integer("num_groups"), 1);
  // Before opset 21 the parameters were for groups, and not for channels.
  const auto by_channel = [&](int input) {
    const Value list = parameter(call, input);
    return call.opset < 21 && list.shape() == Shape{groups}
               ? ops::RepeatInterleave{x.shape()[1] / groups, 0}.lower(list)
               : list;
  };
  return ops::GroupNorm{groups, {epsilon_of(call)}}.lower(x, by_channel(1), by_channel(2));
}

/// `y` times input 1, plus input 2 if there is one. Both broadcast.
inline Value scaled_and_shifted(const Call& call, Value y) {
  y = y * broadcast_to(parameter(call, 1), y.shape());
  return call.has(2) ? y + broadcast_to(parameter(call, 2), y.shape()) : y;
}

/// The result, the mean and the inverse of the deviation. Without `subtracts_mean` it is the RMS norm, whose mean is 0.
inline Data normalized(const Call& call, bool subtracts_mean, double epsilon, DType dtype) {
  const Value x = widen(call[0]);
  const int axis = call.axis(x, -1);
  const Value y = subtracts_mean ? ops::LayerNorm{extents_of(x, axis), {epsilon}}.lower(x)
                                 : ops::RmsNorm{extents_of(x, axis), {epsilon}}.lower(x);
  const Value centre = subtracts_mean ? ops::centre_of(x, axes_from(x, axis)) : x.literal(0);
  const Value inverse = 1 / sqrt(mean((x - centre) * (x - centre), axes_from(x, axis)) + epsilon);
  const DType stash = call.type("stash_type", DType::f32);
  return {cast(scaled_and_shifted(call, y), dtype), broadcast_to(cast(centre, stash), inverse.shape()),
          cast(inverse, stash)};
}

inline Data layer_normalization(const Call& call) { return normalized(call, true, epsilon_of(call), call[0].dtype()); }

inline Value rms_normalization(const Call& call) {
  return normalized(call, false, epsilon_of(call), call[1].dtype())[0].as_tensor();
}

inline Value mean_variance_normalization(const Call& call) {
  const Value x = widen(call[0]);
  core::Vector<int> axes =
      core::normalize_axes(x.caller(), call.has("axes") ? call.integers("axes") : Integers{0, 2, 3}, x.rank());
  if (axes.empty()) axes = axes_from(x, 0);
  const Value centred = x - ops::centre_of(x, axes);
  return cast(centred / (ops::power_of(mean(centred * centred, axes), 0.5) + call.real("epsilon", 1e-9)),
              call[0].dtype());
}

inline Value lp_normalization(const Call& call) {
  const Value x = widen(call[0]);
  const Value norm =
      ops::p_norm(x, static_cast<double>(ops::at_least(x, "p", call.integer("p", 2), 1)), {call.axis(x, -1)});
  return cast(where(equal(norm, 0), 0, x / norm), call[0].dtype());
}

inline Value local_response_normalization(const Call& call) {
  const std::int64_t size = call.integer("size");
  // A window of an even size leans the other way than Smelt's.
  const auto oriented = [&](Value x) { return size % 2 == 0 ? flip(x, 1) : x; };
  const LocalResponseNormOptions options{call.real("alpha", 1e-4), call.real("beta", 0.75), call.real("bias", 1)};
  return oriented(ops::LocalResponseNorm{size, options}.lower(oriented(call[0])));
}

/// `Loss` is `NllLoss` or `CrossEntropy`.
template <class Loss>
Value class_loss(const Call& call) {
  if (core::is_float(call[1].dtype())) core::fail("the target is of {}, but must be of integers", call[1].dtype());
  const std::string_view name = call.choice("reduction", {"mean", "sum", "none"});
  const Reduction reduction = name == "mean" ? Reduction::mean : name == "sum" ? Reduction::sum : Reduction::none;
  const std::optional<Value> weight = call.has(2) ? std::optional(parameter(call, 2)) : std::nullopt;
  return Loss{{call.integer("ignore_index", INT64_MIN), reduction}}.lower(call.ranked(0, 2), call[1], weight);
}

inline Data softmax_cross_entropy(const Call& call) {
  return {class_loss<ops::CrossEntropy>(call), ops::Softmax<true>{1}.lower(call[0])};
}

inline constexpr Operator normalization_operators[] = {
    {"BatchNormalization", 5, Takes::floats, "epsilon is_test momentum spatial training_mode", batch_normalization},
    {"InstanceNormalization", 3, Takes::floats, "epsilon", instance_normalization},
    {"GroupNormalization", 3, Takes::floats, "epsilon num_groups stash_type", group_normalization},
    {"LayerNormalization", 3, Takes::floats, "axis epsilon stash_type", layer_normalization},
    {"RMSNormalization", 2, Takes::floats, "axis epsilon stash_type", rms_normalization},
    {"MeanVarianceNormalization", 1, Takes::floats, "axes epsilon", mean_variance_normalization},
    {"LpNormalization", 1, Takes::floats, "axis p", lp_normalization},
    {"LRN", 1, Takes::floats, "alpha beta bias size", local_response_normalization},
    {"NegativeLogLikelihoodLoss", 3, Takes::floats, "ignore_index reduction", class_loss<ops::NllLoss>},
    {"SoftmaxCrossEntropyLoss", 3, Takes::floats, "ignore_index reduction", softmax_cross_entropy},
};

}  // namespace smelt::io::onnx

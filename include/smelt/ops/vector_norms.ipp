#pragma once

#include <algorithm>
#include <numbers>

#include "smelt/ops/checks.hpp"
#include "smelt/ops/formulas.hpp"
#include "smelt/ops/vector_norms.hpp"

namespace smelt::ops {

inline Value over_its_norm(Value x, double p, int axis, double eps, EpsMode mode) {
  not_negative(x.caller(), "eps", eps);
  if (mode == EpsMode::add_to_sum) return x / p_norm(x, p, {axis}, eps);
  const Value norm = p_norm(x, p, {axis});
  return x / (mode == EpsMode::clamp ? not_below(norm, eps) : norm + eps);
}

SMELT_INLINE Value VectorNorm::lower(Value x) const {
  const core::Vector<int> reduced = axes ? core::normalize_axes(name, *axes, x.rank()) : axes_from(x, 0);
  const Value norm = graph::carried_as(p_norm(widen(x), ord, reduced), x.dtype());
  return keepdim ? norm : without_axes(norm, reduced);
}

SMELT_INLINE Value Normalize::lower(Value x) const {
  const int axis = core::normalize_axis(name, options.axis, x.rank());
  return graph::cast(over_its_norm(widen(x), options.p, axis, options.eps, options.eps_mode), x.dtype());
}

SMELT_INLINE Value CosineSimilarity::lower(Value a, Value b) const {
  const Value products = widen(a) * widen(b);
  const int axis = core::normalize_axis(name, options.axis, products.rank());
  const auto length = [&](Value x) {
    // A vector that serves many others is measured once.
    std::vector<std::int64_t> extents = x.shape().extents();
    extents.insert(extents.begin(), products.rank() - x.rank(), 1);
    extents[axis] = products.shape()[axis];
    const Value norm = p_norm(broadcast_to(widen(x), extents), 2, {axis});
    // As in PyTorch, the gradient does not see eps.
    return differentiated_as(graph::maximum(norm, not_negative(x.caller(), "eps", options.eps)), norm);
  };
  return graph::squeeze(graph::cast(cosine_of(widen(a), length(a), widen(b), length(b), axis), a.dtype()), axis);
}

SMELT_INLINE Value PairwiseDistance::lower(Value a, Value b) const {
  const Value difference = widen(a) - widen(b) + options.eps;
  const int axis = core::normalize_axis(name, -1, difference.rank());
  const Value distance = graph::cast(p_norm(difference, options.p, {axis}), a.dtype());
  return options.keepdim ? distance : graph::squeeze(distance, axis);
}

/// Between many pairs of vectors, which lie along the last axis. Powers of two keep the squares within range. They are
/// found once for each vector, where `p_norm` would do more work for each pair.
inline Value euclidean_distances(Value a, Value b) {
  const double most = a.dtype() == DType::f32 ? 126 : 1022;
  const auto scale_for = [&](Value x) {
    const Value exponent =
        map(MapOp::ceil, graph::log(p_norm(x, __builtin_inf(), {x.rank() - 1})) * std::numbers::log2e);
    return map(MapOp::pow, 2, graph::clamp(most / 2 - 16 - exponent, -most, most));
  };
  const Value scale = graph::minimum(scale_for(a), scale_for(b));
  const Value difference = a - b;
  return with_slope_of_norm(graph::sqrt(sum_of_powers(difference * scale, 2, {difference.rank() - 1})) / scale,
                            difference, 2);
}

SMELT_INLINE Value Cdist::lower(Value a, Value b) const {
  if (a.rank() < 2 || b.rank() < 2 || a.shape()[-1] != b.shape()[-1]) {
    core::fail("cdist: the operands {} and {} must be [..., m, d] and [..., n, d]", a.shape(), b.shape());
  }
  const Value rows = graph::unsqueeze(widen(a), -2);
  const Value columns = graph::unsqueeze(widen(b), -3);
  const Value distance =
      p == 2 ? euclidean_distances(rows, columns)
             : p_norm(rows - columns, not_negative(a.caller(), "p", p), {std::max(rows.rank(), columns.rank()) - 1});
  return graph::squeeze(graph::cast(distance, a.dtype()), -1);
}

SMELT_INLINE Value WeightNorm::lower(Value v, Value g) const {
  core::Vector<int> others = axes_from(v, 0);
  if (axis) others.erase(others.begin() + core::normalize_axis(name, *axis, v.rank()));
  const Value norm = p_norm(widen(v), 2, others);
  if (g.shape() != norm.shape() && (g.rank() > 1 || g.shape().numel() != norm.shape().numel())) {
    core::fail("weight_norm: for v {}, g must be {} or [{}], but is {}", v.shape(), norm.shape(), norm.shape().numel(),
               g.shape());
  }
  return graph::cast(widen(v) * (graph::reshape(widen(g), norm.shape()) / norm), v.dtype());
}

SMELT_INLINE Value SpectralNorm::lower(Value weight, Value old_u, Value old_v) const {
  not_negative(weight.caller(), "n_power_iterations", options.n_power_iterations);
  const int axis = core::normalize_axis(name, options.axis, weight.rank());
  std::vector<std::int64_t> order{axis};
  std::int64_t columns = 1;
  for (int other = 0; other < weight.rank(); ++other) {
    if (other == axis) continue;
    order.push_back(other);
    columns *= weight.shape()[other];
  }
  const std::int64_t rows = weight.shape()[axis];
  const Value matrix = graph::reshape(view(widen(weight), core::permute_view(weight.shape(), order)), {rows, columns});
  Value u = per_channel(widen(old_u), "vector u", rows, 1);
  Value v = graph::unsqueeze(per_channel(widen(old_v), "vector v", columns, 0), 0);
  for (std::int64_t half = 0; half / 2 < options.n_power_iterations; ++half) {
    if ((half % 2 == 0) == options.v_first) {
      v = over_its_norm(graph::sum(matrix * u, {0}), 2, 1, options.eps, options.eps_mode);
    } else {
      u = over_its_norm(graph::sum(matrix * v, {1}), 2, 0, options.eps, options.eps_mode);
    }
  }
  u = graph::stop_gradient(u);
  v = graph::stop_gradient(v);
  if (part != Part::weight)
    return graph::reshape(graph::cast(part == Part::u ? u : v, weight.dtype()), {part == Part::u ? rows : columns});
  // The last product with the matrix serves again.
  const Value sigma = options.v_first ? graph::sum(graph::sum(matrix * v, {1}) * u, {0})
                                      : graph::sum(graph::sum(matrix * u, {0}) * v, {1});
  return graph::cast(widen(weight) / graph::reshape(sigma, Shape{}), weight.dtype());
}

SMELT_INLINE Value TotalNorm::lower(std::span<const Value> parts) const {
  if (parts.empty()) core::fail("clip_grad_norm: there are no gradients");
  positive(name, "norm_type", ord);
  const auto powers = [&](Value x) { return graph::reshape(sum_of_powers(widen(x), ord, axes_from(x, 0)), Shape{}); };
  Value total = powers(parts[0]);
  for (const Value part : parts.subspan(1))
    total = map(1 / ord == 0 ? MapOp::maximum : MapOp::add, total, powers(part));
  return root_of_powers(total, ord);
}

SMELT_INLINE Value ClipToNorm::lower(Value x, Value norm, Value max_norm) const {
  return graph::cast(widen(x) * graph::minimum(max_norm / (norm + not_negative(x.caller(), "eps", eps)), 1), x.dtype());
}

}  // namespace smelt::ops

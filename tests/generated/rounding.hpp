// Disturbs the interpreter's values by as much as a correct compiler may round them. A value that is exact in any order
// of evaluation is left alone, so most results of small integers must match to the bit.
#pragma once

#include <smelt/core/precision.hpp>
#include <smelt/fuse/contraction.hpp>
#include <smelt/fuse/traits.hpp>
#include <smelt/graph/graph.hpp>

#include "generated/samples.hpp"

namespace generated {

/// The ways to multiply matrices, whose wider errors the guide states, that a run has taken.
using sm::core::Shortcuts;

/// Whether a node is an f32 sum of products that uses an operand's elements for several results.
inline bool multiplies_matrix(const sm::graph::Graph& graph, sm::graph::NodeId id) {
  const sm::graph::Node& node = graph[id];
  if (node.primitive != sm::graph::Primitive::reduce || node.dtype != sm::DType::f32 || !sums_products(graph, node))
    return false;
  const sm::fuse::AxisRoles roles = sm::fuse::roles_of(graph, id);
  return !roles.m.empty() || !roles.n.empty();
}

class Rounding {
 public:
  using Gaps = std::vector<double>;

  static constexpr int early_runs = 48;

  Rounding(const std::vector<Gaps>& undisturbed, int run, Shortcuts shortcuts, bool has_narrow_floats)
      : undisturbed_(undisturbed),
        draws_(run),
        is_uniform_(run % 4 == 3),
        is_late_(run >= early_runs),
        shortcuts_(shortcuts),
        has_narrow_floats_(has_narrow_floats) {}

  /// What may be exactly zero in the latest node: its floats if they are sums, or the differences of those that it
  /// tests for equality.
  static Gaps gaps_of(const sm::graph::Graph& graph, const sm::graph::Tensors& values) {
    const sm::graph::Node& node = graph[static_cast<sm::graph::NodeId>(values.size() - 1)];
    if (sm::core::is_float(node.dtype) && (node.op == MapOp::add || node.op == MapOp::subtract) &&
        is_arithmetic(node)) {
      Gaps sums;
      for (const sm::core::Number number : values.back()) sums.push_back(number.real);
      return sums;
    }
    const bool tests = node.primitive == Primitive::map && (node.op == MapOp::equal || node.op == MapOp::not_equal);
    if (!tests || !sm::core::is_float(graph[node.operands[0]].dtype)) return {};
    const Extents left = positions(graph[node.operands[0]].shape, node.shape);
    const Extents right = positions(graph[node.operands[1]].shape, node.shape);
    Gaps gaps(left.size());
    for (std::size_t i = 0; i < gaps.size(); ++i)
      gaps[i] = values[node.operands[0]][left[i]].real - values[node.operands[1]][right[i]].real;
    return gaps;
  }

  /// Changes the elements of the latest node.
  void disturb(const sm::graph::Graph& graph, sm::graph::Tensors& values) {
    const auto id = static_cast<sm::graph::NodeId>(values.size() - 1);
    const sm::graph::Node& node = graph[id];
    graph_ = &graph;
    values_ = &values;
    if (sm::core::is_float(node.dtype) && node.primitive != Primitive::loop) disturb_floats(id);
    close_gaps(node, undisturbed_[visits_++]);
  }

  /// Whether it has made floats equal that were not.
  bool has_tied() const { return has_tied_; }

 private:
  using MapOp = sm::graph::MapOp;
  using Primitive = sm::graph::Primitive;

  static bool is_arithmetic(const sm::graph::Node& node) {
    return node.primitive == Primitive::map || node.primitive == Primitive::reduce;
  }

  void close_gaps(const sm::graph::Node& node, const Gaps& usual) {
    const Gaps gaps = gaps_of(*graph_, *values_);
    const bool is_float = sm::core::is_float(node.dtype);
    // Where many values tie, few need do so exactly.
    const std::int64_t rarity = is_late_ ? std::int64_t{1} << draws_.between(0, 4) : 0;
    for (std::size_t i = 0; i < gaps.size(); ++i) {
      // Two floats that have changed places might also have met.
      const bool has_met = !is_float && gaps[i] * usual[i] < 0;
      const bool may_close = is_late_ && std::abs(gaps[i] - usual[i]) > std::abs(usual[i]);
      if (!has_met && !(may_close && draws_.between(1, rarity) == 1)) continue;
      has_tied_ = has_tied_ || !is_float;
      values_->back()[i] = {0, !is_float && node.op == MapOp::equal ? 1 : 0};
    }
  }

  void disturb_floats(sm::graph::NodeId id) {
    const sm::graph::Node& node = (*graph_)[id];
    unit_ = node.dtype == sm::DType::f64 ? 0x1p-53 : 0x1p-24;
    if (node.primitive == Primitive::map) disturb_map(node);
    if (node.primitive == Primitive::map) disturb_attention(id);
    if (node.primitive == Primitive::reduce && node.op == MapOp::add) disturb_sum(id);
    if (node.primitive == Primitive::reduce && node.op == MapOp::multiply) disturb_product(node);
    const bool chooses = is_arithmetic(node) && (node.op == MapOp::minimum || node.op == MapOp::maximum);
    for (sm::core::Number& number : values_->back()) {
      // Either zero may win a tie, and a sum may or may not start from zero.
      if (number.real == 0 && (chooses || node.primitive == Primitive::reduce) && draws_.coin()) number.real *= -1;
      if (node.dtype != sm::DType::f64) number.real = static_cast<float>(number.real);
    }
  }

  /// For each element of `shape`, its position in a tensor that broadcasts to that.
  static Extents positions(const sm::Shape& part, const sm::Shape& shape) {
    Extents all{0};
    std::int64_t stride = 1;
    for (int back = 1; back <= shape.rank(); ++back) {
      const std::int64_t extent = back <= part.rank() ? part[-back] : 1;
      const std::size_t inner = all.size();
      all.resize(inner * shape[-back]);
      for (std::size_t i = inner; i < all.size(); ++i) all[i] = all[i - inner] + (extent > 1 ? stride : 0);
      stride *= extent;
    }
    return all;
  }

  /// The value of the lowest bit that is set.
  static double grain_of(double x) {
    int exponent = 0;
    const auto digits = static_cast<std::uint64_t>(std::ldexp(std::abs(std::frexp(x, &exponent)), 53));
    return x == 0 ? INFINITY : std::ldexp(1, exponent - 53 + std::countr_zero(digits));
  }

  double largest(sm::graph::NodeId id) const {
    double most = 0;
    for (const sm::core::Number number : (*values_)[id]) most = std::max(most, std::abs(number.real));
    return most;
  }

  /// Moves a finite `x` either way, by between half of `amount` and all of it.
  void shake(double& x, double amount) {
    const auto bits = static_cast<std::int64_t>(draws_.bits());
    if (std::isfinite(x)) x += amount * (static_cast<double>(bits) * 0x1p-64 + (bits < 0 ? -0.5 : 0.5));
  }

  static bool is_exact(MapOp op, double a, double b, double result) {
    switch (op) {
      case MapOp::add: return result - a == b && result - b == a;
      case MapOp::subtract: return a - result == b && result + b == a;
      case MapOp::multiply: return std::fma(a, b, -result) == 0;
      case MapOp::divide: return std::fma(result, b, -a) == 0;
      case MapOp::sqrt: return std::fma(result, result, -a) == 0;
      default: return !is_transcendental(op);
    }
  }

  void disturb_map(const sm::graph::Node& node) {
    if (node.op == MapOp::cast || node.op == MapOp::select) return;
    const Extents left = positions((*graph_)[node.operands.front()].shape, node.shape);
    const Extents right = positions((*graph_)[node.operands.back()].shape, node.shape);
    // A GPU may take a quick exponential on its way to a narrow float.
    const bool is_gate = node.op == MapOp::normal_cdf;
    const bool is_quick = (node.op == MapOp::exp || is_gate) && has_narrow_floats_ && unit_ == 0x1p-24;
    // The gate of a GELU has the wider bound of docs/math.md, and no subnormal results.
    const double relative = is_quick ? 1e-5 : (is_gate ? 12 : 4) * unit_;
    const double least = (node.dtype == sm::DType::f64 ? 0x1p-1073 : 0x1p-148) / (is_gate ? 4 * unit_ : 1);
    for (std::size_t i = 0; i < left.size(); ++i) {
      double& x = values_->back()[i].real;
      const double a = (*values_)[node.operands.front()][left[i]].real;
      const double b = (*values_)[node.operands.back()][right[i]].real;
      // A negative base has a power only for a whole exponent, which one more rounding may have given.
      const bool is_nearly_whole =
          node.op == MapOp::pow && a < 0 && std::abs(b - std::round(b)) <= relative * std::abs(b);
      if (is_nearly_whole && is_late_ && draws_.coin()) x = std::pow(a, std::round(b));
      const bool is_defined = !std::isfinite(a) || !std::isfinite(b) || (x == 0 && a == 0);
      if (is_defined || is_exact(node.op, a, b, x)) continue;
      // A product that overflows need not, if it is fused into an addition. Then it cancels no other infinity.
      shake(x, std::abs(x) * relative + least);
      if (std::isinf(x) && node.op == MapOp::multiply && draws_.coin())
        x = draws_.coin() ? NAN : std::copysign(node.dtype == sm::DType::f64 ? 0x1p1023 : 0x1p127, x);
    }
  }

  /// Whether a node is made element by element from one for which `holds` is true.
  bool follows(sm::graph::NodeId root, sm::core::FunctionRef<bool(const sm::graph::Node&)> holds) const {
    bool is_found = false;
    walk_back(*graph_, {root}, [&](sm::graph::NodeId id) {
      const sm::graph::Node& node = (*graph_)[id];
      is_found = is_found || holds(node);
      return !is_found && (node.primitive == Primitive::map || node.primitive == Primitive::reindex);
    });
    return is_found;
  }

  bool is_score(sm::graph::NodeId id) const {
    return follows(
        id, [&](const auto& node) { return node.primitive == Primitive::reduce && sums_products(*graph_, node); });
  }

  /// Whether a node is made from the exponential of scores less their maximum.
  bool is_weight(sm::graph::NodeId id) const {
    const auto is_highest_score = [&](const sm::graph::Node& node) {
      return node.primitive == Primitive::reduce && node.op == MapOp::maximum && is_score(node.operands[0]);
    };
    return follows(id, [&](const sm::graph::Node& node) {
      return node.primitive == Primitive::map && node.op == MapOp::exp && follows(node.operands[0], is_highest_score);
    });
  }

  bool has_softmax_of(sm::graph::NodeId scores) const {
    for (sm::graph::NodeId id = scores + 1; id < graph_->size(); ++id) {
      const sm::graph::Node& node = (*graph_)[id];
      if (node.op == MapOp::exp && is_weight(id) &&
          follows(id, [&](const auto& each) { return &each == &(*graph_)[scores]; }))
        return true;
    }
    return false;
  }

  /// Each product rounds for itself, and may err by half a place the other way than the interpreter.
  void round_weights_anew(const sm::graph::Node& product, std::size_t side) {
    const sm::graph::Node& wide = (*graph_)[product.operands[side]];
    if (wide.primitive != Primitive::map || wide.op != MapOp::cast) return;
    const sm::DType dtype = (*graph_)[wide.operands[0]].dtype;
    if (!sm::core::is_narrow_float(dtype) || !is_weight(wide.operands[0])) return;
    const bool is_half = dtype == sm::DType::f16;
    const Extents factors = positions((*graph_)[product.operands[1 - side]].shape, product.shape);
    for (std::size_t i = 0; i < factors.size(); ++i) {
      double& x = values_->back()[i].real;
      const double factor = std::abs((*values_)[product.operands[1 - side]][factors[i]].real);
      shake(x, is_half ? std::abs(x) * 0x1p-10 + factor * 0x1p-25 : std::abs(x) * 0x1p-7 + factor * 0x1p-126);
    }
  }

  /// The two freedoms that the manual gives attention: a narrow weight may be rounded at another scale, and a hidden
  /// score may be skipped with any NaN that it would have met.
  void disturb_attention(sm::graph::NodeId id) {
    const sm::graph::Node& node = (*graph_)[id];
    auto& results = values_->back();
    const bool is_product = node.op == MapOp::multiply;
    for (std::size_t side = 0; side < 2 && is_product; ++side) round_weights_anew(node, side);
    const bool has_nans = std::ranges::any_of(results, [](const auto& x) { return std::isnan(x.real); });
    if (!is_uniform_ || !has_nans || (!is_product && node.op != MapOp::add && node.op != MapOp::subtract)) return;
    const double hidden = is_product ? 0 : -INFINITY;
    for (std::size_t side = 0; side < (node.op == MapOp::subtract ? 1 : 2); ++side) {
      const sm::graph::NodeId operand = node.operands[side];
      if (!(is_product ? is_weight(operand) : is_score(id) && has_softmax_of(id))) continue;
      const Extents places = positions((*graph_)[operand].shape, node.shape);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (std::isnan(results[i].real) && (*values_)[operand][places[i]].real == hidden) results[i].real = hidden;
      }
    }
  }

  bool pads_before(sm::graph::NodeId end) const {
    bool pads = false;
    for (sm::graph::NodeId id = 0; id < end; ++id) pads = pads || !(*graph_)[id].mask.always();
    return pads;
  }

  /// Each sum of products without the terms that have a zero for a factor, as padding is.
  std::vector<double> without_zero_factors(const sm::graph::Node& products, const Extents& places) const {
    const Extents left = positions((*graph_)[products.operands[0]].shape, products.shape);
    const Extents right = positions((*graph_)[products.operands[1]].shape, products.shape);
    std::vector<double> sums(values_->back().size(), 0);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const double a = (*values_)[products.operands[0]][left[i]].real;
      const double b = (*values_)[products.operands[1]][right[i]].real;
      if (a != 0 && b != 0) sums[places[i]] += a * b;
    }
    return sums;
  }

  /// How many of a product's operands have an element that is no bf16, or whose square is no normal number.
  int operands_beyond_bf16(const sm::graph::Node& products) const {
    const auto fits = [](sm::core::Number x) {
      return x.real == 0 || (std::abs(x.real) >= 0x1p-63 && std::abs(x.real) < 0x1p8 * grain_of(x.real));
    };
    return static_cast<int>(std::ranges::count_if(
        products.operands, [&](sm::graph::NodeId operand) { return !std::ranges::all_of((*values_)[operand], fits); }));
  }

  /// A sum moves by a share of its own terms' magnitudes. That share stops growing at the length of a few blocks.
  void disturb_sum(sm::graph::NodeId id) {
    const sm::graph::Node& node = (*graph_)[id];
    const sm::graph::Node& terms = (*graph_)[node.operands[0]];
    auto& sums = values_->back();
    if (sums.empty()) return;
    std::vector<double> magnitudes(sums.size(), 0);
    std::vector<double> grains(sums.size(), INFINITY);
    const Extents places = positions(node.shape, terms.shape);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const double term = (*values_)[node.operands[0]][i].real;
      if (!std::isfinite(term)) continue;
      magnitudes[places[i]] += std::abs(term);
      if (magnitudes[places[i]] * unit_ < grains[places[i]])
        grains[places[i]] = std::min(grains[places[i]], grain_of(term));
    }

    const double count = static_cast<double>(places.size()) / static_cast<double>(sums.size());
    const bool has_products = terms.primitive == Primitive::map && terms.op == MapOp::multiply;
    const double chain = std::min(count, has_products ? 768.0 : 128.0);
    const bool has_nans = std::any_of(sums.begin(), sums.end(), [](const auto& sum) { return std::isnan(sum.real); });
    const bool may_skip_padding = has_nans && has_products && pads_before(id);
    const std::vector<double> skipping = may_skip_padding ? without_zero_factors(terms, places) : std::vector<double>();
    const Shortcuts taken = has_products && unit_ == 0x1p-24 ? shortcuts_ : Shortcuts();
    const double winograd =
        taken.winograd ? 0x1p-18 * count * largest(terms.operands[0]) * largest(terms.operands[1]) : 0;
    // Each operand that is no bf16 may lose half of its last place. A CPU also flushes subnormal operands and products.
    const int rounded = taken.bf16 && multiplies_matrix(*graph_, id) ? operands_beyond_bf16(terms) : 0;
    const double flushed =
        rounded > 0 ? 0x1p-126 * count * (1 + largest(terms.operands[0]) + largest(terms.operands[1])) : 0;
    const double most = unit_ == 0x1p-24 ? 0x1p127 : 0x1p1023;
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (may_skip_padding && std::isnan(sums[i].real) && (is_uniform_ || draws_.coin())) sums[i].real = skipping[i];
      const double relative = (magnitudes[i] * unit_ < grains[i] ? 0 : unit_ * (4 + chain / 4)) +
                              (taken.tf32 ? 0x1p-10 : 0) + rounded * 0x1p-8;
      shake(sums[i].real, magnitudes[i] * relative + winograd + flushed);
      if (magnitudes[i] > most && draws_.coin()) sums[i].real = std::isnan(sums[i].real) ? 0 : NAN;
    }
  }

  void disturb_product(const sm::graph::Node& node) {
    auto& products = values_->back();
    const Extents places = positions(node.shape, (*graph_)[node.operands[0]].shape);
    std::vector<double> doublings(products.size(), 0);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const double factor = (*values_)[node.operands[0]][i].real;
      if (std::isfinite(factor) && factor != 0) doublings[places[i]] += std::abs(std::log2(std::abs(factor)));
    }
    const double count = static_cast<double>(places.size()) / static_cast<double>(products.size());
    for (std::size_t i = 0; i < products.size(); ++i) {
      double& x = products[i].real;
      shake(x, std::abs(x) * unit_ * (4 + count));
      // Whether a part of the product overflows or vanishes depends on the order.
      if (doublings[i] > (unit_ == 0x1p-24 ? 126 : 1022) && draws_.coin()) x = std::isnan(x) ? 0 : NAN;
    }
  }

  const std::vector<Gaps>& undisturbed_;  // for each node that the interpreter visits
  std::size_t visits_ = 0;
  Draws draws_;
  // A kernel treats all the elements of a node alike, which coins hardly would for all that one result reads. So some
  // runs skip all padding.
  bool is_uniform_;
  // The later runs also close some of the gaps that have moved by more than their size. That hides how far they moved.
  bool is_late_;
  bool has_tied_ = false;
  Shortcuts shortcuts_;
  bool has_narrow_floats_;
  const sm::graph::Graph* graph_ = nullptr;
  sm::graph::Tensors* values_ = nullptr;
  double unit_ = 0;  // of the last place, for the arithmetic of the current node
};

}  // namespace generated

// The gradients of a sum of products, as sums of products. The cotangent of a window is never formed:
//
//   y[o] = sum over t of x[o + t] * w[t]      =>      dx[p] = sum over t of dy[p - t] * w[t]
//
// Under a stride, the positions that are equal modulo it are a phase, and meet the same taps. Phases with equally many
// taps share a contraction, so none multiplies a zero that lies between the elements of dy.
#pragma once

#include "smelt/autodiff/folds.hpp"

namespace smelt::autodiff {

/// The products' axes in other terms. A window's position gives way to a cycle, and its tap to a lap, which is summed,
/// and a phase, which is a new last axis. Only the cycle and the phase then move in the window's source.
struct PhaseBlock {
  std::vector<std::int64_t> extents;
  Indices axes;  // what each axis of the products is here
};

/// An index that is a sum of two axes' multiples, at which several pairs read one element.
class SlidingIndex {
 public:
  static std::optional<SlidingIndex> find(const Indices& indices, const Index& index) {
    if (index.summands().size() != 2) return std::nullopt;
    for (const auto& [atom, factor] : index.summands()) {
      if (atom->kind != Atom::Kind::variable) return std::nullopt;
      for (const Index& other : indices) {
        if (&other != &index && other.depends_on(atom->variable)) return std::nullopt;
      }
    }
    // Either axis can be taken for the tap. Each element sums a term for each lap, so the fewer laps the fewer zeros.
    const SlidingIndex one(index, index.summands()[0], index.summands()[1]);
    const SlidingIndex other(index, index.summands()[1], index.summands()[0]);
    const SlidingIndex& sliding = other.most_laps() < one.most_laps() ? other : one;
    if (sliding.tap_.extent <= sliding.period_ || sliding.position_.extent <= sliding.shift_) return std::nullopt;
    return sliding;
  }

  /// Adds to `blocks` the parts of `block` that reach into an axis of `extent`.
  void divide(const PhaseBlock& block, std::int64_t extent, core::Vector<PhaseBlock>& blocks) const {
    const std::int64_t longer = tap_.extent % period_;
    for (const graph::Range phases : {graph::Range{0, longer - 1}, graph::Range{longer, period_ - 1}}) {
      if (phases.size() == 0) continue;
      const std::int64_t laps = core::ceil_div(tap_.extent - phases.low, period_);
      const graph::Range cycles{std::max<std::int64_t>(core::ceil_div(-start_ - dilation_ * phases.high, stride_), 0),
                                std::min(core::floor_div(extent - 1 - start_ - dilation_ * phases.low, stride_),
                                         position_.extent - 1 + shift_ * (laps - 1))};
      if (cycles.size() <= 0) continue;

      PhaseBlock& part = blocks.emplace_back(block);
      const Index phase = Variable{static_cast<int>(part.extents.size()), phases.size()} + Index(phases.low);
      const Index cycle = Variable{position_.id, cycles.size()} + Index(cycles.low);
      // Counting the laps down lets the window slide forwards over dy.
      const Index lap = laps - 1 - Variable{tap_.id, laps};
      part.extents[position_.id] = cycles.size();
      part.extents[tap_.id] = laps;
      part.extents.push_back(phases.size());
      part.axes[position_.id] = forwards(position_, cycle - lap * shift_);
      part.axes[tap_.id] = forwards(tap_, phase + lap * period_);
    }
  }

 private:
  SlidingIndex(const Index& index, const Index::Summand& position, const Index::Summand& tap)
      : index_(index),
        position_(position.atom->variable),
        tap_(tap.atom->variable),
        start_(index.range().low),
        stride_(std::abs(position.factor)),
        dilation_(std::abs(tap.factor)),
        period_(stride_ / std::gcd(stride_, dilation_)),
        shift_(dilation_ / std::gcd(stride_, dilation_)) {}

  std::int64_t most_laps() const { return core::ceil_div(tap_.extent, period_); }

  /// The value of `axis` after so many steps in the direction in which the index grows.
  Index forwards(Variable axis, const Index& steps) const {
    return index_.stride(axis) > 0 ? steps : axis.extent - 1 - steps;
  }

  Index index_;
  Variable position_;
  Variable tap_;
  std::int64_t start_;
  std::int64_t stride_;
  std::int64_t dilation_;
  std::int64_t period_;  // so many taps on,
  std::int64_t shift_;   // and so many positions back, the same element is read
};

class ContractionRule {
 public:
  ContractionRule(Cotangents& cotangents, const Node& sum, const Cotangent& dy)
      : cotangents_(cotangents),
        products_(cotangents.graph()[sum.operands[0]]),
        workspace_limit_(INT64_MAX - sum.number.integer),
        dy_(dy.zeroed()),
        taken_(dy.taken) {}

  void propagate() {
    for (const int side : {0, 1}) {
      const Value factor = cotangents_.operand(products_, side);
      const Value other = cotangents_.operand(products_, 1 - side);
      if (!cotangents_.wants(factor) || propagate_through_windows(factor, other)) continue;
      // A condition stops at a factor that is used more than once, or it would run through a whole network.
      const std::optional<Value> taken = factor.shape() == products_.shape ? taken_ : std::nullopt;
      cotangents_.add_branch(factor, [&] { return Cotangent{contract(dy_ * other, factor.shape()), taken}; });
    }
  }

 private:
  /// Sums `terms` along the axes that `kept` lacks.
  Value contract(Value terms, const Shape& kept) const {
    return graph::sum_within(terms, axes_beyond(kept, terms), workspace_limit_);
  }

  /// The position in `x`, which broadcasts to the products.
  static Indices position_in(const Shape& x, const Indices& axes) {
    Indices position(axes.end() - x.rank(), axes.end());
    for (int axis = 0; axis < x.rank(); ++axis) position[axis] = x[axis] == 1 ? 0 : position[axis];
    return position;
  }

  bool propagate_through_windows(Value factor, Value other) {
    const Node& read = cotangents_.graph()[factor.id()];
    if (read.primitive != Primitive::reindex) return false;
    const Value source = cotangents_.operand(read, 0);
    const Bindings in_products(position_in(read.shape, own_axes(products_.shape)));
    const Indices indices = substituted(read.indices, in_products);
    const Mask mask = beyond_bounds(read.mask, source.shape(), read.indices).substitute(in_products);

    core::Vector<PhaseBlock> blocks{{products_.shape.extents(), own_axes(products_.shape)}};
    bool slides = false;
    for (int axis = 0; axis < source.rank(); ++axis) {
      const auto sliding = SlidingIndex::find(indices, indices[axis]);
      if (!sliding) continue;
      slides = true;
      for (const PhaseBlock& block : std::exchange(blocks, {})) sliding->divide(block, source.shape()[axis], blocks);
    }
    for (std::size_t i = 0; slides && i < blocks.size(); ++i) {
      cotangents_.add(source, [&] { return share_of(blocks[i], source.shape(), indices, mask, other); });
    }
    return slides;
  }

  Value share_of(const PhaseBlock& block, const Shape& source, const Indices& indices, const Mask& mask,
                 Value other) const {
    const Bindings in_block(block.axes);
    Mask present = mask.substitute(in_block);
    // The factors' own bounds cover the other axes.
    for (const Variable axis : graph::axes_of(core::broadcast_shapes("grad", dy_.shape(), other.shape()))) {
      if (axis.extent == 1) present.require_within(block.axes[axis.id], products_.shape[axis.id]);
    }
    const auto factor = [&](Value x, const Mask& condition) {
      const Indices position = position_in(x.shape(), block.axes);
      return reindex(x, used_extents(block.extents, position, condition), position, {}, condition);
    };
    const Indices places = substituted(indices, in_block);
    const Value terms = broadcast_to(factor(dy_, present) * factor(other, {}), block.extents);
    return transpose_read(contract(terms, graph::used_extents(block.extents, places)), source, places, {});
  }

  Cotangents& cotangents_;
  const Node& products_;
  std::int64_t workspace_limit_;
  Value dy_;
  std::optional<Value> taken_;
};

}  // namespace smelt::autodiff

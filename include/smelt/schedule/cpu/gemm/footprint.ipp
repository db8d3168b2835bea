#pragma once

#include "smelt/core/sort.hpp"
#include "smelt/schedule/cpu/gemm/footprint.hpp"
#include "smelt/schedule/cpu/scratch.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

SMELT_INLINE Footprint::Footprint(const fuse::Kernel& kernel, const Target& target)
    : a_(kernel.contraction->a),
      words_(kernel.contraction->interleaving),
      lanes_(target.lanes(computed_as(kernel, a_))),
      is_dynamic_(target.is_dynamic),
      costs_(target.cpu_costs),
      m_(kernel.contraction->m),
      k_(kernel.contraction->k),
      windows_(windows_in(kernel, a_, m_, k_)) {
  const fuse::Term* source = source_of(kernel, a_);
  if (source == nullptr) return;
  source_ = source->index;
  // Words that lie whole in the source are as cheap to read as single elements.
  if (words_ && has_whole_words(kernel)) source_ = source_ - words_->words * (words_->within.extent - 1);
  if (source->kind != fuse::Term::Kind::gather) return;
  // Along these axes a gather's position changes, so its elements may lie anywhere.
  for (const Variables* axes : {&m_, &k_}) {
    for (const Variable axis : *axes) {
      if (!kernel.is_affine_along(*source, axis)) source_ = source_ + axis * source->index.range().size();
    }
  }
}

/// An axis of M shares an axis of the footprint with the tap whose reads overlap most within the tile, if any do.
SMELT_INLINE void Footprint::choose_axes(const Variables& tile) {
  Variables taps = k_;
  axes_.clear();
  for (std::size_t position = 0; position < tile.size(); ++position) {
    const std::int64_t rows = tile[position].extent;
    const std::int64_t judged = is_dynamic_ ? std::max<std::int64_t>(rows, 2) : rows;
    Axis best{most_overlapping(windows_, m_[position], judged, taps)};
    core::erase(taps, best.tap);
    best.extent = best.span(rows);
    axes_.push_back(best);
  }
  for (const Variable tap : taps) axes_.push_back({{.tap = tap, .dilation = 1, .taps_a_step = 1}, 0, tap.extent});
}

SMELT_INLINE bool Footprint::cut_into_blocks(Variable axis, std::int64_t length) {
  for (const Sliding& window : windows_) {
    if (window.tap == axis) return false;
  }
  if (axes_.back().tap == axis) return false;
  blocked_ = axis;
  block_ = length;
  return true;
}

/// The footprint follows the order of the source in memory, with last the axis that is cheapest to read in vectors.
SMELT_INLINE void Footprint::order_axes() {
  for (Axis& axis : axes_) {
    axis.source_step = std::abs(axis.rows_a_step * fuse::first_step(source_, axis.row) +
                                axis.taps_a_step * fuse::first_step(source_, axis.tap));
  }
  core::sort_by(axes_, [](const Axis& axis) { return -axis.source_step; });
  const auto cost = [&](const Axis& axis) {
    const std::int64_t load = axis.source_step <= 4 ? std::max<std::int64_t>(axis.source_step, 1) : lanes_;
    const std::int64_t extent = nominal_extent(axis);
    return static_cast<double>((1 + load) * core::ceil_div(extent, lanes_)) / static_cast<double>(extent);
  };
  auto cheapest = axes_.begin();
  for (auto axis = axes_.begin(); axis != axes_.end(); ++axis) {
    if (cost(*axis) <= cost(*cheapest)) cheapest = axis;
  }
  const Axis last = *cheapest;
  axes_.erase(cheapest);
  axes_.push_back(last);
}

SMELT_INLINE void Footprint::fit(const Variables& tile) {
  choose_axes(tile);
  order_axes();
  for (Axis& axis : axes_) axis.extent = axis.stride == 0 && axis.tap == blocked_ ? block_ : axis.extent;
  staging_lanes_ = lanes_for(is_dynamic_ ? nominal_extent(axes_.back()) : axes_.back().extent, lanes_);
  offset_ = 0;
  elements_ = 1;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    axis->pitch = elements_;
    offset_ = offset_ + axis->position() * axis->pitch;
    elements_ *= axis == axes_.rbegin() ? core::round_up(axis->extent, staging_lanes_) : axis->extent;
    elements_ = uncrowded(elements_, lanes_, *costs_);
  }
}

SMELT_INLINE void Footprint::stage(Evaluator& evaluator, Keeper keep, Point corner, const Index& block) const {
  corner.positions.bind(blocked_, block * block_);
  stage_from(0, evaluator, keep, corner, 0);
}

SMELT_INLINE void Footprint::stage_from(std::size_t position, Evaluator& evaluator, Keeper keep, const Point& point,
                                        const Index& offset) const {
  if (position == axes_.size()) return keep(offset, words_ ? words_of_a(evaluator, point) : evaluator.value(a_, point));
  const Axis& axis = axes_[position];
  Builder& builder = evaluator.builder;
  const Index first_row = Index(axis.row).substitute(point.positions);
  const Index first_tap = axis.stride == 0 && axis.tap == blocked_ ? *point.positions.find(blocked_) : 0;
  const auto visit = [&](const Index& step, const Index& room) {
    // The row and the tap may each leave its range. Their combination, which is all that A sees, does not.
    Point moved = point;
    moved.positions.bind(axis.row, first_row + (step - axis.origin()) * axis.rows_a_step);
    moved.positions.bind(axis.tap, first_tap + (step - axis.origin()) * axis.taps_a_step);
    moved.guards.push_back({axis.stride != 0 ? axis.row : axis.tap, room});
    stage_from(position + 1, evaluator, keep, moved, offset + step * axis.pitch);
  };
  Index count = graph::min(axis.extent, axis.tap.extent - first_tap);
  if (axis.stride != 0) {
    count = graph::min(builder.size(axis.extent), builder.size(axis.span(axis.row.extent)) - first_row * axis.stride);
    count = builder.place(count, axis.extent + 1);
  }
  if (position + 1 == axes_.size()) return for_each_vector(builder, count, staging_lanes_, visit);
  builder.loop(count, [&](const Index& step) { visit(step, 0); });
}

}  // namespace smelt::schedule::cpu

// The part of a contraction's left factor that a tile of rows reads, as a dense box in scratch memory.
//
// Where the factor depends on a row axis and a depth axis only through `stride * row + dilation * tap`, as a sliding
// window does, the two share one axis of the box. So each input element is staged once, padding and prologue applied,
// and not once for each tap as im2col would have it.
#pragma once

#include "smelt/fuse/family.hpp"
#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/sliding.hpp"

namespace smelt::schedule::cpu {

class Footprint {
 public:
  Footprint(const fuse::Kernel& kernel, const fuse::Contraction& contraction, const Target& target);

  /// Lays the box out for a tile with these extents along the row axes.
  void fit(const Variables& tile);

  /// Keeps only so many positions of a depth axis in the box, which is then filled anew for each such block. False if a
  /// window slides along that axis.
  bool cut_into_blocks(Variable axis, std::int64_t length);
  std::int64_t blocks() const { return core::ceil_div(blocked_.extent, block_); }

  std::int64_t elements() const { return elements_; }
  /// The offset in the box of the element at the depth axes and at the row axes, counted from the tile's corner.
  const Index& offset() const { return offset_; }

  /// Fills the box for the tile whose corner is at `corner`, with one of its blocks.
  void stage(Evaluator& evaluator, int scratch, Point corner, const Index& block = 0) const;
  /// What to take from `offset` while that block is in the box.
  Index start_of(const Index& block) const { return block * (block_ * offset_.stride(blocked_).value_or(0)); }

 private:
  struct Axis : Sliding {
    std::int64_t source_step = 0;
    std::int64_t extent = 0;
    std::int64_t pitch = 0;
  };

  void choose_axes(const Variables& tile);
  void order_axes();
  /// The extent by which an axis is judged. Along the rows it is a typical one, so that all sizes sum in one order.
  static std::int64_t nominal_extent(const Axis& axis) { return axis.stride != 0 ? 64 : axis.extent; }
  void stage_from(std::size_t axis, Evaluator& evaluator, int scratch, const Point& point, const Index& offset) const;

  fuse::TermId factor_;
  int lanes_;
  bool is_dynamic_;
  Variables rows_;
  Variables depth_;
  Variable blocked_ = {-1, 1};
  std::int64_t block_ = 1;
  Index source_;  // the offset of the factor's largest load
  core::Vector<Sliding> windows_;
  core::Vector<Axis> axes_;
  Index offset_;
  std::int64_t elements_ = 0;
  int staging_lanes_ = 1;
};

}  // namespace smelt::schedule::cpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/cpu/gemm/footprint.ipp"
#endif

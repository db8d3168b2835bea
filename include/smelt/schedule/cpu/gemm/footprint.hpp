// The part of a contraction's A that a tile of M reads, as a dense array in scratch memory.
//
// Where A depends on an axis of M and one of K only through `stride * row + dilation * tap`, as a sliding
// window does, the two share one axis of the footprint. So each input element is staged once, padding and prologue
// applied, and not once for each tap as im2col would have it.
#pragma once

#include "smelt/fuse/family.hpp"
#include "smelt/schedule/cpu/gemm/interleaving.hpp"
#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/sliding.hpp"

namespace smelt::schedule::cpu {

class Footprint {
 public:
  Footprint(const fuse::Kernel& kernel, const Target& target);

  /// Lays the footprint out for a tile with these extents along the axes of M.
  void fit(const Variables& tile);

  /// Keeps only so many positions of an axis of K in the footprint, which is then filled anew for each such block.
  /// False if a window slides along that axis.
  bool cut_into_blocks(Variable axis, std::int64_t length);
  std::int64_t blocks() const { return core::ceil_div(blocked_.extent, block_); }

  std::int64_t elements() const { return elements_; }
  /// The offset in the footprint of the element at the axes of K and M, counted from the tile's corner.
  const Index& offset() const { return offset_; }

  /// Takes a vector of the footprint.
  using Keeper = core::FunctionRef<void(const Index& offset, Register value)>;

  /// Computes the footprint for the tile whose corner is at `corner`, with one of its blocks.
  void stage(Evaluator& evaluator, Keeper keep, Point corner, const Index& block = 0) const;
  /// What to take from `offset` while that block is in the footprint.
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
  void stage_from(std::size_t axis, Evaluator& evaluator, Keeper keep, const Point& point, const Index& offset) const;

  fuse::TermId a_;
  std::optional<fuse::Interleaving> words_;
  int lanes_;
  bool is_dynamic_;
  const target::CpuCosts* costs_;
  Variables m_;
  Variables k_;
  Variable blocked_ = {-1, 1};
  std::int64_t block_ = 1;
  Index source_;  // the offset of A's largest load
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

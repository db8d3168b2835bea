// Recognises a sliding window in an operand of a contraction.
#pragma once

#include <cstdlib>
#include <optional>

#include "smelt/fuse/kernel.hpp"

namespace smelt::schedule {

/// A row axis and an axis of K on which an operand depends only through `stride * row + dilation * tap`.
struct Sliding {
  graph::Variable row = {-1, 1};
  graph::Variable tap = {-1, 1};
  std::int64_t stride = 0;
  std::int64_t dilation = 0;
  // A move of one in that sum is a move of so many rows and taps.
  std::int64_t rows_a_step = 0;
  std::int64_t taps_a_step = 0;

  /// The positions from the first that so many rows read to the last.
  std::int64_t span(std::int64_t rows) const { return stride * (rows - 1) + std::abs(dilation) * (tap.extent - 1) + 1; }
  /// The position of row 0 and tap 0 among those.
  std::int64_t origin() const { return dilation < 0 ? -dilation * (tap.extent - 1) : 0; }
  graph::Index position() const { return row * stride + tap * dilation + origin(); }
};

/// Empty if the operand depends on the two in any other way, or the rows' reads do not overlap.
std::optional<Sliding> as_sliding(const fuse::Kernel& kernel, fuse::TermId operand, graph::Variable row,
                                  graph::Variable tap);

/// Every window that one of `rows` makes with one of `taps`.
core::Vector<Sliding> windows_in(const fuse::Kernel& kernel, fuse::TermId operand, const graph::Variables& rows,
                                 const graph::Variables& taps);

/// Among the `windows` of `row` with one of `taps`, that whose reads overlap most within so many rows. If none do, it
/// is `row` alone, with no tap.
Sliding most_overlapping(const core::Vector<Sliding>& windows, graph::Variable row, std::int64_t rows,
                         const graph::Variables& taps);

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/sliding.ipp"
#endif

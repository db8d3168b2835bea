// Lets a norm take its statistics from the contraction before it, which has each element on chip once anyway.
//
//   y[m, n] = sum over k of ...           =>      y[m, n] = the same;  p[run, n] = moments over a run of m of y[m, n]
//   s[n] = moments over m of y[m, n]              s[n] = moments over run of p[run, n]
//
// It is an offer. A run is some rows of a schedule's tile, so only the schedule knows whether it can, and their number.
#pragma once

#include "smelt/fuse/loops.hpp"

namespace smelt::fuse {

/// What is stored for each run of a column. Moments cannot tell an infinity from a NaN, so the plain sum is there too.
enum class RunStatistic : std::uint8_t { centre, count, deviations, squares, sum };
inline constexpr int run_statistics = 5;

struct Statistics {
  int result = 0;    // the buffer whose statistics they are: a dense matrix
  int position = 0;  // of the kernel that reads it for them
  Kernel reader = {};
  /// Those that the reader folds. They are neighbours in the matrix, which may have several such segments.
  Variable rows = {};
  TermId load = 0;
  int buffer = 0;  // a spare one, for the runs' statistics

  std::int64_t columns() const { return *reader.terms[load].index.stride(rows); }
  std::int64_t segments() const { return reader.terms[load].index.range().size() / (rows.extent * columns()); }
  /// The type in which they are summed and stored.
  DType dtype() const { return core::arithmetic_type(reader.terms[load].dtype); }
};

/// Sets `Kernel::statistics` wherever it can, and adds a buffer for each.
void offer_statistics(LoopedProgram& program);

/// The reader for so many `runs` in each segment. Its last parameter is [statistic, segment, run, column].
Kernel reader_of_runs(const Statistics& statistics, std::int64_t runs);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/statistics.ipp"
#endif

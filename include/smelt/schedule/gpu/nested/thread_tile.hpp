// How a block's threads share a tile of scores, or of a product's results.
//
// Scores lie as the accumulators of tensor cores do: four neighbouring threads share every eighth row, and each has two
// columns in eight. So a tensor core takes them as its next operand without their leaving the thread.
#pragma once

#include "smelt/schedule/evaluator.hpp"

namespace smelt::schedule::gpu {

/// A thread's part of a tile: for each of its rows, a vector in every four.
template <class Value>
using ThreadTile = core::Vector<core::Vector<Value>>;

struct WarpShare {
  static constexpr int sharers = 4;  // of a row
  static constexpr int row_step = warp_size / sharers;
  static constexpr int run = 2;  // of scores

  Index thread;
  int rows = 0;
  int columns = 0;

  Index lane_id() const { return thread % warp_size; }
  Index first_row() const { return thread / warp_size * rows; }
  int thread_rows() const { return rows / row_step; }
  /// The runs of scores that a thread has in each of those.
  int runs() const { return columns / (sharers * run); }
  /// Within the block's tile.
  Index row(int which) const { return first_row() + lane_id() / sharers + which * row_step; }
  /// Where one of the thread's vectors of so many lanes starts in its row.
  Index start(const Index& which, int lanes) const { return (which * sharers + thread % sharers) * lanes; }
};

/// Where a tile's lines start on their side, and which of its copies has them.
struct TileLines {
  Point task;
  Index first;
  Index copy = 0;
};

inline ThreadTile<Local> locals(const WarpShare& warp, std::int64_t vectors, Register start) {
  ThreadTile<Local> tile(warp.thread_rows(), core::Vector<Local>(vectors));
  for (core::Vector<Local>& row : tile) {
    for (Local& each : row) each = start.builder->local(start);
  }
  return tile;
}

inline ThreadTile<Register> values_of(const ThreadTile<Local>& tile) {
  ThreadTile<Register> values(tile.size());
  for (std::size_t row = 0; row < tile.size(); ++row) {
    for (const Local& each : tile[row]) values[row].push_back(each.get());
  }
  return values;
}

inline void assign(const ThreadTile<Local>& tile, const ThreadTile<Register>& values) {
  for (std::size_t row = 0; row < tile.size(); ++row) {
    for (std::size_t which = 0; which < tile[row].size(); ++which) tile[row][which].set(values[row][which]);
  }
}

/// Rounds a run of weights to a narrow float, as one register of a tensor core's operand.
inline Register packed(Register run, DType dtype) {
  return run.builder->emit({.opcode = Opcode::bitcast, .type = {DType::i32}, .operands = {cast(run, dtype).id}});
}

/// Over so many neighbouring threads, each of which gets the result.
inline Register fold_threads(MapOp op, Register x, int threads) {
  for (int step = 1; step < threads; step *= 2) x = apply(op, x, shuffle_xor(x, step));
  return x;
}

}  // namespace smelt::schedule::gpu

// A warp's share of the contractions of a nested kernel, on tensor cores or in fused multiply-adds.
#pragma once

#include "smelt/schedule/accumulator_tile.hpp"
#include "smelt/schedule/gpu/gemm/mma_loader.hpp"
#include "smelt/schedule/gpu/nested/operand_tile.hpp"

namespace smelt::schedule::gpu {

/// A tile with the lines that it holds now.
struct Lines {
  const OperandTile& tile;
  const TileLines& at;
};

class TensorCoreProducts {
 public:
  TensorCoreProducts(Builder& builder, const MatrixInstruction& instruction, WarpShare warp)
      : builder_(builder), instruction_(instruction), warp_(std::move(warp)) {}

  /// A deep one is a loop, since ptxas would load all its fragments ahead and spill them.
  ThreadTile<Register> dot(const Lines& rows, const Lines& columns) const {
    const std::int64_t run = std::int64_t{4} * a_.k();
    const std::int64_t runs = rows.tile.length > 2 * run ? rows.tile.length / run : 0;
    const ThreadTile<Local> totals =
        locals(warp_, warp_.columns / instruction_.n, zero(builder_, {DType::f32, WarpShare::run}));
    const auto add_steps = [&](const Index& first, std::int64_t count) {
      ThreadTile<Register> sums = values_of(totals);
      for (std::int64_t k = 0; k < count; k += a_.k()) {
        core::Vector<Register> left;
        for (int row = 0; row < warp_.rows; row += FragmentQuad::side) {
          left.push_back(load(a_, rows, warp_.first_row() + row, first + k, true));
        }
        for (int column = 0; column < warp_.columns; column += FragmentQuad::side) {
          multiply(left, load(b_, columns, column, first + k, true), sums, column);
        }
      }
      assign(totals, sums);
    };
    builder_.loop(runs, [&](const Index& which) { add_steps(which * run, run); }, Builder::Unrolling::never);
    add_steps(runs * run, rows.tile.length - runs * run);
    return values_of(totals);
  }

  /// The weights are f32, and are rounded here.
  void add_product(const ThreadTile<Register>& weights, const Lines& factor, ThreadTile<Register>& sums) const {
    for (int k = 0; k < warp_.columns; k += a_.k()) {
      core::Vector<Register> left;
      for (int row = 0; row < warp_.thread_rows(); row += 2)
        left.push_back(as_operand(weights[row], weights[row + 1], k));
      for (int across = 0; across < factor.tile.length; across += FragmentQuad::side) {
        multiply(left, is_tf32() ? load_words(factor, across, k) : load(b_, factor, across, k, false), sums, across);
      }
    }
  }

 private:
  bool is_tf32() const { return instruction_.operands == DType::f32; }

  Register load(const FragmentQuad& quad, const Lines& lines, const Index& position, const Index& k,
                bool is_k_major) const {
    const Register words =
        quad.load(builder_, *lines.tile.shared, lines.at.copy, position, k, warp_.lane_id(), is_k_major);
    return is_tf32() ? rounded_to_tf32(words) : words;
  }

  /// TF32 wants a thread's two steps of K four apart, but its scores are neighbours. So K is reordered in both
  /// operands.
  Register load_words(const Lines& factor, int across, int k) const {
    const SwizzledTile& tile = *factor.tile.shared;
    const auto load_word = [&](int word) {
      const Index line = warp_.start(0, WarpShare::run) + k + word % 2;
      const Index element = warp_.lane_id() / WarpShare::sharers + across + word / 2 * instruction_.n;
      return builder_.load(tile.memory, tile.offset(line, element, factor.at.copy));
    };
    return rounded_to_tf32(bitcast(map_lanes(4, load_word), DType::i32));
  }

  Register as_operand(const core::Vector<Register>& upper, const core::Vector<Register>& lower, int k) const {
    const int first = k / instruction_.n;
    const auto word = [&](int which) {
      const core::Vector<Register>& row = which % 2 == 0 ? upper : lower;
      if (is_tf32()) return bitcast(extract(row[first], which / 2), DType::i32);
      return packed(row[first + which / 2], instruction_.operands);
    };
    return is_tf32() ? rounded_to_tf32(map_lanes(4, word)) : map_lanes(4, word);
  }

  void multiply(const core::Vector<Register>& left, Register right, ThreadTile<Register>& sums, int column) const {
    for (int tile = 0; tile < b_.tiles(); ++tile) {
      for (std::size_t row = 0; row < left.size(); ++row) {
        Register& upper = sums[2 * row][column / instruction_.n + tile];
        Register& lower = sums[2 * row + 1][column / instruction_.n + tile];
        const Register both =
            builder_.multiply_accumulate(instruction_, left[row], b_.slice(right, tile, 0), join_lanes(upper, lower));
        upper = half_of(both, 0);
        lower = half_of(both, 1);
      }
    }
  }

  Builder& builder_;
  const MatrixInstruction& instruction_;
  WarpShare warp_;
  FragmentQuad a_{instruction_, fuse::Operand::a};
  FragmentQuad b_{instruction_, fuse::Operand::b};
};

/// A product's results are in vectors of 16 bytes. Its weights pass to the row's other threads through shared memory.
class FmaProducts {
 public:
  FmaProducts(Builder& builder, DType dtype, WarpShare warp)
      : builder_(builder),
        warp_(std::move(warp)),
        chunk_{dtype, builder.target().lanes(dtype)},
        weights_(builder, dtype, warp_.thread.range().size() / warp_size * warp_.rows, warp_.columns, 2) {}

  ThreadTile<Register> dot(const Lines& rows, const Lines& columns) const {
    const int pairs = warp_.runs();
    const AccumulatorTile sums(builder_, {chunk_.dtype, WarpShare::run}, warp_.thread_rows(), pairs);
    const auto add_chunk = [&](const Index& step) {
      const Index k = step * chunk_.lanes;
      core::Vector<Register> left;
      core::Vector<Register> right;
      for (int row = 0; row < warp_.thread_rows(); ++row) left.push_back(rows.tile.read(rows.at, warp_.row(row), k));
      for (int column = 0; column < pairs * WarpShare::run; ++column) {
        const Index line = warp_.start(column / WarpShare::run, WarpShare::run) + column % WarpShare::run;
        right.push_back(columns.tile.read(columns.at, line, k));
      }
      for (int each = 0; each < chunk_.lanes; ++each) {
        core::Vector<Register> vectors;
        for (std::size_t column = 0; column < right.size(); column += WarpShare::run) {
          vectors.push_back(make_vector({extract(right[column], each), extract(right[column + 1], each)}));
        }
        sums.add_products([&](std::int64_t row) { return extract(left[row], each); }, vectors);
      }
    };
    builder_.loop(rows.tile.length / chunk_.lanes, add_chunk, Builder::Unrolling::never);
    ThreadTile<Register> scores(warp_.thread_rows());
    sums.for_each([&](std::int64_t row, std::int64_t, const Local& sum) { scores[row].push_back(sum.get()); });
    return scores;
  }

  void add_product(const ThreadTile<Register>& weights, const Lines& factor, ThreadTile<Register>& sums) const {
    constexpr int most_vectors = 2;
    builder_.warp_barrier();
    for (int row = 0; row < warp_.thread_rows(); ++row) {
      for (int pair = 0; pair < std::ssize(weights[row]); ++pair) {
        const Index place = weights_.offset(warp_.row(row), warp_.start(pair, WarpShare::run));
        builder_.store(weights_.memory, place + lane(WarpShare::run), weights[row][pair]);
      }
    }
    builder_.warp_barrier();
    const auto vectors = static_cast<int>(sums[0].size());
    for (int first = 0; first < vectors; first += most_vectors) {
      add_vectors(factor, first, std::min(most_vectors, vectors - first), sums);
    }
  }

 private:
  void add_vectors(const Lines& factor, int first, int count, ThreadTile<Register>& totals) const {
    const AccumulatorTile sums(builder_, chunk_, warp_.thread_rows(), count);
    const auto add_chunk = [&](const Index& step) {
      const Index k = step * chunk_.lanes;
      core::Vector<Register> left;
      for (int row = 0; row < warp_.thread_rows(); ++row) {
        left.push_back(builder_.load(weights_.memory, weights_.offset(warp_.row(row), k) + lane(chunk_.lanes)));
      }
      for (int each = 0; each < chunk_.lanes; ++each) {
        core::Vector<Register> vectors;
        for (int which = first; which < first + count; ++which) {
          vectors.push_back(factor.tile.read(factor.at, k + each, warp_.start(which, chunk_.lanes)));
        }
        sums.add_products([&](std::int64_t row) { return extract(left[row], each); }, vectors);
      }
    };
    builder_.loop(warp_.columns / chunk_.lanes, add_chunk, Builder::Unrolling::never);
    sums.for_each([&](std::int64_t row, std::int64_t which, const Local& sum) {
      totals[row][first + which] = totals[row][first + which] + sum.get();
    });
  }

  Builder& builder_;
  WarpShare warp_;
  Type chunk_;
  SwizzledTile weights_;
};

}  // namespace smelt::schedule::gpu

// The main loop of a GEMM in fused multiply-adds:
//
//   fetch both operands' first tiles into registers
//   for each tile of K:
//     publish the fetched tiles in shared memory, and start fetching the next
//     multiply the shared tiles into each thread's accumulators
#pragma once

#include "smelt/schedule/accumulator_tile.hpp"
#include "smelt/schedule/gpu/gemm/resources.hpp"
#include "smelt/schedule/gpu/gemm/simt_loader.hpp"

namespace smelt::schedule::gpu {

class SimtMainloop {
 public:
  static constexpr int quad = SimtConfig::quad;

  /// Declares the block's threads. A warp is four by eight where it can be, so that it reads the fewest distinct
  /// vectors.
  SimtMainloop(Builder& builder, const Gemm& gemm, const SimtConfig& config)
      : builder_(builder), gemm_(gemm), config_(config) {
    const int across = std::min(n_.threads, 8);
    const int warps_across = n_.threads / across;
    const Index warp = thread / warp_size;
    m_.thread = warp / warps_across * (warp_size / across) + thread % warp_size / across;
    n_.thread = warp % warps_across * across + thread % across;
  }

  void run(const SimtLoader& a, const SimtLoader& b) const {
    const auto multiply = [&](const Index& k_tile) { multiply_tile(a, b, k_tile); };
    a.fetch(0);
    b.fetch(0);
    if (!sums_in_blocks(k_tiles_ * config_.tile.k)) return builder_.loop(k_tiles_, multiply);
    const AccumulatorTile totals = new_accumulators();
    loop_in_blocks(builder_, {k_tiles_, k_tiles_, config_.tile.k}, contraction_block, multiply,
                   [&] { accumulators_.move_to(totals); });
    totals.move_to(accumulators_);
  }

  // The thread's accumulators are so many rows of so many quads. These give their places in the block's tile.
  int rows() const { return config_.thread_m; }
  int quads() const { return n_.quads; }
  Index row_of(std::int64_t row) const { return m_.position(row / quad) + row % quad; }
  Index columns_of(std::int64_t which) const { return n_.position(which) + lane(quad); }
  Register accumulators(int row, int which) const { return accumulators_.at(row, which).get(); }

  void for_each_vector(AccumulatorVisitor visit) const {
    accumulators_.for_each([&](std::int64_t row, std::int64_t which, const Local& vector) {
      visit(row_of(row), columns_of(which), vector.get());
    });
  }

 private:
  /// How the threads share M or N.
  struct Side {
    int threads;
    int quads;  // for each thread
    Index thread = {};

    // A thread's quads are far apart, so that a warp's vectors are contiguous.
    Index position(std::int64_t which) const { return (thread + which * threads) * quad; }

    core::Vector<Register> read(const SimtLoader& loader, const Index& line) const {
      core::Vector<Register> vectors(quads);
      for (int which = 0; which < quads; ++which) vectors[which] = loader.read_quad(line, position(which));
      return vectors;
    }
  };

  AccumulatorTile new_accumulators() const { return {builder_, {gemm_.dtype(), quad}, config_.thread_m, n_.quads}; }

  void multiply_tile(const SimtLoader& a, const SimtLoader& b, const Index& k_tile) const {
    const std::int64_t steps = config_.tile.k;
    const Index first_line = k_tile % 2 * steps;
    a.publish(first_line);
    b.publish(first_line);
    builder_.barrier();
    builder_.when(Mask().require_within(k_tile + 1, k_tiles_), [&] {
      const Index next = builder_.let(k_tile + 1, k_tiles_);
      a.fetch(next);
      b.fetch(next);
    });
    // Unrolled whole, f64 would spill: ptxas starts all the loads at once.
    const std::int64_t at_once = gemm_.dtype() == DType::f64 ? 2 : steps;
    const auto multiply_lines = [&](const Index& run) {
      for (std::int64_t step = 0; step < at_once; ++step) {
        const Index line = first_line + run * at_once + step;
        const core::Vector<Register> column = m_.read(a, line);
        accumulators_.add_products(
            [&](std::int64_t row) { return extract(column[row / quad], static_cast<int>(row % quad)); },
            n_.read(b, line));
      }
    };
    builder_.loop(steps / at_once, multiply_lines, Builder::Unrolling::never);
  }

  Builder& builder_;
  const Gemm& gemm_;
  const SimtConfig config_;
  const std::int64_t k_tiles_ = gemm_.k_tiles(config_.tile);
  Side m_{config_.tile.m / config_.thread_m, config_.thread_m / quad};
  Side n_{config_.tile.n / config_.thread_n, config_.thread_n / quad};
  const AccumulatorTile accumulators_ = new_accumulators();

 public:
  const Index thread = builder_.thread(m_.threads * n_.threads);
};

}  // namespace smelt::schedule::gpu

// A contraction as an implicit GEMM in fused multiply-adds. One block:
//
//   fetch both factors' first tiles into registers, with their padding and prologues
//   for each tile of depth:
//     publish the fetched tiles in one of two shared buffers, and start fetching the next
//     multiply the shared tiles into each thread's register tile
//   run the epilogue on the registers
#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/gemm/pooling_epilogue.hpp"
#include "smelt/schedule/gpu/gemm/resources.hpp"
#include "smelt/schedule/register_tile.hpp"

namespace smelt::schedule::gpu {

/// A thread's results come in squares of this side, so that it reads shared memory and stores in whole vectors.
inline constexpr int quad = 4;

class FmaWriter {
 public:
  FmaWriter(const Gemm& gemm, const Target& target, const Tiling& tiling)
      : evaluator_(gemm.kernel, target),
        gemm_(gemm),
        tiles_(gemm.depth_tiles(tiling)),
        tiling_(tiling),
        depth_(tiling.tile_depth),
        block_(builder_, gemm, tiling),
        rows_{contraction_.left, contraction_.rows, tiling.tile_rows, tiling.register_rows / quad, block_.row},
        columns_{contraction_.right, contraction_.columns, tiling.tile_columns, tiling.register_columns,
                 block_.column} {}

  Launch write() {
    locate_thread();
    for (Side* side : {&rows_, &columns_}) prepare(*side);

    fetch_tiles(0);
    const auto multiply_tile = [&](const Index& tile) {
      const Index first_line = tile % 2 * depth_;
      publish_tiles(first_line);
      builder_.barrier();
      builder_.when(Mask().require_within(tile + 1, tiles_), [&] { fetch_tiles(builder_.let(tile + 1, tiles_)); });
      // Unrolled whole, f64 would spill: ptxas starts all the loads at once.
      const std::int64_t at_once = dtype_ == DType::f64 ? 2 : depth_;
      builder_.loop(
          depth_ / at_once, [&](const Index& run) { multiply_lines(first_line + run * at_once, at_once); },
          Builder::Unrolling::never);
    };
    const bool has_blocks = sums_in_blocks(tiles_ * depth_);
    if (has_blocks) {
      const RegisterSums totals = new_sums();
      loop_in_blocks(builder_, {tiles_, tiles_, depth_}, contraction_block, multiply_tile,
                     [&] { sums_.move_to(totals); });
      totals.move_to(sums_);
    } else {
      builder_.loop(tiles_, multiply_tile);
    }
    gemm_.pooling ? pool_results() : store_epilogue();
    Launch launch =
        evaluator_.finish(core::format("{}x{}x{} in shared memory, {}x{} in registers, blocks of {}", rows_.extent,
                                       columns_.extent, depth_, quad * rows_.quads, quad * columns_.quads, threads_));
    // Left to choose, ptxas spills in a small block to fit one more.
    launch.function.takes_all_registers |= threads_ <= 128 || has_blocks;
    return launch;
  }

 private:
  /// One factor, and the axes of the result that only it depends on.
  struct Side {
    fuse::TermId factor;
    const Variables& axes;
    int extent;   // of the tile
    int quads;    // for each thread
    Index first;  // the tile's first position

    Index seat = {};  // this thread's place among the `threads()` along this side
    int shared = 0;
    int lanes = 1;
    bool is_along_depth = false;  // whether neighbouring threads fetch neighbours in depth
    core::Vector<Local> fetched = {};

    int threads() const { return extent / (quad * quads); }
    // A spare vector a row spreads the stores of a tile that was fetched along depth over the banks.
    std::int64_t pitch() const { return extent + quad; }
    // A thread's quads are far apart, so that a warp's vectors are contiguous.
    Index position(std::int64_t which) const { return (seat + which * threads()) * quad; }
  };

  /// What a thread fetches in one turn.
  struct Slot {
    Index position;
    Index depth;
    Mask exists;
  };

  RegisterSums new_sums() { return {builder_, {dtype_, quad}, std::int64_t{quad} * rows_.quads, columns_.quads}; }

  /// A warp is four threads by eight where it can be, so that it reads the fewest distinct vectors.
  void locate_thread() {
    thread_ = builder_.thread(threads_);
    const int across = std::min(columns_.threads(), 8);
    const int warps_across = columns_.threads() / across;
    const Index warp = thread_ / warp_size;
    rows_.seat = warp / warps_across * (warp_size / across) + thread_ % warp_size / across;
    columns_.seat = warp % warps_across * across + thread_ % across;
  }

  bool is_pooled(const Side& side) const { return gemm_.pooling && &side == &rows_; }

  /// Fetches along whichever way the factor is contiguous, in vectors if those are aligned and never partly masked.
  void prepare(Side& side) {
    if (const fuse::Term* load = source_of(evaluator_.kernel, side.factor)) {
      const auto step = [&](Variable axis) { return std::abs(fuse::first_step(load->index, axis)); };
      side.is_along_depth = step(contraction_.depth.back()) < step(side.axes.back());
      const Variable axis = side.is_along_depth ? contraction_.depth.back() : side.axes.back();
      const bool are_neighbours = side.is_along_depth || !is_pooled(side);
      if (are_neighbours && reads_vectors(evaluator_.kernel, *load, axis, quad, false)) side.lanes = quad;
    }
    side.shared = builder_.scratch(dtype_, side.pitch() * depth_ * std::min<std::int64_t>(tiles_, 2));
    const std::int64_t turns = core::ceil_div(side.extent * depth_, side.lanes * threads_);
    side.fetched = builder_.zeroed_locals(turns, {dtype_, side.lanes});
  }

  Slot slot_of(const Side& side, std::size_t turn) const {
    const Index vector = thread_ + static_cast<std::int64_t>(turn) * threads_;
    const Mask exists = Mask().require_within(vector, side.extent * depth_ / side.lanes);
    // Along the depth, eight lines at a time: the spare vectors spread no more than that over the banks.
    const std::int64_t run = (side.is_along_depth ? 8 : side.extent) / side.lanes;
    const Index along = vector % run * side.lanes + lane(side.lanes);
    if (!side.is_along_depth) return {along, vector / run, exists};
    return {vector / run % side.extent, vector / run / side.extent * 8 + along, exists};
  }

  void fetch_tiles(const Index& tile) {
    for (const Side* side : {&rows_, &columns_}) {
      for (std::size_t turn = 0; turn < side->fetched.size(); ++turn) {
        const Slot slot = slot_of(*side, turn);
        const int lanes = side->is_along_depth ? 1 : side->lanes;
        const Point line = is_pooled(*side)
                               ? block_.at_row(builder_, slot.position)
                               : block_.batch.at(side->axes, opaque(builder_, side->first + slot.position, lanes));
        const Point point = gemm_.at_depth(line, block_.depth + tile * depth_ + slot.depth);
        builder_.when(slot.exists, [&] { side->fetched[turn].set(factor_at(evaluator_, gemm_, side->factor, point)); });
      }
    }
  }

  void publish_tiles(const Index& first_line) {
    for (const Side* side : {&rows_, &columns_}) {
      for (std::size_t turn = 0; turn < side->fetched.size(); ++turn) {
        const Slot slot = slot_of(*side, turn);
        builder_.store(side->shared, (first_line + slot.depth) * side->pitch() + slot.position,
                       side->fetched[turn].get(), slot.exists);
      }
    }
  }

  core::Vector<Register> read_quads(const Side& side, const Index& line) {
    core::Vector<Register> quads(side.quads);
    for (int which = 0; which < side.quads; ++which) {
      quads[which] = builder_.load(side.shared, side.position(which) + lane(quad) + line * side.pitch());
    }
    return quads;
  }

  void multiply_lines(const Index& first_line, std::int64_t count) {
    for (std::int64_t depth = 0; depth < count; ++depth) {
      const core::Vector<Register> left = read_quads(rows_, first_line + depth);
      sums_.add_products([&](std::int64_t row) { return extract(left[row / quad], static_cast<int>(row % quad)); },
                         read_quads(columns_, first_line + depth));
    }
  }

  void pool_results() {
    PoolWriter writer(evaluator_, gemm_, tiling_, block_);
    sums_.for_each([&](std::int64_t row, std::int64_t which, const Local& sum) {
      writer.keep(rows_.position(row / quad) + row % quad, columns_.position(which) + lane(quad), sum.get());
    });
    writer.pool(thread_);
  }

  void store_epilogue() {
    for (int row = 0; row < quad * rows_.quads; ++row) {
      const Index position = rows_.first + rows_.position(row / quad) + row % quad;
      builder_.when(Mask().require_within(position, volume(rows_.axes)), [&] {
        const Point line = block_.batch.at(rows_.axes, builder_.let(position, volume(rows_.axes)));
        for (int which = 0; which < columns_.quads; ++which) {
          Point point =
              line.at(columns_.axes, opaque(builder_, columns_.first + columns_.position(which) + lane(quad), quad));
          point.results.push_back(sums_.at(row, which).get());
          evaluator_.store(point);
        }
      });
    }
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const Gemm& gemm_;
  const fuse::Contraction& contraction_ = gemm_.contraction;
  const DType dtype_ = evaluator_.dtype_of(evaluator_.kernel.stages[0]);
  const std::int64_t tiles_;
  const Tiling& tiling_;
  const std::int64_t depth_;
  const BlockTile block_;
  Side rows_;
  Side columns_;
  const int threads_ = rows_.threads() * columns_.threads();
  Index thread_;
  const RegisterSums sums_ = new_sums();
};

}  // namespace smelt::schedule::gpu

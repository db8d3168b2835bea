// One of a GEMM's two operands, as the tile loaders of tensor cores see it.
#pragma once

#include "smelt/schedule/gpu/gemm/block_tile.hpp"
#include "smelt/schedule/gpu/gemm/operand_routes.hpp"

namespace smelt::schedule::gpu {

struct GemmOperand {
  GemmOperand(const Gemm& whole, TileShape tile, fuse::Operand operand)
      : gemm(whole), which(operand), extent(is_a() ? tile.m : tile.n), tile_k(tile.k) {}

  bool is_a() const { return which == fuse::Operand::a; }

  /// Where a position of its tile is on its own side.
  Index on_side(Builder& builder, const BlockTile& block, const Index& position) const {
    return is_a() ? block.row(builder, position) : block.n + position;
  }

  /// The chunk that starts at some element of a line of the tile, in one of a block's tiles of K.
  Point chunk_at(Builder& builder, const BlockTile& block, const Index& k_tile, const Index& line,
                 const Index& element) const {
    const Index elements = element + lane(chunk);
    const Index& position = route.is_k_major ? line : elements;
    return gemm.at_k(block.batch.at(axes, on_side(builder, block, position)),
                     block.k + k_tile * tile_k + (route.is_k_major ? elements : line));
  }

  /// Starts to copy such a chunk to shared memory.
  void copy_chunk(Evaluator& evaluator, const Point& point, int memory, const Index& place) const {
    const fuse::Term& load = route.load.value();
    Builder& builder = evaluator.builder;
    const Mask within_k = point.within(gemm.contraction().k);
    const auto copy = [&] {
      Request source = evaluator.locate(load, point);
      builder.cp_async(memory, place, evaluator.memory_of(load.parameter), source.offset, source.mask.require(within_k),
                       has_short_lines());
    };
    if (!route.fill) return copy();
    const auto at_start = [&](const Mask& mask) { return mask.substitute(point.positions).substitute({lane(1), 0}); };
    const Mask counts = at_start(route.fill->counts).require(within_k.substitute({lane(1), 0}));
    const Register fill = or_else(counts, evaluator.value(route.fill->value, point), 0);
    builder.when(at_start(route.fill->inside), copy, [&] { builder.store(memory, place + lane(chunk), fill); });
  }

  /// Whether a cache line holds chunks of several taps, as in a stem or a narrow group. L1 then serves the later ones.
  bool has_short_lines() const {
    const Variables& lines = route.is_k_major ? gemm.contraction().k : axes;
    return lines.size() > 1 && lines.back().extent < 8 * chunk;
  }

  const Gemm& gemm;
  const fuse::Operand which;
  const std::int64_t extent;  // of its tile, on its own side
  const std::int64_t tile_k;
  const fuse::TermId term = gemm.contraction().term(which);
  const Variables& axes = gemm.contraction().side(which);
  const Route route = route_of(gemm, which).value();
  const DType dtype = gemm.dtype(which);
  const int chunk = gemm.chunk();
};

}  // namespace smelt::schedule::gpu

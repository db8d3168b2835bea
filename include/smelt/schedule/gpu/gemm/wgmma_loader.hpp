// The tile loader of `wgmma`: from global memory into a ring of tiles with the 128-byte swizzle. TMA copies a tile
// where it can. Otherwise a warpgroup gathers it, 16 bytes at a time.
#pragma once

#include "smelt/schedule/gpu/gemm/tensor_source.hpp"

namespace smelt::schedule::gpu {

/// A tile is a run of panels, each 64 rows or columns by 128 bytes of K, whichever of those its lines run along.
class WgmmaLoader {
 public:
  WgmmaLoader(Evaluator& evaluator, const Gemm& gemm, TileShape tile, fuse::Operand operand, int stages)
      : evaluator_(evaluator),
        operand_(gemm, tile, operand),
        memory_(builder_.scratch(operand_.dtype, stages * elements_)) {
    if (std::optional<TensorAccess> access = tensor_access(operand_))
      source_.emplace(evaluator, operand_.route.load->parameter, std::move(*access));
  }

  bool gathers() const { return !source_; }
  const char* name() const { return gathers() ? "cp.async" : source_->map().is_im2col() ? "TMA im2col" : "TMA"; }

  /// What TMA brings for each tile.
  int copied_bytes() const { return gathers() ? 0 : static_cast<int>(operand_.extent * target::swizzled_line_bytes); }

  void prefetch_map() const {
    if (source_) source_->prefetch_map();
  }

  /// The many small boxes of gathered rows would take one thread too long, and too many registers.
  int copiers() const { return source_ && operand_.is_a() && operand_.gemm.row_run > 0 && boxes() % 4 == 0 ? 4 : 1; }

  /// Has TMA fill a stage with a tile of K, and count its bytes on that stage's mbarrier. Each copier does its share.
  void copy(const BlockTile& block, const Index& k_tile, const Index& stage, int mbarriers,
            const Index& copier = 0) const {
    if (!source_) return;
    for (std::int64_t box = 0; box < boxes(); box += copiers()) {
      const Index position = (copier + box) * source_->map().box[1];
      source_->copy(block.batch.positions, operand_.on_side(builder_, block, position),
                    block.k + k_tile * operand_.tile_k, address(stage, position), mbarriers, stage);
    }
  }

  /// The same by asynchronous copies, in each thread of a warpgroup.
  void gather(const BlockTile& block, const Index& k_tile, const Index& stage, const Index& thread) const {
    if (source_) return;
    constexpr int chunks_a_line = 8;
    const Index chunk = thread % chunks_a_line;
    const Index swizzled = swizzled_chunk(builder_, chunk, thread / chunks_a_line);
    for (std::int64_t first = 0; first < operand_.extent; first += warpgroup_size / chunks_a_line) {
      const std::int64_t panel = operand_.route.is_k_major ? 0 : first / operand_.tile_k * operand_.tile_k;
      const Index line = thread / chunks_a_line + first;
      const Point point = operand_.chunk_at(builder_, block, k_tile, line - panel, chunk * operand_.chunk + panel);
      operand_.copy_chunk(evaluator_, point, memory_,
                          stage * elements_ + line * operand_.tile_k + swizzled * operand_.chunk);
    }
  }

  /// The tile in a stage, from a position that starts a panel.
  ir::WgmmaOperand tile(const Index& stage, const Index& position) const {
    return {builder_.tile_descriptor(address(stage, position), 64), !operand_.route.is_k_major};
  }

 private:
  std::int64_t boxes() const { return operand_.extent / source_->map().box[1]; }

  Index address(const Index& stage, const Index& position) const {
    return builder_.shared_address(memory_, stage * elements_ + position * operand_.tile_k);
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const GemmOperand operand_;
  const std::int64_t elements_ = operand_.extent * operand_.tile_k;  // in a stage
  const int memory_;
  std::optional<TensorSource> source_;
};

}  // namespace smelt::schedule::gpu

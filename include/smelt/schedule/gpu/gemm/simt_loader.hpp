// The tile loader of a GEMM in fused multiply-adds. It fetches a tile into registers, with its padding and prologue,
// and later publishes it in one of two shared buffers, each of which has a line for each step of K.
#pragma once

#include "smelt/schedule/gpu/gemm/block_tile.hpp"

namespace smelt::schedule::gpu {

class SimtLoader {
 public:
  /// It fetches along whichever way the operand is contiguous, in vectors if those are aligned and never partly masked.
  SimtLoader(Evaluator& evaluator, const Gemm& gemm, TileShape tile, const BlockTile& block, fuse::Operand operand,
             Index thread)
      : evaluator_(evaluator),
        gemm_(gemm),
        block_(block),
        operand_(operand),
        extent_(operand == fuse::Operand::a ? tile.m : tile.n),
        tile_k_(tile.k),
        thread_(std::move(thread)) {
    if (const fuse::Term* load = source_of(gemm.kernel, term_)) {
      const Variable k = gemm.contraction().k.back();
      const auto step = [&](Variable axis) { return std::abs(fuse::first_step(load->index, axis)); };
      is_k_major_ = step(k) < step(axes_.back());
      const bool are_neighbours = is_k_major_ || !gathers_rows();
      if (are_neighbours && reads_vectors(gemm.kernel, *load, is_k_major_ ? k : axes_.back(), quad, false))
        lanes_ = quad;
    }
    shared_ = builder_.scratch(gemm.dtype(), pitch() * tile_k_ * std::min<std::int64_t>(gemm.k_tiles(tile), 2));
    const std::int64_t turns = core::ceil_div(extent_ * tile_k_, lanes_ * thread_.range().size());
    fetched_ = builder_.zeroed_locals(turns, {gemm.dtype(), lanes_});
  }

  void fetch(const Index& k_tile) const {
    const Index& first = operand_ == fuse::Operand::a ? block_.m : block_.n;
    for (std::size_t turn = 0; turn < fetched_.size(); ++turn) {
      const Share share = share_in(turn);
      const Point line =
          gathers_rows() ? block_.at_row(builder_, share.position)
                         : block_.batch.at(axes_, opaque(builder_, first + share.position, is_k_major_ ? 1 : lanes_));
      const Point point = gemm_.at_k(line, block_.k + k_tile * tile_k_ + share.k);
      builder_.when(share.exists, [&] { fetched_[turn].set(operand_at(evaluator_, term_, point)); });
    }
  }

  void publish(const Index& first_line) const {
    for (std::size_t turn = 0; turn < fetched_.size(); ++turn) {
      const Share share = share_in(turn);
      builder_.store(shared_, (first_line + share.k) * pitch() + share.position, fetched_[turn].get(), share.exists);
    }
  }

  Register read_quad(const Index& line, const Index& position) const {
    return builder_.load(shared_, position + lane(quad) + line * pitch());
  }

 private:
  static constexpr int quad = SimtConfig::quad;

  /// What a thread fetches in one turn.
  struct Share {
    Index position;
    Index k;
    Mask exists;
  };

  bool gathers_rows() const { return block_.gathered != nullptr && operand_ == fuse::Operand::a; }

  /// A spare vector a line spreads the stores of a K-major tile over the banks.
  std::int64_t pitch() const { return extent_ + quad; }

  Share share_in(std::size_t turn) const {
    const Index vector = thread_ + static_cast<std::int64_t>(turn) * thread_.range().size();
    const Mask exists = Mask().require_within(vector, extent_ * tile_k_ / lanes_);
    // Along K, eight lines at a time: the spare vectors spread no more than that over the banks.
    const std::int64_t run = (is_k_major_ ? 8 : extent_) / lanes_;
    const Index along = vector % run * lanes_ + lane(lanes_);
    if (!is_k_major_) return {along, vector / run, exists};
    return {vector / run % extent_, vector / run / extent_ * 8 + along, exists};
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const Gemm& gemm_;
  const BlockTile& block_;
  const fuse::Operand operand_;
  const fuse::TermId term_ = gemm_.contraction().term(operand_);
  const Variables& axes_ = gemm_.contraction().side(operand_);
  const std::int64_t extent_;  // of the tile
  const std::int64_t tile_k_;
  const Index thread_;
  bool is_k_major_ = false;  // neighbouring threads fetch neighbours in K
  int lanes_ = 1;
  int shared_ = 0;
  core::Vector<Local> fetched_;
};

}  // namespace smelt::schedule::gpu

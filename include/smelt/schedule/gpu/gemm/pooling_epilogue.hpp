// The end of a contraction that is pooled in the same launch. Once its operands' tiles are done with, a block:
//
//   runs the contraction's epilogue on its accumulators, into the shared memory that those had
//   deals out the tile's results, a vector of channels to a thread, and folds each one's window from there
#pragma once

#include "smelt/schedule/gpu/gemm/block_tile.hpp"

namespace smelt::schedule::gpu {

/// The length of a shared row of pooled values. The spare ones put neighbouring rows in different banks.
inline std::int64_t pooled_pitch(const Gemm& gemm, TileShape tile, DType dtype) {
  return tile.n + (!gemm.is(MatrixInstruction::Kind::fma) || size_of(dtype) < 4 ? 8 : 4);
}

/// Stands for the index of the pooling's load, which is known only with the tile.
inline constexpr Variable place_in_tile{INT32_MAX - 2, 1 << 20};

class PoolingEpilogue {
 public:
  PoolingEpilogue(Evaluator& evaluator, const Gemm& gemm, TileShape tile, const BlockTile& block)
      : evaluator_(evaluator), gemm_(gemm), tile_(tile), block_(block) {
    builder_.barrier();
    builder_.recycle_scratch();
    shared_ = builder_.scratch(dtype_, tile.m * pitch_);
    evaluator.redirect(passed_.parameter, shared_, 0);
  }

  /// Finishes the accumulators at a row and some columns of the tile.
  void keep(const Index& row, const Index& columns, Register accumulators) {
    Point point = block_.at_row(builder_, row).at(gemm_.contraction().n, block_.n + columns);
    point.results.push_back(accumulators);
    builder_.store(shared_, row * pitch_ + columns, evaluator_.value(passed_.value, point));
  }

  /// Neighbouring threads run along whichever way the result is contiguous.
  void pool(const Index& thread) {
    const int lanes = lanes_dividing(Variables(1, pooling_.channel), builder_.target().lanes(dtype_));
    const std::int64_t vectors = tile_.n / lanes;
    // Along the positions, an even stride would leave every other chunk of the banks unused. Pairs fill those.
    const std::int64_t across_positions = pooling_.axes.back().window.stride % 2 == 0 ? 2 : 1;
    const Variable low{place_in_tile.id, stores_[0].offset.stride(pooling_.channel) == 1 ? vectors : across_positions};
    const Variable high{pooling_.channel.id, vectors / low.extent};
    Variables items = pooling_.results();
    items.insert(items.begin(), high);
    items.push_back(low);
    const std::int64_t threads = thread.range().size();
    builder_.barrier();
    builder_.loop(
        core::ceil_div(volume(items), threads),
        [&](const Index& turn) {
          const Index item = turn * threads + thread;
          builder_.when(Mask().require_within(item, volume(items)), [&] {
            const Bindings within = Bindings().bind_digits(items, builder_.let(item, volume(items)));
            pool_vector(within, *within.find(high) * low.extent + *within.find(low), lanes);
          });
        },
        Builder::Unrolling::never);
  }

 private:
  void pool_vector(const Bindings& within, const Index& vector, int lanes) {
    const Variables positions = pooling_.positions();
    const Index channels = block_.n / lanes + vector;
    Mask exists = Mask().require_within(channels, pooling_.channel.extent / lanes);
    Index row;
    for (std::size_t axis = 0; axis < positions.size(); ++axis) {
      const Sliding& window = pooling_.axes[axis].window;
      exists.require_within(block_.corner[axis] + *within.find(window.row), window.row.extent);
      row = row * positions[axis].extent + window.position().substitute(within);
    }
    builder_.when(exists, [&] {
      Point point =
          Point().at(pooling_.channel, builder_.let(channels, pooling_.channel.extent / lanes) * lanes + lane(lanes));
      for (std::size_t axis = 0; axis < positions.size(); ++axis) {
        const Variable result = pooling_.axes[axis].window.row;
        point = point.at(result, builder_.let(block_.corner[axis] + *within.find(result), result.extent));
      }
      point.results = {Register(), fold(point, row * pitch_ + vector * lanes + lane(lanes), lanes)};
      store(point);
    });
  }

  /// `place` is where the taps lie in shared memory.
  Register fold(const Point& point, const Index& place, int lanes) {
    const fuse::Stage& stage = kernel_.stages[1];
    Accumulators totals(builder_);
    evaluator_.start(stage, lanes, totals);
    for (std::int64_t tap = 0; tap < volume(stage.axes); ++tap) {
      Point here = point.at(stage.axes, tap);
      here.positions.bind(place_in_tile, place.substitute(Bindings().bind_digits(stage.axes, tap)));
      evaluator_.accumulate(stage, here, totals[0]);
    }
    return totals.result(0);
  }

  void store(const Point& point) {
    core::Vector<Register> values;
    for (std::size_t i = 0; i + 1 < stores_.size(); ++i) values.push_back(evaluator_.value(stores_[i].value, point));
    for (std::size_t i = 0; i < values.size(); ++i) evaluator_.store(stores_[i], point, values[i]);
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const Gemm& gemm_;
  const TileShape tile_;
  const BlockTile& block_;
  const fuse::Kernel& kernel_ = gemm_.kernel;
  const Pooling& pooling_ = gemm_.pooling.value();
  const core::Vector<fuse::Store>& stores_ = kernel_.stages.back().stores;
  const fuse::Store& passed_ = stores_.back();
  const DType dtype_ = kernel_.parameters[passed_.parameter].dtype;
  const std::int64_t pitch_ = pooled_pitch(gemm_, tile_, dtype_);
  int shared_ = 0;
};

}  // namespace smelt::schedule::gpu

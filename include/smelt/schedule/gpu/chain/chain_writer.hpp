// Writes a chain as one function, in which a block takes a tile:
//
//   for each slice of channels:
//     multiply the rows of the first GEMM that the tile needs, and run its epilogue into shared memory
//     run the window from there
//   multiply the window's results, which are in shared memory too, if there is a last GEMM
//
// The values that pass are rounded as if they had been stored.
#pragma once

#include "smelt/schedule/gpu/chain/tile_window.hpp"
#include "smelt/schedule/gpu/gemm/kernels.hpp"

namespace smelt::schedule::gpu {

/// Has the rows of the tiles that a kernel reads, and of any that it writes, start so far apart.
inline void set_pitches(fuse::Kernel& kernel, std::int64_t channels, std::int64_t read, std::int64_t written) {
  const auto set = [&](Index& offset, std::int64_t pitch) { offset = offset / channels * pitch + offset % channels; };
  for (fuse::Term& term : kernel.terms) {
    if (reads_tile(kernel, term)) set(term.index, read);
  }
  if (kernel.result().is_tile) set(kernel.stages.back().stores[0].offset, written);
}

inline ChainPlan with_pitches(ChainPlan plan) {
  const std::int64_t kept_pitch = plan.last ? plan.kept_pitch() : 0;
  set_pitches(plan.window, plan.channel.extent, plan.slice_pitch(), kept_pitch);
  if (plan.last) set_pitches(plan.last->kernel, plan.channel.extent, kept_pitch, 0);
  return plan;
}

class ChainWriter {
 public:
  ChainWriter(ChainPlan plan, const Target& target)
      : plan_(with_pitches(std::move(plan))), first_(plan_.first.kernel, target), window_(plan_.window, first_) {
    if (plan_.last) last_.emplace(plan_.last->kernel, first_);
  }

  Launch write() {
    if (const auto* wgmma = std::get_if<WgmmaConfig>(&plan_.first_config)) return write_persistent(*wgmma);
    const Bindings task = task_among(builder_, tasks());
    const Point tile = Point().with(plan_.chain->tiles, task);
    const TileWindow window(window_, plan_, builder_.thread(threads_of(plan_.first_config)));
    plan_.last ? run_all(tile, window) : run_slice(tile, window, *task.find(slice_));

    std::string summary = describe(plan_.first, plan_.first_config) + describe_windows(window.results());
    if (plan_.last) summary += core::format("; then their GEMM, {}", describe(*plan_.last, plan_.last_config));
    Launch launch = first_.finish(std::move(summary));
    launch.function.takes_all_registers |= plan_.last || needs_all_registers(plan_.first, plan_.first_config) ||
                                           plan_.window.sums_products(plan_.window.stages[0]);
    return launch;
  }

 private:
  Variables tasks() const {
    Variables axes = plan_.chain->tiles;
    axes.push_back(slice_);
    return axes;
  }

  static std::string describe_windows(const Variables& results) {
    return core::format("; then {} windows from shared memory", describe_tile(results));
  }

  /// The slice has shared memory of its own, so that the producer can fill the ring while the window runs.
  Launch write_persistent(const WgmmaConfig& config) {
    PersistentKernel kernel(first_, plan_.first, config, volume(tasks()), plan_.slice_bytes());
    const int shared = allocate_slice();
    const auto task_at = [&](const Index& number) { return Point().at(tasks(), number); };
    const auto locate = [&](const Index& number) {
      const Point task = task_at(number);
      return block_tile(task, *task.positions.find(slice_));
    };
    Variables results;
    kernel.run(locate, [&] {
      const TileWindow window(window_, plan_, builder_.let(kernel.thread, threads_of(config)));
      results = window.results();
      kernel.for_each_tile(locate, [&](const Index& number, const BlockTile& block) {
        const core::Vector<Register> accumulators = kernel.mainloop.multiply(block);
        builder_.warpgroup_barrier(0, config.consumers);
        store_slice(block, shared,
                    [&](AccumulatorVisitor visit) { kernel.mainloop.for_each_vector(accumulators, visit); });
        builder_.warpgroup_barrier(0, config.consumers);
        window.run(Point().with(plan_.chain->tiles, task_at(number).positions), block.n);
      });
    });
    return kernel.finish(describe_windows(results));
  }

  void run_all(const Point& tile, const TileWindow& window) {
    const int passed = plan_.window.stages.back().stores[0].parameter;
    const int kept = builder_.scratch(plan_.window.result().dtype, plan_.results() * plan_.kept_pitch());
    builder_.keep_scratch();
    window_.redirect(passed, kept, 0);
    last_->redirect(passed, kept, 0);
    repeat(plan_.slices(), [&](const Index& slice) { run_slice(tile, window, slice); });

    const Gemm& gemm = *plan_.last;
    const TileShape shape = tile_of(plan_.last_config);
    const std::int64_t n_tiles = core::ceil_div(volume(gemm.contraction().n), shape.n);
    repeat(gemm.result_tiles(shape), [&](const Index& turn) {
      multiply_and_store(*last_, gemm, plan_.last_config,
                         BlockTile(gemm, tile, turn / n_tiles * shape.m, turn % n_tiles * shape.n));
    });
  }

  /// Each turn may overwrite all the shared memory that is not kept.
  void repeat(std::int64_t turns, Builder::LoopBody body) {
    const bool is_first = !std::exchange(has_started_, true);
    const auto take_turn = [&](const Index& turn) {
      if (turns > 1 || !is_first) builder_.barrier();
      builder_.recycle_scratch();
      body(turn);
    };
    builder_.loop(turns, take_turn, Builder::Unrolling::never);
  }

  BlockTile block_tile(const Point& tile, const Index& slice) const {
    BlockTile block(plan_.first, {}, plan_.chain->row.substitute(tile.positions), slice * plan_.slice());
    block.gathered = &plan_.chain->positions;
    return block;
  }

  int allocate_slice() {
    return builder_.scratch(plan_.slice_dtype(), tile_of(plan_.first_config).m * plan_.slice_pitch());
  }

  /// Runs the first GEMM's epilogue into shared memory, from which the window then reads.
  void store_slice(const BlockTile& block, int shared, core::FunctionRef<void(AccumulatorVisitor)> for_each_vector) {
    const Gemm& gemm = plan_.first;
    const fuse::Store& passed = gemm.kernel.stages.back().stores[0];
    for_each_vector([&](const Index& row, const Index& columns, Register accumulators) {
      Point point = block.at_row(builder_, row).at(gemm.contraction().n, block.n + columns);
      point.results.push_back(accumulators);
      builder_.store(shared, row * plan_.slice_pitch() + columns, first_.value(passed.value, point));
    });
    window_.redirect(passed.parameter, shared, block.n);
  }

  void run_slice(const Point& tile, const TileWindow& window, const Index& slice) {
    const BlockTile block = block_tile(tile, slice);
    run_main_loop(first_, plan_.first, plan_.first_config, block, [&](const auto& mainloop) {
      builder_.barrier();
      builder_.recycle_scratch();
      store_slice(block, allocate_slice(), [&](AccumulatorVisitor visit) { mainloop.for_each_vector(visit); });
    });
    builder_.barrier();
    window.run(tile, block.n);
  }

  const ChainPlan plan_;
  Evaluator first_;
  Evaluator window_;
  std::optional<Evaluator> last_;
  Builder& builder_ = first_.builder;
  const Variable slice_{plan_.chain->tiles.back().id + 1, plan_.last ? 1 : plan_.slices()};
  bool has_started_ = false;
};

}  // namespace smelt::schedule::gpu

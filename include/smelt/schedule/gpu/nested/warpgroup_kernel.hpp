// A nested kernel on `wgmma`. A task is a tile of rows. A producer warpgroup brings their operands, and then fills a
// ring with those of each block of columns that any of them can see. Each consumer has 64 of the rows.
#pragma once

#include "smelt/schedule/gpu/nested/warpgroup_consumer.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::gpu {

class NestedWarpgroupKernel {
 public:
  /// Some block must fit within the config.
  NestedWarpgroupKernel(fuse::Kernel kernel, const Target& target, const NestedConfig& config)
      : kernel_(std::move(kernel)), evaluator_(kernel_, target), block_(plan_.block_within(config).value()) {}

  Launch write() {
    const int consumer_warps = block_.consumers * warpgroup_size / warp_size;
    builder_.when(Mask().require_within(shared_.thread, 1), [&] {
      shared_.turns.initialize();
      shared_.row_ring.set_up(consumer_warps);
      shared_.column_ring.set_up(consumer_warps);
    });
    builder_.barrier();
    // A mask makes the tasks unequal, and the GPU then deals them out better than a fixed order does.
    const std::int64_t tasks = volume(kernel_.outer) * tile_.extent;
    const std::int64_t most_blocks = hidings_.empty() ? builder_.target().processors : tasks;
    const TileScheduler scheduler(builder_, tasks, std::min(tasks, most_blocks));
    specialize_warps(
        builder_, Mask().require_within(shared_.warp, consumer_warps), block_.registers, [&] { consume(scheduler); },
        [&] { produce(scheduler); });

    Launch launch = evaluator_.finish(core::format(
        "{}x{} scores in registers, tensor cores by wgmma, {} stages{}, {} consumers{}", shared_.rows, block_.columns,
        block_.stages, plan_.copies_all() ? " by TMA" : "", block_.consumers, block_.overlaps ? ", overlapped" : ""));
    launch.function.takes_all_registers = true;
    return launch;
  }

 private:
  using TaskBody = core::FunctionRef<void(const TileLines& rows, const Visibility::Blocks& blocks)>;

  /// How many heads start their longest tasks together. More even out the end, but their columns must stay in L2.
  std::int64_t heads_together() const {
    if (hidings_.empty() || builder_.target().is_dynamic) return 1;
    std::int64_t bytes = 0;
    for (const NestOperand& operand : plan_.of_columns)
      bytes += operand.side.extent * operand.along.extent * size_of(plan_.instruction->operands);
    const std::int64_t heads = volume(kernel_.outer);
    std::int64_t count = std::clamp<std::int64_t>(builder_.target().gpu_costs->wgmma.cached_bytes / bytes, 1, heads);
    while (heads % count != 0) --count;
    return count;
  }

  void for_each_task(const TileScheduler& scheduler, TaskBody body) {
    shared_.row_ring.pipeline.start();
    shared_.column_ring.pipeline.start();
    const std::int64_t together = heads_together();
    scheduler.for_each_task([&](const Index& number) {
      const auto [group, turn] = builder_.divide(number / together, tile_.extent);
      const TileLines rows{{digits_of(builder_, kernel_.outer, group * together + number % together)},
                           shared_.visibility.first_row(builder_.place(turn, tile_.extent))};
      body(rows, shared_.visibility.visible_blocks(rows, shared_.thread % warp_size));
    });
  }

  void produce(const TileScheduler& scheduler) {
    const Index warp = shared_.warp % 4;
    const Index thread = shared_.thread % warpgroup_size;
    const bool computes = shared_.row_ring.computes() || shared_.column_ring.computes();
    builder_.when(computes ? Mask() : Mask().require_within(warp, 1), [&] {
      for_each_task(scheduler, [&](const TileLines& rows, const Visibility::Blocks& blocks) {
        shared_.row_ring.fill(rows.task, rows.first, warp, thread);
        const auto fill = [&](const Index& turn) {
          shared_.column_ring.fill(rows.task, shared_.visibility.first_column(blocks.first + turn), warp, thread);
        };
        builder_.loop(blocks.count, fill, Builder::Unrolling::never);
      });
    });
  }

  void consume(const TileScheduler& scheduler) {
    shared_.turns.start(shared_.warp / 4);
    for_each_task(scheduler, [&](const TileLines& rows, const Visibility::Blocks& blocks) {
      WarpgroupConsumer(shared_, rows, blocks).run();
    });
  }

  fuse::Kernel kernel_;
  const fuse::NestRoles roles_{kernel_};
  const core::Vector<Hiding> hidings_ = HidingFinder(kernel_, roles_).run();
  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const WarpgroupPlan plan_{kernel_, roles_, builder_.target()};
  const WarpgroupBlock block_;
  WarpgroupShared shared_{evaluator_,
                          roles_,
                          plan_,
                          block_,
                          {evaluator_, roles_, hidings_, block_.consumers* plan_.instruction->m, block_.columns}};
  const Variable tile_{kernel_.variable_count, core::ceil_div(roles_.rows.extent, shared_.rows)};
};

}  // namespace smelt::schedule::gpu

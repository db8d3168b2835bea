// A ring in shared memory with one side's operands of a nested kernel on `wgmma`. TMA copies each operand that it can,
// and the producer warpgroup computes the others.
#pragma once

#include "smelt/schedule/gpu/gemm/tensor_source.hpp"
#include "smelt/schedule/gpu/nested/warpgroup_plan.hpp"
#include "smelt/schedule/gpu/pipeline.hpp"
#include "smelt/schedule/gpu/warpgroups.hpp"

namespace smelt::schedule::gpu {

/// An operand's tile in each stage. It is a run of panels, so it serves a dot as it is, and a product transposed.
class PanelTile {
 public:
  PanelTile(Evaluator& evaluator, const WarpgroupPlan& plan, const NestOperand& operand, int lines, int stages)
      : length(plan.length(operand)),
        evaluator_(&evaluator),
        operand_(operand),
        lines_(lines),
        memory_(evaluator.builder.scratch(plan.instruction->operands, stages * elements())) {
    if (std::optional<TensorAccess> access = plan.access(operand, lines)) {
      const int parameter = plain_load(evaluator.kernel, operand.term, access->map.dtype)->parameter;
      source.emplace(evaluator, parameter, std::move(*access));
    }
  }

  int copied_bytes() const { return source ? static_cast<int>(elements() * size_of(source->map().dtype)) : 0; }

  /// One thread does this.
  void copy(const TileLines& lines, int mbarriers) const {
    for (std::int64_t feature = 0; source && feature < length; feature += panel_features) {
      const Index address = evaluator_->builder.shared_address(memory_, offset(lines.copy, 0, feature));
      source->copy(lines.task.positions, lines.first, feature, address, mbarriers, lines.copy);
    }
  }

  /// Each thread of a warpgroup does this.
  void compute(const TileLines& lines, const Index& thread) const {
    if (source) return;
    constexpr int chunk = 8;
    Builder& builder = evaluator_->builder;
    const std::int64_t chunks_a_line = length / chunk;
    const auto take_turn = [&](const Index& turn) {
      const Index which = turn * warpgroup_size + thread;
      builder.when(Mask().require_within(which, lines_ * chunks_a_line), [&] {
        const Index line = builder.let(which / chunks_a_line, lines_);
        const Index own = which % chunks_a_line;
        const Index swizzled = swizzled_chunk(builder, own, line);
        builder.store(memory_, offset(lines.copy, line, swizzled * chunk) + lane(chunk),
                      operand_.compute(*evaluator_, operand_.point_at(lines, line, own * chunk, chunk), chunk));
      });
    };
    builder.loop(core::ceil_div(lines_ * chunks_a_line, warpgroup_size), take_turn, Builder::Unrolling::never);
  }

  /// From a line on, with a panel's features for K.
  ir::WgmmaOperand for_dot(const Index& stage, const Index& line, std::int64_t feature) const {
    Builder& builder = evaluator_->builder;
    return {builder.tile_descriptor(builder.shared_address(memory_, offset(stage, line, feature)), lines_)};
  }

  /// With the lines for K.
  ir::WgmmaOperand for_product(const Index& stage) const { return {for_dot(stage, 0, 0).value, true}; }

  std::int64_t length;
  std::optional<TensorSource> source;  // empty if the producer computes it

 private:
  static constexpr int panel_features = WarpgroupPlan::panel_features;

  std::int64_t elements() const { return lines_ * WarpgroupPlan::pitch(operand_); }

  Index offset(const Index& stage, const Index& line, const Index& feature) const {
    return stage * elements() + (feature / panel_features * lines_ + line) * panel_features + feature % panel_features;
  }

  Evaluator* evaluator_;
  NestOperand operand_;
  int lines_;
  int memory_;
};

class OperandRing {
 public:
  /// All rings' tiles must be made before any ring, to be aligned as the swizzle needs.
  static core::Vector<PanelTile> tiles_for(Evaluator& evaluator, const WarpgroupPlan& plan,
                                           const core::Vector<NestOperand>& operands, int lines, int stages) {
    core::Vector<PanelTile> all;
    for (const NestOperand& operand : operands) all.emplace_back(evaluator, plan, operand, lines, stages);
    return all;
  }

  /// A stage also has the value of some `terms` for each line of a `side`.
  OperandRing(Evaluator& evaluator, const core::Vector<PanelTile>& tiles, Variable side,
              const core::Vector<fuse::TermId>& terms, int lines, int stages)
      : pipeline(evaluator.builder, stages), evaluator_(evaluator), tiles_(tiles), side_(side), lines_(lines) {
    for (const PanelTile& tile : tiles) copied_bytes_ += tile.copied_bytes();
    for (const fuse::TermId id : terms)
      vectors_.emplace_back(id, builder_.scratch(computed_as(evaluator.kernel, id), std::int64_t{stages} * lines));
  }

  /// Whether all the producer's warps have work.
  bool computes() const { return computes_tiles() || !vectors_.empty(); }

  /// One thread does this.
  void set_up(int consumer_warps) const {
    pipeline.initialize((copied_bytes_ > 0 ? 1 : 0) + (computes() ? warpgroup_size : 0), consumer_warps);
    for (const PanelTile& tile : tiles_) {
      if (tile.source) tile.source->prefetch_map();
    }
  }

  /// Fills the next stage. `warp` and `thread` count within the producer.
  void fill(const Point& task, const Index& first, const Index& warp, const Index& thread) const {
    pipeline.take_stage([&](const Pipeline::State& state) {
      const TileLines lines{task, first, state.stage};
      const Mask is_first_warp = Mask().require_within(warp, 1);
      // A warp that never arrives could fall a whole phase behind, and would then wait for ever.
      builder_.when(computes() ? Mask() : is_first_warp, [&] { pipeline.await_empty(state); });
      if (copied_bytes_ > 0) builder_.when(is_first_warp, [&] { builder_.elect([&] { copy(lines); }); });
      if (computes()) compute(lines, thread);
    });
  }

  /// The point with the terms' values at some lines of a stage.
  Point with_terms(Point point, const Index& stage, const Index& lines) const {
    for (const auto& [id, memory] : vectors_)
      point.known.emplace_back(id, builder_.load(memory, stage * lines_ + lines));
    return point;
  }

  void release_previous_stage(const Index& lane_id) const {
    if (!vectors_.empty()) builder_.warp_barrier();
    pipeline.release_previous_stage(lane_id);
  }

  Pipeline pipeline;

 private:
  bool computes_tiles() const {
    return std::ranges::any_of(tiles_, [](const PanelTile& tile) { return !tile.source; });
  }

  void copy(const TileLines& lines) const {
    builder_.on_mbarrier({.opcode = Opcode::mbarrier_arrive, .expected_bytes = copied_bytes_}, pipeline.full,
                         lines.copy);
    for (const PanelTile& tile : tiles_) tile.copy(lines, pipeline.full);
  }

  void compute(const TileLines& lines, const Index& thread) const {
    for (const PanelTile& tile : tiles_) tile.compute(lines, thread);
    builder_.when(Mask().require_within(thread, lines_), [&] {
      const Point point = lines.task.at(side_, lines.first + thread);
      for (const auto& [id, memory] : vectors_)
        builder_.store(memory, lines.copy * lines_ + thread, evaluator_.value(id, point));
    });
    if (computes_tiles()) builder_.emit({.opcode = Opcode::fence_proxy_async});
    builder_.on_mbarrier({.opcode = Opcode::mbarrier_arrive}, pipeline.full, lines.copy);
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const core::Vector<PanelTile>& tiles_;
  const Variable side_;
  const int lines_;
  core::Vector<std::pair<fuse::TermId, int>> vectors_;  // each term's memory
  int copied_bytes_ = 0;
};

}  // namespace smelt::schedule::gpu

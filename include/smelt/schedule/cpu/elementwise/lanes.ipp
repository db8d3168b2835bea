// Pointwise, window and column kernels, with the lanes along the last outer axis.
#pragma once

#include "smelt/ir/lanes.hpp"
#include "smelt/schedule/cpu/elementwise/stencil.hpp"
#include "smelt/schedule/cpu/elementwise/sweep.hpp"
#include "smelt/schedule/cpu/reduce/kept_terms.hpp"
#include "smelt/schedule/cpu/schedules.hpp"
#include "smelt/schedule/cpu/scratch.hpp"

namespace smelt::schedule::cpu {

/// A task has a piece of one line, or a stack of short lines, or a vector's width of lines that it will transpose.
class ElementwiseWriter {
 public:
  ElementwiseWriter(const fuse::Kernel& kernel, const Target& target, const ElementwiseConfig& config)
      : kept_(kernel, target.cpu_costs->kept_elements / (4 * target.lanes(DType::f32))),
        evaluator_(kernel_, target),
        stencil_(Stencil::of(kernel_, target)) {
    if (stencil_ && across_ && stencil_->axis != *across_) stencil_.reset();
    lanes_ = choose_lanes(target, config);
    kept_.place(evaluator_, lanes_);
    if (across_) stacked_ = *across_;
    if (stencil_) {
      stacked_ = stencil_->axis;
      block_ = across_ ? lanes_for(stencil_->block, lanes_) : stencil_->block;
    }
    const bool is_sweep = kernel.family == fuse::Family::pointwise && !across_ && lanes_ <= target.lanes(DType::f32);
    if (is_sweep && can_align(kernel, axis_))
      sweep_.emplace(evaluator_, axis_, lanes_, config.streams, reread_bytes() > 0);
    terms_in_a_task_ = scaled(1 << 13, config.task) * block_;
  }

  Launch write() {
    const std::int64_t whole_vectors = sweep_ ? core::ceil_div(axis_.extent, lanes_) : axis_.extent / lanes_;
    const Cut cut = cut_into_tasks(whole_vectors);
    const Point corner = task_in_tile(evaluator_, cut.tasks);
    const Index piece = *corner.positions.find(axis_);
    const Span stack(builder_, stacked_.id < 0 ? 0 : *corner.positions.find(stacked_), cut.blocks, count_blocks());

    const auto for_each_in_piece = [&](VectorVisitor visit) {
      Span(builder_, piece, cut.vectors, whole_vectors).for_each(builder_, [&](const Index& vector) {
        visit(vector * lanes_ + lane(lanes_), 0);
      });
      builder_.when(Mask().require_nonnegative(piece + 1 - builder_.size(cut.tasks.back().extent)),
                    [&] { for_last_lanes(builder_, builder_.size(axis_.extent), lanes_, visit); });
    };
    if (across_) {
      for_each_in_piece(
          [&](const Index& position, const Index& room) { run_transposed(corner, position, room, stack); });
    } else if (sweep_) {
      const Span part(builder_, piece, cut.vectors * lanes_, axis_.extent);
      const Index count = builder_.place(part.count, cut.vectors * lanes_ + 1);
      stack.for_each(builder_,
                     [&](const Index& line) { sweep_->write(corner.at(stacked_, line, 0), part.first, count); });
    } else {
      stack.for_each(builder_, [&](const Index& block) {
        for_each_in_piece(
            [&](const Index& position, const Index& room) { run_block(corner.at(axis_, position, room), block); });
      });
    }
    const std::string windows = stencil_ ? core::format(", {} windows at once", block_) : "";
    const char* manner = across_ ? ", stored transposed" : sweep_ ? sweep_->summary() : "";
    return evaluator_.finish(core::format("{} lanes along an axis of {}{}{}, {} tasks", lanes_, axis_.extent, windows,
                                          manner, volume(cut.tasks)));
  }

 private:
  struct Cut {
    Variables tasks;       // the outer axes, counted in tasks
    std::int64_t vectors;  // of a line, for one task
    std::int64_t blocks;   // of the stack, likewise
  };

  std::int64_t count_blocks() const { return core::ceil_div(stacked_.extent, block_); }

  /// What each line of the stack loads again for one of its elements, as it does a bias along the lanes.
  std::int64_t reread_bytes() const {
    std::int64_t bytes = 0;
    for (const fuse::Term* load : kernel_.loads_of(kernel_.needed_by(kernel_.stages.back()))) {
      if (stacked_.id >= 0 && load->index.depends_on(axis_) && !load->index.depends_on(stacked_))
        bytes += size_of(load->dtype);
    }
    return bytes;
  }

  /// A sweep's piece is short enough that what it loads again stays in the first-level cache.
  std::int64_t vectors_in_a_piece(std::int64_t most) const {
    const std::int64_t bytes = sweep_ ? reread_bytes() * lanes_ : 0;
    return bytes == 0 ? most : std::min(core::ceil_div(builder_.target().cpu_costs->reread_bytes, bytes), most);
  }

  Cut cut_into_tasks(std::int64_t whole_vectors) const {
    const std::int64_t most_vectors =
        core::ceil_div(terms_in_a_task_, lanes_ * (across_ ? lanes_ : block_) * volume(kernel_.stages[0].axes));
    const std::int64_t in_a_piece = std::min(vectors_in_a_piece(most_vectors), core::ceil_div(axis_.extent, lanes_));
    const std::int64_t pieces = std::max<std::int64_t>(core::ceil_div(whole_vectors, in_a_piece), 1);
    const std::int64_t blocks_that_fit = most_vectors / in_a_piece;
    Cut cut{.tasks = kernel_.outer,
            .vectors = std::max<std::int64_t>(core::ceil_div(whole_vectors, pieces), 1),
            .blocks = across_ ? lanes_ / block_ : balanced(count_blocks(), blocks_that_fit)};
    // Lines that interleave in the result share its cache lines, which two threads would take from each other.
    const Index& stored = kernel_.stages.back().stores[0].offset;
    const bool interleaves = stored.stride(stacked_) == 1 && stacked_.extent <= ir::widest_stride;
    if (interleaves && !across_) cut.blocks = count_blocks();
    for (Variable& axis : cut.tasks) {
      if (axis == stacked_) axis.extent = core::ceil_div(count_blocks(), cut.blocks);
    }
    cut.tasks.back().extent = pieces;
    return cut;
  }

  int choose_lanes(const Target& target, const ElementwiseConfig& config) const {
    constexpr std::int64_t shortest_chain = 16;
    const bool is_long = kernel_.family == fuse::Family::column && volume(kernel_.stages[0].axes) > shortest_chain;
    int lanes = lanes_along(kernel_, target, axis_.extent, is_long && !across_ && !stencil_);
    if (kernel_.family == fuse::Family::window && !across_)
      lanes = lanes_of_bytes(kernel_, target, axis_.extent, lanes);
    const bool may_widen =
        !stencil_ || count_loads_by_lane(kernel_, kernel_.needed_by(kernel_.stages[0]), axis_, target) == 0;
    if (may_widen || config.width < 0) lanes = varied_lanes(lanes, axis_.extent, config.width);
    if (kernel_.reductions() > 1 && !is_long && config.width == 0) {
      lanes = overlapping_lanes(kernel_, target, axis_.extent, lanes);
    }
    return across_ ? std::min(lanes, target.lanes(DType::f32)) : lanes;
  }

  /// The points of a block of the stack, with the results of their reductions.
  core::Vector<Point> reduce_block(const Point& line, const Index& block) {
    if (!stencil_) return {evaluator_.run_reductions(line.at(stacked_, block, 0), lanes_)};
    core::Vector<Point> points;
    for (std::int64_t i = 0; i < block_; ++i) {
      const Index position = block * block_ + i;
      points.push_back(line.at(stacked_, position, i == 0 ? 0 : builder_.size(stacked_.extent) - 1 - position));
    }
    return stencil_->fold(evaluator_, points, lanes_);
  }

  void run_block(const Point& line, const Index& block) {
    for (const Point& point : reduce_block(line, block)) evaluator_.run_last_stage(point);
  }

  /// Computes a square of results with lanes along the last outer axis, and stores it with lanes along the stack.
  void run_transposed(const Point& line, const Index& position, const Index& room, const Span& stack) {
    const core::Vector<fuse::Store>& stores = kernel_.stages.back().stores;
    core::Vector<int> squares(stores.size());
    for (std::size_t i = 0; i < stores.size(); ++i) {
      squares[i] = builder_.scratch(computed_as(kernel_, stores[i].value), lanes_ * lanes_);
    }
    builder_.loop(stack.count, [&](const Index& block) {
      Index row = block * block_;
      for (const Point& point :
           reduce_block(line.at(axis_, position, room), builder_.place(stack.first + block, stack.extent))) {
        const core::Vector<Register> values = evaluator_.outputs(point);
        for (std::size_t i = 0; i < values.size(); ++i)
          builder_.store(squares[i], row * lanes_ + lane(lanes_), values[i]);
        row = row + 1;
      }
    });
    const Index first = stack.first * block_;
    for (std::size_t i = 0; i < stores.size(); ++i) {
      const core::Vector<Register> columns = load_transposed(builder_, squares[i], 0, lanes_, lanes_);
      const auto store = [&](const Index& room_across) {
        for (int column = 0; column < lanes_; ++column) {
          const Bindings here(lane(lanes_), column);
          const Point point = line.at(axis_, position.substitute(here), room.substitute(here));
          evaluator_.store(stores[i], point.at(stacked_, first + lane(lanes_), room_across), columns[column]);
        }
      };
      // A masked store is slow on some processors.
      const Index left = builder_.size(stacked_.extent) - first;
      builder_.when(
          Mask().require_nonnegative(left - lanes_), [&] { store(0); }, [&] { store(left - 1 - lane(lanes_)); });
    }
  }

  const KeptTerms kept_;
  const fuse::Kernel& kernel_ = kept_.kernel;
  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  std::optional<Stencil> stencil_;
  std::optional<Sweep> sweep_;
  const Variable axis_ = kernel_.outer.back();
  const std::optional<Variable> across_ = fuse::axis_to_transpose(kernel_, axis_);
  Variable stacked_ = kernel_.outer.size() > 1 ? kernel_.outer.end()[-2] : Variable{-1, 1};
  int lanes_ = 1;
  std::int64_t block_ = 1;  // lines of the stack that are computed together
  std::int64_t terms_in_a_task_ = 0;
};

SMELT_INLINE Launch schedule_elementwise(const fuse::Kernel& kernel, const Target& target, const Config& config) {
  if (!kernel.outer.empty()) return ElementwiseWriter(kernel, target, config_as<ElementwiseConfig>(config)).write();
  Evaluator evaluator(kernel, target);
  evaluator.run_last_stage(evaluator.run_reductions(task_in_tile(evaluator, {}), 1));
  return evaluator.finish("one element");
}

}  // namespace smelt::schedule::cpu

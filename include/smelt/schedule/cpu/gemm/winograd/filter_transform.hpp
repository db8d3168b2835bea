// The right factor in Winograd's algorithm, and the launch that prepares it.
#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/schedule/cpu/gemm/winograd/patches.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

/// The right factor, spread: [batch, panel, product, depth, column].
class SpreadTaps {
 public:
  /// Adds it to the kernel's parameters.
  SpreadTaps(fuse::Kernel& kernel, const fuse::Contraction& contraction, const Filter& filter,
             const RegisterTile& registers)
      : contraction_(contraction),
        filter_(filter),
        registers_(registers),
        slot_(static_cast<int>(kernel.parameters.size())) {
    const core::Vector<fuse::TermId> needed = kernel.needed_by({contraction.right});
    for (const Variable axis : contraction.batch) {
      if (kernel.depends_on(needed, axis)) blocks_.push_back(axis);
    }
    blocks_.push_back({column_.id, count_panels(contraction, registers)});
    const std::int64_t elements = volume(blocks_) * filter.products() * volume(filter.depth) * registers.columns();
    kernel.parameters.push_back(
        {-1, DType::f32, {0, elements - 1}, core::buffer_alignment, contraction.right_is_constant});
  }

  int slot() const { return slot_; }

  /// Where the columns of a panel start. `step` counts along the depth.
  Index offset(Bindings batch, const Index& first_column, const Index& product, const Index& step) const {
    const Index block = ordinal(blocks_, batch.bind(column_, first_column / registers_.columns()));
    return ((block * filter_.products() + product) * volume(filter_.depth) + step) * registers_.columns();
  }

  Launch write(fuse::Kernel kernel, Target target) const {
    constexpr std::int64_t steps_in_a_task = 16;
    kernel.stages.assign(1, {.stores = {{slot_, 0, contraction_.right}}});
    target.is_dynamic = false;
    Evaluator evaluator(kernel, target);
    Builder& builder = evaluator.builder;
    const Variable run = kernel.new_variable(core::ceil_div(volume(filter_.depth), steps_in_a_task));
    Variables digits = blocks_;
    digits.push_back(run);
    const Point corner{task_among(builder, digits)};
    const Index first_column = *corner.positions.find(column_) * registers_.columns();
    Span(builder, *corner.positions.find(run), steps_in_a_task, volume(filter_.depth))
        .for_each(builder, [&](const Index& step) {
          builder.loop(registers_.vectors, [&](const Index& vector) {
            const Index column = vector * registers_.lanes + lane(registers_.lanes);
            const core::Vector<Register> values =
                spread(evaluator, corner.at(filter_.depth, step).at(column_, first_column + column));
            for (std::int64_t product = 0; product < std::ssize(values); ++product) {
              builder.store(evaluator.memory_of(slot_), offset(corner.positions, first_column, product, step) + column,
                            values[product]);
            }
          });
        });
    Launch launch = evaluator.finish("spread the taps");
    launch.work = kernel.parameters[slot_].offsets.size();
    return launch;
  }

 private:
  core::Vector<Register> spread(Evaluator& evaluator, const Point& point) const {
    const Variables taps = filter_.taps();
    core::Vector<Register> values;
    for (std::int64_t position = 0; position < volume(taps); ++position) {
      Point tap = point.at(taps, position);
      for (const Sliding& window : filter_.windows) {
        tap.positions.bind(window.tap, (*tap.positions.find(window.tap) - window.origin()) * window.dilation);
      }
      values.push_back(evaluator.value(contraction_.right, tap));
    }
    return transform_patch(filter_, &ToomCook::spread_taps, values, taps.back().extent);
  }

  const fuse::Contraction& contraction_;
  const Filter& filter_;
  const RegisterTile& registers_;
  const Variable column_ = contraction_.columns[0];
  int slot_;
  Variables blocks_;
};

}  // namespace smelt::schedule::cpu

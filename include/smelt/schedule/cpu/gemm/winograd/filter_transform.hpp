// Winograd's filter transform, which is a launch of its own, and B's tile loader.
#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/schedule/cpu/gemm/tile_loaders.hpp"
#include "smelt/schedule/cpu/gemm/winograd/patches.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

/// The result is [batch, panel, product, k, column].
class FilterTransform {
 public:
  /// Adds it to the kernel's parameters.
  FilterTransform(fuse::Kernel& kernel, const Filter& filter, const MicroTile& micro)
      : contraction_(*kernel.contraction),
        filter_(filter),
        micro_(micro),
        parameter_(static_cast<int>(kernel.parameters.size())) {
    const core::Vector<fuse::TermId> needed = kernel.needed_by({contraction_.b});
    for (const Variable axis : contraction_.batch) {
      if (kernel.depends_on(needed, axis)) blocks_.push_back(axis);
    }
    blocks_.push_back({column_.id, count_panels(contraction_, micro)});
    const std::int64_t elements = volume(blocks_) * filter.products() * volume(filter.k) * micro.nr();
    kernel.parameters.push_back(
        {-1, DType::f32, {0, elements - 1}, core::buffer_alignment, contraction_.b_is_constant});
  }

  /// A row of a panel, for a micro-tile that follows `patches_done` of the task's `patches`.
  core::Vector<Register> vectors(const Task& task, const Index& first_n, const Index& product, const Index& step,
                                 std::int64_t patches, const Index& patches_done) const {
    return load_packed_step(task.builder, task.evaluator.memory_of(parameter_),
                            offset(task.corner.positions, first_n, product, step), micro_, volume(filter_.k), step,
                            patches, patches_done);
  }

  Launch write(fuse::Kernel kernel, Target target) const {
    constexpr std::int64_t steps_in_a_task = 16;
    kernel.stages.assign(1, {.stores = {{parameter_, 0, contraction_.b}}});
    target.is_dynamic = false;
    Evaluator evaluator(kernel, target);
    Builder& builder = evaluator.builder;
    const Variable run = kernel.new_variable(core::ceil_div(volume(filter_.k), steps_in_a_task));
    Variables digits = blocks_;
    digits.push_back(run);
    const Point corner{task_among(builder, digits)};
    const Index first_n = *corner.positions.find(column_) * micro_.nr();
    Span(builder, *corner.positions.find(run), steps_in_a_task, volume(filter_.k))
        .for_each(builder, [&](const Index& step) {
          builder.loop(micro_.vectors, [&](const Index& vector) {
            const Index column = vector * micro_.lanes + lane(micro_.lanes);
            const core::Vector<Register> values =
                transform(evaluator, corner.at(filter_.k, step).at(column_, first_n + column));
            for (std::int64_t product = 0; product < std::ssize(values); ++product) {
              builder.store(evaluator.memory_of(parameter_), offset(corner.positions, first_n, product, step) + column,
                            values[product]);
            }
          });
        });
    Launch launch = evaluator.finish("transform the filter");
    launch.work = kernel.parameters[parameter_].offsets.size();
    return launch;
  }

 private:
  /// Where the columns of a panel start. `step` counts along K.
  Index offset(Bindings batch, const Index& first_n, const Index& product, const Index& step) const {
    const Index block = ordinal(blocks_, batch.bind(column_, first_n / micro_.nr()));
    return ((block * filter_.products() + product) * volume(filter_.k) + step) * micro_.nr();
  }

  core::Vector<Register> transform(Evaluator& evaluator, const Point& point) const {
    const Variables taps = filter_.taps();
    core::Vector<Register> values;
    for (std::int64_t position = 0; position < volume(taps); ++position) {
      Point tap = point.at(taps, position);
      for (const Sliding& window : filter_.windows) {
        tap.positions.bind(window.tap, (*tap.positions.find(window.tap) - window.origin()) * window.dilation);
      }
      values.push_back(evaluator.value(contraction_.b, tap));
    }
    return transform_patch(filter_, &ToomCook::transform_filter, values, taps.back().extent);
  }

  const fuse::Contraction& contraction_;
  const Filter& filter_;
  const MicroTile& micro_;
  const Variable column_ = contraction_.n[0];
  int parameter_;
  Variables blocks_;
};

}  // namespace smelt::schedule::cpu

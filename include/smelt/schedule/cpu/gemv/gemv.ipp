// Products of a few rows with narrow weights, which are read once and expanded in registers. A task stages the rows,
// and takes some panels of columns through each product's main loop and then through the epilogue.
#pragma once

#include "smelt/schedule/cpu/gemv/direct_mainloops.hpp"
#include "smelt/schedule/cpu/gemv/packed_mainloop.hpp"
#include "smelt/schedule/cpu/schedules.hpp"

namespace smelt::schedule::cpu {

SMELT_INLINE bool is_gemv(const fuse::Kernel& kernel, const Target& target) {
  return as_gemv(kernel, target).has_value();
}

inline void finish_panel(const core::Vector<PanelProduct>& products, const Index& panel) {
  const PanelProduct& first = products[0];
  first.builder.loop(first.builder.size(first.gemv.m.extent), [&](const Index& row) {
    first.builder.loop(panel_vectors, [&](const Index& vector) {
      Point point = first.along_n(panel, vector).at(first.gemv.m, row, 0);
      for (const PanelProduct& each : products)
        point.results.push_back(each.sums(row, vector * first.lanes + lane(first.lanes)));
      first.evaluator.run_last_stage(point);
    });
  });
}

inline GemmSchedule write_gemv(Gemv gemv, const Target& target) {
  constexpr std::int64_t tasks_a_thread = 8;
  constexpr std::int64_t most_panels = 8;
  const std::int64_t columns = panel_vectors * target.lanes(DType::f32);
  WeightPacker packer(gemv, columns);
  core::Vector<PackedWeight> weights;
  for (const Product& product : gemv.products)
    weights.push_back(product.expansion ? packer.pack(product) : PackedWeight());

  Evaluator evaluator(gemv.kernel, target);
  Builder& builder = evaluator.builder;
  const std::int64_t panels = core::ceil_div(gemv.n.extent, columns);
  const std::int64_t each = std::clamp<std::int64_t>(panels / (tasks_a_thread * target.processors), 1, most_panels);
  const Span span(builder, builder.task(core::ceil_div(panels, each)), each, panels);
  core::Vector<PanelProduct> products;
  std::string manners;
  for (const Product& product : gemv.products) products.emplace_back(evaluator, gemv, product).stage_a();
  span.for_each(builder, [&](const Index& panel) {
    for (std::size_t which = 0; which < products.size(); ++which) {
      const PanelProduct& task = products[which];
      if (const std::optional<Expansion>& expansion = task.product.expansion) {
        PackedMainloop(task, weights[which], panel).run();
        manners += core::format(", {} bits packed in groups of {}", expansion->bits, expansion->group);
        continue;
      }
      (task.has_lanes_along_k ? multiply_along_k : multiply_along_n)(task, panel);
      manners += task.has_lanes_along_k ? ", read in place along K" : ", read in place along N";
    }
    finish_panel(products, panel);
  });
  return {std::move(packer.packings),
          evaluator.finish(core::format("GEMV of {}x{} a task{}", gemv.m.extent, each * columns, manners))};
}

SMELT_INLINE std::optional<GemmSchedule> schedule_gemv(const fuse::Kernel& kernel, const Target& target) {
  std::optional<Gemv> gemv = as_gemv(kernel, target);
  return gemv ? std::optional(write_gemv(std::move(*gemv), target)) : std::nullopt;
}

}  // namespace smelt::schedule::cpu

// A contraction with its lanes along the rows, for a result that lies that way, as an NCHW image does. It needs no
// transposition, and few columns leave no lane idle. One task:
//
//   stage the left factor's footprint
//   for each panel of columns:   for each line:   for a few vectors of it:
//     sums += vectors of the left * broadcast(packed right), over all the depth
//     run the epilogue on them
#pragma once

#include "smelt/fuse/padding.hpp"
#include "smelt/schedule/cpu/gemm/planar.hpp"
#include "smelt/schedule/cpu/gemm/register_tiles.hpp"
#include "smelt/schedule/cpu/gemm/task_tile.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::cpu {

class PlanarWriter {
 public:
  PlanarWriter(const fuse::Kernel& kernel, const fuse::Contraction& contraction, const Footprint& footprint,
               const RegisterTile& panel, const TaskTile& tile, const Target& target)
      : evaluator_(kernel, target), contraction_(contraction), footprint_(footprint), panel_(panel), tile_(tile) {}

  Launch write() {
    const std::int64_t vectors = core::ceil_div(along_.extent, lanes_);
    const Span span(builder_, box_.spans.back().first / along_.extent, vectors,
                    core::ceil_div(contraction_.rows.back().extent, lanes_));
    const CutLine cut(builder_, span, vectors, most_vectors_);
    footprint_.stage(evaluator_, staged_, box_.corner);
    box_.for_each_panel([&](const Index& first_column) {
      box_.for_each_line(tile_.rows.size() - 1, tile_.rows.size(), [&](const Bindings& line) {
        cut.for_each_tile([&](const Index& first, std::int64_t count) { multiply(first_column, line, first, count); },
                          [&](const Index& first, const Index& count) { finish(first_column, line, first, count); });
      });
    });
    return evaluator_.finish(core::format("lanes along the rows, {}x{} in registers, {}x{} a task", panel_.rows,
                                          panel_.columns(), volume(tile_.rows), tile_.panels * panel_.columns()));
  }

 private:
  Index place_of(const Index& column, const Index& vector) const {
    return (column * most_vectors_ + vector) * lanes_ + lane(lanes_);
  }

  /// It leaves out the steps at which a whole line sees only padding. In a long sum, `end_sums` follows each block.
  void for_each_step(const Bindings& line, Builder::Body end_sums, BindingsVisitor visit) {
    const Variables& depth = contraction_.depth;
    const auto walk = [&](std::size_t level, const Bindings& known, Builder::LoopBody take) {
      const SummingLoop loop{depth[level].extent, depth[level].extent,
                             graph::volume({depth.begin() + level + 1, depth.end()})};
      builder_.when(decided_at(counts_, depth, level, along_).substitute(known),
                    [&] { loop_in_blocks(builder_, loop, contraction_block, take, end_sums); });
    };
    walk_nest(depth, box_.point_at(line).positions, walk, visit);
  }

  void multiply(const Index& first_column, const Bindings& line, const Index& first_vector, std::int64_t vectors) {
    const fuse::Term& packed = evaluator_.kernel.terms[contraction_.right];
    const Index left = footprint_.offset().substitute(Bindings(line).bind(along_, first_vector * lanes_));
    const RegisterTile swapped{.vectors = static_cast<int>(vectors), .lanes = lanes_};
    const RegisterSums sums(builder_, {dtype_, lanes_}, panel_.columns(), vectors);
    const auto place = [&](std::int64_t column, std::int64_t vector) { return place_of(column, vector); };
    const auto end_sums = [&] { sums.move_to(builder_, box_.sums, place); };
    const bool is_deep = volume(contraction_.depth) > contraction_block;
    if (is_deep) sums.store(builder_, box_.sums, place);
    for_each_step(line, end_sums, [&](const Bindings& known) {
      const Index right = packed.index.substitute({contraction_.columns[0], first_column}).substitute(known);
      sums.add_products(
          [&](std::int64_t column) { return builder_.load(evaluator_.memory_of(packed.slot), right + column); },
          load_vectors(builder_, swapped, staged_, left.substitute(known)));
    });
    if (!is_deep) sums.store(builder_, box_.sums, place);
  }

  void finish(const Index& first_column, const Bindings& line, const Index& first_vector, const Index& vectors) {
    const Variable columns = contraction_.columns[0];
    const Variable rows = contraction_.rows.back();
    const Index first = box_.spans.back().first + first_vector * lanes_;
    const Index length =
        builder_.place(graph::min(vectors * lanes_, builder_.size(rows.extent) - first), panel_.rows + 1);
    builder_.loop(graph::min(panel_.columns(), columns.extent - first_column), [&](const Index& column) {
      const Point corner = box_.point_at(line).at(columns, builder_.let(first_column + column, columns.extent), 0);
      for_each_vector(builder_, length, lanes_, [&](const Index& row, const Index& room) {
        Point point = corner.at(rows, first + row, room);
        point.results.push_back(builder_.load(box_.sums, column * panel_.rows + row));
        evaluator_.store(point);
      });
    });
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Contraction& contraction_;
  const Footprint& footprint_;
  const RegisterTile& panel_;
  const TaskTile& tile_;
  const Variable along_ = tile_.rows.back();
  const DType dtype_ = evaluator_.dtype_of(evaluator_.kernel.stages[0]);
  const int lanes_ = builder_.target().lanes(dtype_);
  const std::int64_t most_vectors_ = panel_.rows / lanes_;
  const Mask counts_ = fuse::where_not(evaluator_.kernel, contraction_.left, {});
  TaskBox box_{evaluator_, contraction_, panel_, tile_, panel_.rows};
  const int staged_ = builder_.scratch(dtype_, footprint_.elements() + lanes_);  // the last vector reads past its line
};

/// The register tile, with rows and columns both counted one by one.
inline RegisterTile planar_panel(const fuse::Contraction& contraction, int lanes, const Target& target,
                                 const Tiling& tiling) {
  const std::int64_t vectors =
      target.is_dynamic ? tiling.register_rows
                        : balanced(core::ceil_div(contraction.rows.back().extent, lanes), tiling.register_rows);
  return {contraction.rows.size() - 1, vectors * lanes,
          static_cast<int>(balanced(contraction.columns[0].extent, tiling.register_columns)), 1};
}

SMELT_INLINE bool can_be_planar(const fuse::Kernel& kernel, const fuse::Contraction& contraction,
                                const Target& target) {
  const Variable last = contraction.rows.back();
  const std::int64_t step = kernel.stages.back().stores[0].offset.stride(last).value_or(0);
  if (step < 1 || step > 2 || compressed_source(kernel, contraction.right)) return false;
  Footprint footprint(kernel, contraction, target);
  footprint.fit(contraction.rows);
  return footprint.offset().stride(last) == 1;
}

SMELT_INLINE std::pair<Tiling, double> planar_tiling(const fuse::Kernel& kernel, const fuse::Contraction& contraction,
                                                     const Target& target) {
  constexpr int rows = 512;
  constexpr int columns = 1024;
  const int lanes = target.lanes(computed_as(kernel, contraction.left));
  const std::int64_t length = core::ceil_div(contraction.rows.back().extent, lanes);
  std::pair<Tiling, double> best{{}, __builtin_inf()};
  for (int vectors = 1; vectors <= target.vector_registers / 8 + 1; ++vectors) {
    const Tiling tiling{.tile_rows = rows,
                        .tile_columns = columns,
                        .tile_depth = 1,
                        .register_rows = vectors,
                        .register_columns = most_broadcasts(target, vectors),
                        .is_planar = true};
    const RegisterTile panel = planar_panel(contraction, lanes, target, tiling);
    const std::int64_t tiles = core::ceil_div(length, panel.rows / lanes);
    const double height = static_cast<double>(length) / static_cast<double>(tiles);
    const double cycles = static_cast<double>(tiles * count_panels(contraction, panel)) *
                          cycles_of_step(static_cast<double>(panel.columns()), height);
    if (cycles < best.second) best = {tiling, cycles};
  }
  return best;
}

SMELT_INLINE std::optional<ContractionSchedule> schedule_planar(const fuse::Kernel& kernel,
                                                                fuse::Contraction contraction, const Target& target,
                                                                const Tiling& tiling) {
  if (!can_be_planar(kernel, contraction, target)) return std::nullopt;
  const RegisterTile panel =
      planar_panel(contraction, target.lanes(computed_as(kernel, contraction.left)), target, tiling);
  Footprint footprint(kernel, contraction, target);
  const TaskTile tile = fit_task(contraction, panel, target, tiling, footprint);
  if (footprint.offset().stride(contraction.rows.back()) != 1) return std::nullopt;
  fuse::sort_by_step(contraction.depth, footprint.offset());
  KernelPair kernels = pack_right(kernel, contraction, panel.columns());
  return ContractionSchedule{{std::move(kernels.first)},
                             PlanarWriter(kernels.second, contraction, footprint, panel, tile, target).write()};
}

}  // namespace smelt::schedule::cpu

#pragma once

#include "smelt/schedule/cpu/schedules.hpp"
#include "smelt/schedule/cpu/vectors.hpp"

namespace smelt::schedule::cpu {

/// Visits `point` twice over: without its masks where no lane and no tap is near a border, and with them elsewhere.
inline void peel_borders(Evaluator& evaluator, const Point& point, int lanes, Evaluator::Visitor visit) {
  const fuse::Kernel& kernel = evaluator.kernel;
  if (kernel.family != fuse::Family::window) return visit(point);
  Point interior = point;
  Mask is_interior;
  for (const fuse::Stage& stage : kernel.stages) {
    Variables varying = stage.axes;
    varying.push_back(lane(lanes));
    for (const fuse::TermId id : kernel.needed_by(stage)) {
      for (const Index& condition : kernel.terms[id].mask.conditions()) {
        Index worst = condition.substitute(point.positions);
        bool is_linear = true;
        for (const Variable axis : varying) {
          const auto stride = worst.stride(axis);
          is_linear = is_linear && stride;
          worst = worst.substitute({axis, stride < 0 ? axis.extent - 1 : 0});
        }
        if (!is_linear || worst.range().high < 0) continue;
        is_interior.require_nonnegative(worst);
        interior.assumed.push_back(condition);
      }
    }
  }
  evaluator.builder.when(is_interior, [&] { visit(interior); }, [&] { visit(point); });
}

/// Computes a square of results with lanes along the last outer axis, and stores it with lanes along `across`.
inline void run_transposed(Evaluator& evaluator, const Point& line, const Index& first, Variable across,
                           const Index& square, int lanes) {
  const fuse::Kernel& kernel = evaluator.kernel;
  const core::Vector<fuse::Store>& stores = kernel.stages.back().stores;
  Builder& builder = evaluator.builder;
  core::Vector<int> tiles(stores.size());
  for (std::size_t i = 0; i < stores.size(); ++i) {
    tiles[i] = builder.scratch(core::arithmetic_type(kernel.terms[stores[i].value].dtype), lanes * lanes);
  }
  builder.loop(graph::min(lanes, across.extent - square * lanes), [&](const Index& row) {
    const Point point =
        line.at(kernel.outer.back(), first + lane(lanes)).at(across, builder.let(square * lanes + row, across.extent));
    peel_borders(evaluator, point, lanes, [&](const Point& peeled) {
      const core::Vector<Register> values = evaluator.outputs(evaluator.run_reductions(peeled, lanes));
      for (std::size_t i = 0; i < values.size(); ++i) builder.store(tiles[i], row * lanes + lane(lanes), values[i]);
    });
  });
  for (std::size_t i = 0; i < stores.size(); ++i) {
    const core::Vector<Register> columns = load_transposed(builder, tiles[i], 0, lanes, lanes);
    for (int column = 0; column < lanes; ++column) {
      evaluator.store(stores[i], line.at(kernel.outer.back(), first + column).at(across, square * lanes + lane(lanes)),
                      columns[column]);
    }
  }
}

SMELT_INLINE Launch schedule_lanes(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling) {
  const std::int64_t terms_in_a_task = scaled(1 << 13, tiling.task);
  constexpr std::int64_t shortest_chain = 16;
  Evaluator evaluator(kernel, target);
  Builder& builder = evaluator.builder;
  if (kernel.outer.empty()) {
    evaluator.run_stages({}, 1);
    return evaluator.finish("one element");
  }

  const Variable axis = kernel.outer.back();
  const std::optional<Variable> across = fuse::axis_to_transpose(kernel, axis);
  const bool is_long = kernel.family == fuse::Family::column && volume(kernel.stages[0].axes) > shortest_chain;
  const int widest = varied_lanes(lanes_along(kernel, target, axis.extent, is_long && !across), axis.extent, tiling);
  const int lanes = across ? std::min(widest, target.lanes(DType::f32)) : widest;
  const std::int64_t whole_vectors = axis.extent / lanes;
  const std::int64_t most_vectors =
      core::ceil_div(terms_in_a_task, lanes * (across ? lanes : 1) * volume(kernel.stages[0].axes));
  const std::int64_t pieces = std::max<std::int64_t>(core::ceil_div(whole_vectors, most_vectors), 1);
  const std::int64_t vectors = core::ceil_div(whole_vectors, pieces);

  // A task has a piece of one line, or several short lines, or a vector's width of lines that it will transpose.
  Variables others(kernel.outer.begin(), kernel.outer.end() - 1);
  const Variable stacked = across || others.empty() ? Variable{-1, 1} : others.back();
  const std::int64_t lines =
      balanced(stacked.extent, std::max<std::int64_t>(most_vectors / core::ceil_div(axis.extent, lanes), 1));
  for (Variable& other : others) {
    other.extent = core::ceil_div(other.extent, other == across ? lanes : other == stacked ? lines : 1);
  }
  const Index task = builder.task(volume(others) * pieces);
  const auto run_line = [&](const Point& line) {
    const auto run_vector = [&](const Index& vector) {
      if (across) return run_transposed(evaluator, line, vector * lanes, *across, *line.positions.find(*across), lanes);
      peel_borders(evaluator, line.at(axis, vector * lanes + lane(lanes)), lanes,
                   [&](const Point& point) { evaluator.run_stages(point, lanes); });
    };
    const Index first = task % pieces * vectors;
    builder.loop(graph::min(vectors, whole_vectors - first),
                 [&](const Index& step) { run_vector(builder.let(first + step, whole_vectors)); });
    if (axis.extent % lanes != 0) {
      builder.when(Mask().require_within(task % pieces - (pieces - 1), 1), [&] { run_vector(whole_vectors); });
    }
  };
  const Point corner = Point().at(others, task / pieces);
  if (lines == 1) {
    run_line(corner);
  } else {
    const Index first = *corner.positions.find(stacked) * lines;
    builder.loop(graph::min(lines, stacked.extent - first),
                 [&](const Index& step) { run_line(corner.at(stacked, builder.let(first + step, stacked.extent))); });
  }
  return evaluator.finish(core::format("{} lanes along an axis of {}{}, {} tasks", lanes, axis.extent,
                                       across ? ", stored transposed" : "", volume(others) * pieces));
}

}  // namespace smelt::schedule::cpu

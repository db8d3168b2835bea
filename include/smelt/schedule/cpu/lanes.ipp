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
inline void run_transposed(Evaluator& evaluator, const Point& line, const Index& position, const Index& room,
                           Variable across, const Span& square, int lanes) {
  const fuse::Kernel& kernel = evaluator.kernel;
  const core::Vector<fuse::Store>& stores = kernel.stages.back().stores;
  Builder& builder = evaluator.builder;
  core::Vector<int> tiles(stores.size());
  for (std::size_t i = 0; i < stores.size(); ++i) {
    tiles[i] = builder.scratch(core::arithmetic_type(kernel.terms[stores[i].value].dtype), lanes * lanes);
  }
  const Variable axis = kernel.outer.back();
  builder.loop(square.count, [&](const Index& row) {
    const Point point = line.at(axis, position, room).at(across, builder.place(square.first + row, across.extent), 0);
    peel_borders(evaluator, point, lanes, [&](const Point& peeled) {
      const core::Vector<Register> values = evaluator.outputs(evaluator.run_reductions(peeled, lanes));
      for (std::size_t i = 0; i < values.size(); ++i) builder.store(tiles[i], row * lanes + lane(lanes), values[i]);
    });
  });
  for (std::size_t i = 0; i < stores.size(); ++i) {
    const core::Vector<Register> columns = load_transposed(builder, tiles[i], 0, lanes, lanes);
    const auto store = [&](const Index& room_across) {
      for (int column = 0; column < lanes; ++column) {
        const Bindings here(lane(lanes), column);
        const Point point = line.at(axis, position.substitute(here), room.substitute(here));
        evaluator.store(stores[i], point.at(across, square.first + lane(lanes), room_across), columns[column]);
      }
    };
    // A masked store is slow on some processors.
    const Index left = builder.size(across.extent) - square.first;
    builder.when(Mask().require_nonnegative(left - lanes), [&] { store(0); }, [&] { store(left - 1 - lane(lanes)); });
  }
}

SMELT_INLINE Launch schedule_lanes(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling) {
  const std::int64_t terms_in_a_task = scaled(1 << 13, tiling.task);
  constexpr std::int64_t shortest_chain = 16;
  Evaluator evaluator(kernel, target);
  Builder& builder = evaluator.builder;
  if (kernel.outer.empty()) {
    evaluator.run_stages(task_in_tile(evaluator, {}), 1);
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
  const std::int64_t vectors = std::max<std::int64_t>(core::ceil_div(whole_vectors, pieces), 1);

  // A task has a piece of one line, or several short lines, or a vector's width of lines that it will transpose.
  const Variable stacked = across ? *across : kernel.outer.size() > 1 ? kernel.outer.end()[-2] : Variable{-1, 1};
  const std::int64_t lines_that_fit = std::max<std::int64_t>(most_vectors / core::ceil_div(axis.extent, lanes), 1);
  const std::int64_t lines = across ? lanes : balanced(stacked.extent, lines_that_fit);
  Variables digits = kernel.outer;
  for (Variable& digit : digits) digit.extent = digit == stacked ? core::ceil_div(digit.extent, lines) : digit.extent;
  digits.back().extent = pieces;
  const Point corner = task_in_tile(evaluator, digits);
  const Index piece = *corner.positions.find(axis);
  const Span stack(builder, stacked.id < 0 ? 0 : *corner.positions.find(stacked), lines, stacked.extent);

  const auto run_line = [&](const Point& line) {
    const auto run_vector = [&](const Index& position, const Index& room) {
      if (across) return run_transposed(evaluator, line, position, room, *across, stack, lanes);
      peel_borders(evaluator, line.at(axis, position, room), lanes,
                   [&](const Point& point) { evaluator.run_stages(point, lanes); });
    };
    Span(builder, piece, vectors, whole_vectors).for_each(builder, [&](const Index& vector) {
      run_vector(vector * lanes + lane(lanes), 0);
    });
    builder.when(Mask().require_nonnegative(piece + 1 - builder.size(pieces)),
                 [&] { for_last_lanes(builder, builder.size(axis.extent), lanes, run_vector); });
  };
  if (across) {
    run_line(corner);
  } else {
    stack.for_each(builder, [&](const Index& line) { run_line(corner.at(stacked, line, 0)); });
  }
  return evaluator.finish(core::format("{} lanes along an axis of {}{}, {} tasks", lanes, axis.extent,
                                       across ? ", stored transposed" : "", volume(digits)));
}

}  // namespace smelt::schedule::cpu

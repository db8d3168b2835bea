// Every family but the contraction.
#pragma once

#include "smelt/schedule/cpu/schedules.hpp"
#include "smelt/schedule/cpu/vectors.hpp"

namespace smelt::schedule::cpu {

/// The lanes of one register, or of four for a long reduction, whose additions must not all wait for each other.
inline int lanes_along(const fuse::Kernel& kernel, const Target& target, std::int64_t extent, bool is_long_reduction) {
  constexpr int chains = 4;
  constexpr std::size_t most_terms_in_chains = 24;
  int lanes = target.lanes(DType::f32);
  for (const fuse::Term& term : kernel.terms) {
    if (term.dtype == DType::f64) lanes = target.lanes(DType::f64);
  }
  const bool has_chains =
      is_long_reduction && extent >= 2 * chains * lanes && kernel.terms.size() <= most_terms_in_chains;
  return has_chains ? chains * lanes : lanes_for(extent, lanes);
}

/// Runs the stages at `point`, without their masks wherever no lane and no tap is near a border.
inline void run_with_interior(Evaluator& evaluator, const Point& point, int lanes) {
  const fuse::Kernel& kernel = evaluator.kernel;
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
  evaluator.builder.when(
      is_interior, [&] { evaluator.run_stages(interior, lanes); }, [&] { evaluator.run_stages(point, lanes); });
}

SMELT_INLINE Launch schedule_lanes(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t terms_in_a_task = 1 << 13;
  Evaluator evaluator(kernel, target);
  Builder& builder = evaluator.builder;
  if (kernel.outer.empty()) {
    evaluator.run_stages({}, 1);
    return evaluator.finish("one element");
  }

  const Variable axis = kernel.outer.back();
  const Variables others(kernel.outer.begin(), kernel.outer.end() - 1);
  const int lanes = lanes_along(kernel, target, axis.extent, kernel.family == fuse::Family::column);
  const std::int64_t whole_vectors = axis.extent / lanes;
  const std::int64_t most_vectors = core::ceil_div(terms_in_a_task, lanes * volume(kernel.stages[0].axes));
  const std::int64_t pieces = std::max<std::int64_t>(core::ceil_div(whole_vectors, most_vectors), 1);
  const std::int64_t vectors = core::ceil_div(whole_vectors, pieces);

  const Index task = builder.task(volume(others) * pieces);
  const Point line = Point().at(others, task / pieces);
  const Index first = task % pieces * vectors;
  const auto run_vector = [&](const Index& vector) {
    const Point point = line.at(axis, vector * lanes + lane(lanes));
    if (kernel.family == fuse::Family::window) return run_with_interior(evaluator, point, lanes);
    evaluator.run_stages(point, lanes);
  };
  builder.loop(graph::min(vectors, whole_vectors - first),
               [&](const Index& step) { run_vector(builder.let(first + step, whole_vectors)); });
  if (axis.extent % lanes != 0)
    builder.when(Mask().require_nonnegative(task % pieces - (pieces - 1)), [&] { run_vector(whole_vectors); });
  return evaluator.finish(
      fmt::format("{} lanes along an axis of {}, {} tasks", lanes, axis.extent, volume(others) * pieces));
}

SMELT_INLINE Launch schedule_rows(const fuse::Kernel& kernel, const Target& target) {
  Evaluator evaluator(kernel, target);
  Point row = Point().at(kernel.outer, evaluator.builder.task(volume(kernel.outer)));
  for (const fuse::Stage& stage : kernel.stages) {
    if (stage.axes.empty()) {
      evaluator.store(row);
      break;
    }
    const Variable axis = stage.axes.back();
    const bool is_reduction = stage.stores.empty();
    const int lanes = lanes_along(kernel, target, axis.extent, is_reduction);
    const Local total = is_reduction ? evaluator.start(stage, lanes) : Local{};
    evaluator.for_each_point(stage, {stage.axes.begin(), stage.axes.end() - 1}, row, [&](const Point& line) {
      for_each_vector(evaluator.builder, axis.extent, lanes, [&](const Index& position) {
        if (is_reduction) return evaluator.accumulate(stage, line.at(axis, position), total);
        evaluator.store(line.at(axis, position));
      });
    });
    if (is_reduction) row.results.push_back(fold_lanes(stage.op, total.get()));
  }
  return evaluator.finish(fmt::format("{} rows of {}, {} stages", volume(kernel.outer), volume(kernel.stages[0].axes),
                                      kernel.stages.size()));
}

SMELT_INLINE std::int64_t split_length(const fuse::Kernel& kernel) {
  // A chain of additions much longer than this loses precision, and a staged tile this deep outgrows the caches.
  constexpr std::int64_t longest_chain = 1 << 14;
  constexpr std::int64_t chains_in_a_row = 16;
  constexpr std::int64_t enough_tasks = 32;
  constexpr std::int64_t terms_in_a_task = 1 << 15;
  const std::int64_t length = volume(kernel.stages[0].axes);
  if (kernel.family == fuse::Family::contraction) return length > 2 * longest_chain ? longest_chain : 0;
  const bool is_row = kernel.family == fuse::Family::row;
  const std::int64_t results_in_a_task = is_row ? 1 : std::min<std::int64_t>(volume(kernel.outer), 64);
  const bool is_starved = volume(kernel.outer) < enough_tasks * results_in_a_task;
  const std::int64_t run =
      is_starved ? terms_in_a_task / static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(results_in_a_task))
                 : longest_chain * (is_row ? chains_in_a_row : 1);
  return length > 2 * run ? run : 0;
}

}  // namespace smelt::schedule::cpu

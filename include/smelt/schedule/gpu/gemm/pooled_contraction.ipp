// Decides whether a contraction and the pooling after it become one launch and in which tiles, and joins them.
#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/gemm/contraction.ipp"

namespace smelt::schedule::gpu {

/// Has `consumer` name the parameters of `producer`, which gains those that it lacks, and none of its variables.
inline void share_parameters(fuse::Kernel& producer, fuse::Kernel& consumer) {
  core::Vector<int> slots;
  for (const fuse::Parameter& parameter : consumer.parameters) {
    const auto is_same = [&](const fuse::Parameter& other) {
      return other.buffer == parameter.buffer && other.fault_of == parameter.fault_of;
    };
    core::Vector<fuse::Parameter>& all = producer.parameters;
    slots.push_back(static_cast<int>(std::find_if(all.begin(), all.end(), is_same) - all.begin()));
    if (slots.back() == std::ssize(all)) all.push_back(parameter);
  }
  for (fuse::Term& term : consumer.terms) {
    if (term.reads_memory() || term.kind == fuse::Term::Kind::check) term.slot = slots[term.slot];
  }
  for (fuse::Store& store : consumer.stages.back().stores) store.parameter = slots[store.parameter];
  consumer.parameters = producer.parameters;

  Bindings renamed;
  for (Variables* axes : {&consumer.outer, &consumer.stages[0].axes}) {
    for (Variable& axis : *axes) {
      const Variable fresh = producer.new_variable(axis.extent);
      renamed.bind(std::exchange(axis, fresh), fresh);
    }
  }
  consumer.substitute(renamed);
}

/// Adds a pooling's terms and stages to the contraction's kernel. Its stores come first, and the contraction's own,
/// which goes to shared memory, last. Both kernels have the same parameters, and variables of their own.
inline void append_pooling(Gemm& gemm, const fuse::Kernel& consumer, Pooling pooling) {
  fuse::Kernel& kernel = gemm.kernel;
  const auto shift = static_cast<fuse::TermId>(kernel.terms.size());
  for (fuse::Term term : consumer.terms) {
    for (fuse::TermId& operand : term.operands) operand += shift;
    if (term.kind == fuse::Term::Kind::stage) term.slot = 1;
    kernel.add(std::move(term));
  }
  const fuse::Store passed = kernel.stages.back().stores[0];
  kernel.stages.pop_back();
  for (const fuse::Stage& stage : consumer.stages) kernel.stages.push_back(stage);
  kernel.stages[1].value += shift;
  for (fuse::Store& store : kernel.stages[2].stores) store.value += shift;
  kernel.stages[2].stores.push_back(passed);

  kernel.terms[pooling.load + shift].index = place_in_tile;
  gemm.pooling = std::move(pooling);
}

/// Whether the result is one row-major matrix, from which a block can take any rows.
inline bool can_gather_rows(const Gemm& gemm) {
  const fuse::Contraction& contraction = gemm.contraction;
  Variables axes = contraction.rows;
  axes.push_back(contraction.columns.back());
  if (!contraction.batch.empty() || !(gemm.kernel.stages.back().stores[0].offset == flatten(axes))) return false;
  return !gemm.matrix_type || route_of(gemm, contraction.left, contraction.rows).value().is_along_depth;
}

SMELT_INLINE std::optional<PooledSchedule> schedule_pooled(fuse::Kernel producer, fuse::Kernel consumer,
                                                           const Target& target) {
  // Below this for each multiprocessor, the result would never leave L2, and neither way takes long.
  constexpr std::int64_t least_bytes = 4 << 10;
  constexpr std::int64_t most_shared_bytes = 96 << 10;
  const fuse::Parameter passed = producer.result();
  const std::int64_t size = size_of(passed.dtype);
  const std::int64_t bytes = passed.offsets.size() * size;
  if (bytes < least_bytes * target.processors || !core::is_float(passed.dtype) || split_length(producer) > 0 ||
      size_of(producer.terms[producer.stages[0].value].dtype) > 4 || size > 4) {
    return std::nullopt;
  }
  share_parameters(producer, consumer);
  Gemm gemm = as_gemm(producer, target);
  std::optional<Pooling> pooling = as_pooling(consumer, passed.buffer, gemm.contraction.columns.back().extent);
  if (!pooling || !can_gather_rows(gemm)) return std::nullopt;

  const std::int64_t pooled_bytes = volume(consumer.outer) * size_of(consumer.result().dtype);
  double least = estimate(gemm, contraction_tilings(producer, target)[0], target).cycles +
                 cycles_to_stream(bytes + pooled_bytes, target);
  std::optional<Tiling> best;
  for (const Tiling& tiling : pooled_tilings(gemm)) {
    const std::int64_t shared_bytes = tiling.tile_rows * pooled_pitch(gemm, tiling, passed.dtype) * size;
    if (shared_bytes > std::min(target.shared_bytes, most_shared_bytes) || !pooling->cut(tiling.tile_rows)) continue;
    const double cycles = estimate_pooled(gemm, consumer, *pooling, tiling, shared_bytes, target);
    if (cycles < least) best = tiling;
    least = std::min(least, cycles);
  }
  if (!best) return std::nullopt;
  pooling->cut(best->tile_rows);
  const Variables box = pooling->results();
  append_pooling(gemm, consumer, std::move(*pooling));
  PooledSchedule schedule{gemm.kernel.parameters, gemm.packings, write_launch(gemm, target, *best)};
  schedule.launch.summary += core::format("; then pool {} points from shared memory", describe_box(box));
  return schedule;
}

}  // namespace smelt::schedule::gpu

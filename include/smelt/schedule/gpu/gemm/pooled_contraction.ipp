// Decides whether a contraction and the pooling after it become one launch and in which tiles, and joins them.
#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/gemm/gemm.ipp"

namespace smelt::schedule::gpu {

/// Has `consumer` name the parameters of `producer`, which gains those that it lacks, and none of its variables.
inline void share_parameters(fuse::Kernel& producer, fuse::Kernel& consumer) {
  core::Vector<int> positions;
  for (const fuse::Parameter& parameter : consumer.parameters) {
    const auto is_same = [&](const fuse::Parameter& other) {
      return other.buffer == parameter.buffer && other.fault_of == parameter.fault_of;
    };
    core::Vector<fuse::Parameter>& all = producer.parameters;
    positions.push_back(static_cast<int>(std::find_if(all.begin(), all.end(), is_same) - all.begin()));
    if (positions.back() == std::ssize(all)) all.push_back(parameter);
  }
  for (fuse::Term& term : consumer.terms) {
    if (term.reads_memory() || term.kind == fuse::Term::Kind::check) term.parameter = positions[term.parameter];
  }
  for (fuse::Store& store : consumer.stages.back().stores) store.parameter = positions[store.parameter];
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
    if (term.kind == fuse::Term::Kind::stage) term.stage = 1;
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
  const fuse::Contraction& contraction = gemm.contraction();
  Variables axes = contraction.m;
  axes.push_back(contraction.n.back());
  if (!contraction.batch.empty() || !(gemm.kernel.stages.back().stores[0].offset == flatten(axes))) return false;
  return gemm.is(MatrixInstruction::Kind::fma) || route_of(gemm, fuse::Operand::a).value().is_k_major;
}

SMELT_INLINE std::optional<PooledSchedule> schedule_pooled(fuse::Kernel producer, fuse::Kernel consumer,
                                                           const Target& target) {
  const fuse::Parameter passed = producer.result();
  const std::int64_t size = size_of(passed.dtype);
  const std::int64_t bytes = passed.offsets.size() * size;
  if (bytes < target.gpu_costs->cached_result_bytes * target.processors || !core::is_float(passed.dtype) ||
      split_length(producer, target) > 0 || size_of(producer.terms[producer.stages[0].value].dtype) > 4 || size > 4) {
    return std::nullopt;
  }
  share_parameters(producer, consumer);
  Gemm gemm = as_gemm(producer, target);
  std::optional<Pooling> pooling = as_pooling(consumer, passed.buffer, gemm.contraction().n.back().extent);
  if (!pooling || !can_gather_rows(gemm)) return std::nullopt;

  const std::int64_t pooled_bytes = volume(consumer.outer) * size_of(consumer.result().dtype);
  const Config apart = gemm_configs(producer, target)[0];
  double least = estimate(gemm_for(producer, target, apart).value(), apart, target).cycles +
                 cycles_to_stream(bytes + pooled_bytes, target);
  std::optional<Config> best;
  for (const Config& config : pooled_configs(gemm)) {
    const TileShape tile = tile_of(config);
    const std::int64_t shared_bytes = tile.m * pooled_pitch(gemm, tile, passed.dtype) * size;
    if (shared_bytes > std::min(target.shared_bytes, target::portable_shared_bytes) || !pooling->cut(tile.m)) continue;
    const double cycles = estimate_pooled(gemm, consumer, *pooling, config, shared_bytes, target);
    if (cycles < least) best = config;
    least = std::min(least, cycles);
  }
  if (!best) return std::nullopt;
  pooling->cut(tile_of(*best).m);
  const Variables results = pooling->results();
  append_pooling(gemm, consumer, std::move(*pooling));
  PooledSchedule schedule{gemm.kernel.parameters, {gemm.packings, write_kernel(gemm, target, *best)}};
  schedule.gemm.launch.summary += core::format("; then pool {} points from shared memory", describe_tile(results));
  return schedule;
}

}  // namespace smelt::schedule::gpu

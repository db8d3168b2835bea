#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/chain/chain_plan.hpp"
#include "smelt/schedule/gpu/schedules.hpp"

namespace smelt::schedule::gpu {

/// Has a kernel name `all`, which gains the parameters that it lacks.
inline void share_parameters(core::Vector<fuse::Parameter>& all, fuse::Kernel& kernel) {
  core::Vector<int> positions;
  for (const fuse::Parameter& parameter : kernel.parameters) {
    const auto is_same = [&](const fuse::Parameter& other) {
      return other.buffer == parameter.buffer && other.fault_of == parameter.fault_of;
    };
    positions.push_back(static_cast<int>(std::find_if(all.begin(), all.end(), is_same) - all.begin()));
    if (positions.back() == std::ssize(all)) all.push_back(parameter);
    all[positions.back()].is_tile = parameter.is_tile;
  }
  for (fuse::Term& term : kernel.terms) {
    if (term.reads_memory() || term.kind == fuse::Term::Kind::check) term.parameter = positions[term.parameter];
  }
  for (fuse::Store& store : kernel.stages.back().stores) store.parameter = positions[store.parameter];
  kernel.parameters = all;
}

/// Whether the result is one row-major matrix of so many columns, from which a block can take any rows.
inline bool can_gather_rows(const Gemm& gemm, std::int64_t columns) {
  const fuse::Contraction& contraction = gemm.contraction();
  Variables axes = contraction.m;
  axes.push_back(contraction.n.back());
  if (!contraction.batch.empty() || axes.back().extent != columns) return false;
  if (!(gemm.kernel.stages.back().stores[0].offset == flatten(axes))) return false;
  return gemm.is(MatrixInstruction::Kind::fma) || route_of(gemm, fuse::Operand::a).value().is_k_major;
}

/// The axis along which each of a window's results reads only its own channel, and has it last if it is kept.
inline std::optional<Variable> channel_of(const fuse::Kernel& window, std::int64_t channels) {
  for (const Variable axis : window.outer) {
    const auto runs_along = [&](const Index& offset) { return offset % channels == axis; };
    const auto keeps_channel = [&](const fuse::Term& term) {
      return !reads_tile(window, term) || (term.kind == fuse::Term::Kind::load && runs_along(term.index));
    };
    if (axis.extent != channels || !std::ranges::all_of(window.terms, keeps_channel)) continue;
    if (!window.result().is_tile || runs_along(window.stages.back().stores[0].offset)) return axis;
  }
  return std::nullopt;
}

/// Whether only its tile loaders read shared memory.
inline bool can_end_chain(const fuse::Kernel& kernel) {
  if (!kernel.contraction || !kernel.contraction->batch.empty()) return false;
  const auto is_shared = [&](fuse::TermId id) { return reads_tile(kernel, kernel.terms[id]); };
  const auto gathers = [&](const fuse::Term& term) {
    return term.kind == fuse::Term::Kind::gather && reads_tile(kernel, term);
  };
  return std::ranges::none_of(kernel.needed_by(kernel.stages.back()), is_shared) &&
         std::ranges::none_of(kernel.terms, gathers);
}

/// Whether a kernel that packs an operand would have to run for each tile.
inline bool varies_with(const Variables& tiles, const fuse::Kernel& packing) {
  const core::Vector<fuse::TermId> needed = packing.needed_by(packing.stages.back());
  return std::ranges::any_of(tiles, [&](Variable tile) { return packing.depends_on(needed, tile); }) ||
         std::ranges::any_of(needed, [&](fuse::TermId id) { return reads_tile(packing, packing.terms[id]); });
}

/// How many of a tile's positions at a time are neighbouring rows. A run that starts in the padding before the first
/// row would be moved to that row as a whole.
inline std::int64_t run_of_rows(const fuse::BlockChain& chain) {
  const bool has_runs =
      !chain.positions.empty() && chain.row.stride(chain.positions.back()) == 1 && chain.row.range().low >= 0;
  return has_runs ? chain.positions.back().extent : 1;
}

SMELT_INLINE std::optional<ChainPlan> prepare_chain(const fuse::BlockChain& chain, Gemm first, const Target& target) {
  constexpr std::int64_t most_taps = 32;
  ChainPlan plan{&chain, std::move(first), chain.readers[0]};
  plan.first.row_run = run_of_rows(chain);
  const std::optional<Variable> channel = channel_of(plan.window, chain.channels);
  const auto is_short = [](const fuse::Stage& stage) { return volume(stage.axes) <= most_taps; };
  if (!channel || !can_gather_rows(plan.first, chain.channels) || !std::ranges::all_of(plan.window.stages, is_short)) {
    return std::nullopt;
  }
  plan.channel = *channel;
  plan.parameters = plan.first.kernel.parameters;

  share_parameters(plan.parameters, plan.window);
  plan.window.family = fuse::Family::window;
  if (std::optional<KernelPair> pair = repack_for_lanes(plan.window, target)) {
    plan.packings.push_back(std::move(pair->first));
    plan.window = std::move(pair->second);
    plan.parameters = plan.window.parameters;
  }
  if (chain.readers.size() > 1) {
    fuse::Kernel last = chain.readers[1];
    if (!can_end_chain(last)) return std::nullopt;
    share_parameters(plan.parameters, last);
    plan.last = as_gemm(last, target);
    plan.packings.insert(plan.packings.end(), plan.last->packings.begin(), plan.last->packings.end());
    plan.parameters = plan.last->kernel.parameters;
  }
  if (std::ranges::any_of(plan.packings, [&](const fuse::Kernel& each) { return varies_with(chain.tiles, each); })) {
    return std::nullopt;
  }
  plan.packings.insert(plan.packings.begin(), plan.first.packings.begin(), plan.first.packings.end());
  plan.first.kernel.parameters = plan.window.parameters = plan.parameters;
  return plan;
}

}  // namespace smelt::schedule::gpu

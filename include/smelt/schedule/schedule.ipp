#pragma once

#include "smelt/fuse/statistics.hpp"
#include "smelt/schedule/cpu/gemm/interleaving.hpp"
#include "smelt/schedule/cpu/schedules.hpp"
#include "smelt/schedule/gate.hpp"
#include "smelt/schedule/gpu/gemm/operand_routes.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/rewrites.hpp"
#include "smelt/schedule/scatter.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::schedule {

/// What a kind of target provides.
struct Schedules {
  decltype(&cpu::schedule_elementwise) elementwise;
  decltype(&cpu::schedule_rows) rows;
  decltype(&cpu::schedule_gemm) gemm;
  decltype(&cpu::gemm_configs) gemm_configs;
  decltype(&cpu::other_configs) other_configs;
  decltype(&cpu::split_length) split_length;
  decltype(&cpu::repack_for_lanes) repack_for_lanes;
};

inline Schedules schedules_for(const Target& target) {
  if (target.is_gpu) {
    return {gpu::schedule_elementwise, gpu::schedule_reduce, gpu::schedule_gemm,   gpu::gemm_configs,
            gpu::other_configs,        gpu::split_length,    gpu::repack_for_lanes};
  }
  return {cpu::schedule_elementwise, cpu::schedule_rows, cpu::schedule_gemm,   cpu::gemm_configs,
          cpu::other_configs,        cpu::split_length,  cpu::repack_for_lanes};
}

/// A chain's tile is the work of one thread.
inline Target as_seen_by(const fuse::Kernel& kernel, Target target) {
  if (!kernel.tiles.empty()) target.processors = 1;
  return target;
}

SMELT_INLINE core::Vector<Config> candidates(const fuse::Kernel& kernel, const Target& target) {
  if (kernel.family == fuse::Family::nested)
    return target.is_gpu ? gpu::nested_configs(kernel, target) : core::Vector<Config>(1);
  if (!target.is_gpu && cpu::is_gemv(kernel, target)) return core::Vector<Config>(1);
  const Schedules schedules = schedules_for(target);
  return kernel.contraction ? schedules.gemm_configs(kernel, as_seen_by(kernel, target))
                            : schedules.other_configs(kernel, target);
}

SMELT_INLINE const MatrixInstruction* tensor_core_instruction(const fuse::Kernel& kernel, const Target& target) {
  if (kernel.family == fuse::Family::nested) return target.is_gpu ? gpu::nested_instruction(kernel, target) : nullptr;
  const std::optional<gpu::Gemm> gemm = gpu::for_tensor_cores(kernel, target, MatrixInstruction::Kind::mma_sync);
  return gemm ? gemm->instruction : nullptr;
}

SMELT_INLINE const MatrixInstruction* dot_instruction(const fuse::Kernel& kernel, const Target& target) {
  return cpu::instruction_for_words(kernel, target);
}

/// Adds a kernel's launches, with those of the kernels into which it is rewritten.
class LaunchWriter {
 public:
  LaunchWriter(Lowered& lowered, Target target) : lowered_(lowered), target_(std::move(target)) {}

  void add(fuse::Kernel kernel, const Config& config = {}) {
    if (kernel.parameters.size() > lowered_.parameters.size()) lowered_.parameters = kernel.parameters;
    kernel.parameters = lowered_.parameters;
    if (kernel.family == fuse::Family::scatter) return launches_.push_back(ScatterWriter(kernel, target_).write());
    if (kernel.family == fuse::Family::nested) return add_nested(std::move(kernel), config);
    if (auto gemv = target_.is_gpu ? std::nullopt : cpu::schedule_gemv(kernel, target_))
      return add_gemm(std::move(*gemv));
    if (target_.is_gpu ? add_shared_by_blocks(kernel, config) : add_by_passes(kernel, config)) return;
    if (add_split(kernel, config) || add_repacked(kernel, config)) return;

    keep_both_bounds(kernel);
    if (kernel.contraction) return add_gemm(schedules_.gemm(std::move(kernel), target_, config));
    const auto schedule = kernel.family == fuse::Family::row ? schedules_.rows : schedules_.elementwise;
    launches_.push_back(schedule(kernel, target_, config));
  }

  void add_gemm(GemmSchedule gemm) {
    for (fuse::Kernel& packing : gemm.packings) {
      // Weights are packed once for all sizes, by the code that packed them for the first.
      Target packer = target_;
      packer.is_dynamic = target_.is_dynamic && !packing.result().is_constant;
      LaunchWriter(lowered_, packer).add(std::move(packing));
      launches_.back().summary = "pack an operand";
    }
    if (gemm.preparation) {
      lowered_.parameters = gemm.preparation->parameters;
      for (Launch& launch : gemm.preparation->launches) launches_.push_back(std::move(launch));
    }
    if (const auto& reader = gemm.launch.reader_of_runs) {
      std::ranges::replace(gemm.launch.parameters, -1, static_cast<int>(lowered_.parameters.size()));
      lowered_.parameters.push_back(reader->parameters.back());
    }
    launches_.push_back(std::move(gemm.launch));
    if (!gemm.reduction) return;
    add(std::move(*gemm.reduction));
    launches_.back().summary = "reduce the split-K";
  }

 private:
  /// Whether the last window reaches the padding depends on the size.
  void keep_both_bounds(fuse::Kernel& kernel) const {
    for (fuse::Term& term : kernel.terms) term.mask = target_.is_dynamic ? term.mask.two_sided() : term.mask;
  }

  void add_nested(fuse::Kernel kernel, const Config& config) {
    keep_both_bounds(kernel);
    for (Launch& launch :
         target_.is_gpu ? gpu::schedule_nested(kernel, target_, config) : cpu::schedule_nested(kernel, target_))
      launches_.push_back(std::move(launch));
  }

  // These give false if they do not apply.

  bool add_shared_by_blocks(fuse::Kernel& kernel, const Config& config) {
    const auto own = config_as<gpu::ReduceConfig>(config);
    const int blocks = gpu::choose_sharing(kernel, target_, own);
    if (blocks == 1) return false;
    const auto add_reduction = [&](fuse::Kernel& piece, int width, int cluster) {
      keep_both_bounds(piece);
      launches_.push_back(gpu::schedule_reduce(piece, target_, gpu::ReduceConfig{.width = width, .blocks = cluster}));
    };
    if (blocks != gpu::by_passes) {
      add_reduction(kernel, own.width, blocks);
      return true;
    }
    core::Vector<fuse::Kernel> pieces = gpu::cut_by_passes(kernel, target_, own);
    for (fuse::Kernel& piece : pieces) {
      if (piece.reductions() == 0) {
        add(std::move(piece));
        continue;
      }
      lowered_.parameters = piece.parameters;
      // The runs of a column are sized for reduction groups of twice the usual width.
      add_reduction(piece, own.width + (piece.family == fuse::Family::column ? 1 : 0), 1);
    }
    return !pieces.empty();
  }

  bool add_by_passes(const fuse::Kernel& kernel, const Config& config) {
    const core::Vector<fuse::Kernel> pieces = cpu::cut_by_passes(kernel, target_);
    if (pieces.empty()) return false;
    // The parameters of all come first, since a piece may add more.
    lowered_.parameters = pieces.back().parameters;
    for (const fuse::Kernel& piece : pieces) add(piece, piece.reductions() > 0 ? config : Config());
    return true;
  }

  /// Either half may be of another family than the whole, and too long for that one.
  bool add_split(const fuse::Kernel& kernel, const Config& config) {
    const std::int64_t usual = can_split(kernel) ? schedules_.split_length(kernel, target_) : 0;
    const std::int64_t run = scaled(usual, variation_of(config).split);
    if (usual == 0 || run >= volume(kernel.stages[0].axes)) return false;
    KernelPair halves = split_reduction(kernel, run);
    add(std::move(halves.first), config);
    // A window's taps are unrolled, but the number of runs changes with the size.
    if (target_.is_dynamic && halves.second.family == fuse::Family::window) halves.second.family = fuse::Family::column;
    add(std::move(halves.second));
    return true;
  }

  bool add_repacked(fuse::Kernel& kernel, const Config& config) {
    std::optional<KernelPair> pair = schedules_.repack_for_lanes(kernel, target_);
    if (!pair) return false;
    add(std::move(pair->first));
    add(std::move(pair->second), config);
    return true;
  }

  Lowered& lowered_;
  core::Vector<Launch>& launches_ = lowered_.launches;
  const Target target_;
  const Schedules schedules_ = schedules_for(target_);
};

inline Lowered lower_ungated(const fuse::Kernel& kernel, const Target& target, const Config& config) {
  Lowered lowered{.tiles = volume(kernel.tiles)};
  for (const fuse::Store& store : kernel.stages.back().stores) {
    if (kernel.feeds_next) lowered.passed.push_back(kernel.parameters[store.parameter].buffer);
  }
  LaunchWriter(lowered, as_seen_by(kernel, target)).add(kernel, config);
  if (workspace_of(lowered.parameters) <= kernel.workspace_limit) return lowered;

  // Only a lone reduction passes anything between launches, and a sum in each lane needs nothing.
  fuse::Kernel plain = kernel;
  plain.family = fuse::Family::column;
  plain.contraction.reset();
  return {kernel.parameters, {schedules_for(target).elementwise(plain, target, {})}, lowered.tiles, lowered.passed};
}

SMELT_INLINE Lowered lower(const fuse::Kernel& kernel, const Target& target, const Config& config) {
  Lowered lowered = lower_ungated(kernel, target, config);
  if (target.is_gpu && kernel.is_gated) add_gates(lowered);
  return lowered;
}

SMELT_INLINE void hand_statistics_on(core::Vector<fuse::Kernel>& kernels, std::size_t position,
                                     const Lowered& lowered) {
  for (const Launch& launch : lowered.launches) {
    if (launch.reader_of_runs) kernels[kernels[position].statistics->position] = *launch.reader_of_runs;
  }
}

SMELT_INLINE core::Vector<std::optional<Lowered>> lower_chains(const core::Vector<fuse::Kernel>& kernels,
                                                               const core::Vector<fuse::BlockChain>& chains,
                                                               const core::Vector<Target>& targets) {
  core::Vector<std::optional<Lowered>> lowered(kernels.size());
  // The results that fill a tile change with the sizes, and with them the function's form.
  const auto is_free = [&](int kernel) { return !lowered[kernel] && !targets[kernel].is_dynamic; };
  for (const fuse::BlockChain* next = chains.begin(); next != chains.end();) {
    const int first = next->kernels[0];
    core::Vector<const fuse::BlockChain*> offers;
    for (; next != chains.end() && next->kernels[0] == first; ++next) {
      if (std::ranges::all_of(next->kernels, is_free)) offers.push_back(next);
    }
    std::optional<gpu::ChainSchedule> taken = gpu::schedule_chain(offers, kernels, targets[first]);
    if (!taken) continue;
    for (const int kernel : taken->chain->kernels) lowered[kernel].emplace();
    Lowered& all = lowered[first].emplace(Lowered{std::move(taken->parameters)});
    LaunchWriter(all, targets[first]).add_gemm(std::move(taken->gemm));
    if (kernels[taken->chain->kernels.back()].is_gated) add_gates(all);
  }
  return lowered;
}

}  // namespace smelt::schedule

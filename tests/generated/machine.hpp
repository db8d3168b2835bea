// The ways in which a generated program is compiled. Its tensors are small, to suit the interpreter, so these give it
// the schedules of large ones.
#pragma once

#include <smelt/backend/cpu/host.hpp>
#include <smelt/fuse/loops.hpp>
#include <smelt/runtime/targets.hpp>

#include <smelt/schedule/cpu/gemm/winograd/patches.hpp>

#include "generated/choices.hpp"
#include "generated/samples.hpp"

namespace generated {

/// Adds the extensions that this CPU has at the target's level.
inline sm::target::Features with_own_extensions(const sm::target::Target& target) {
  sm::target::Features features = target.features;
  for (const sm::target::Extension& extension : sm::target::extensions) {
    if (sm::backend::cpu::host_runs(fmt::format("{}+{}", target.architecture, extension.name)))
      features = features | sm::target::Features{extension.feature};
  }
  return features;
}

/// The device's own architecture or an older one, and often with a single processor.
inline sm::target::Target target_for(const Numbers& numbers, sm::Device device) {
  sm::target::Target target = sm::runtime::target_of(device);
  Choices choices;
  choices.read(numbers);
  const std::int64_t older = choices.pick({0, 0, 0, 1, 1, 2});
  if (target.is_gpu && older == 2 && target.has(sm::target::Feature::mma_sync))
    target = sm::target::named_target("sm_75");
  if (!target.is_gpu && !target.is_arm()) {
    const std::int64_t level = std::max<std::int64_t>(2 + target.vector_bytes / 32 - older, 2);
    target = sm::target::named_target(fmt::format("x86-64-v{}", level));
  }
  target.processors =
      static_cast<int>(choices.pick({1, 1, 1, 2, 5, target.is_gpu ? 108 : 16, target.is_gpu ? 108 : 3}));
  target.is_dynamic = choices.one_in(5);
  // Only long reductions would otherwise carry a variance's moments.
  static constexpr auto holding_nothing = [](auto costs) {
    costs.fusion.held_row = costs.fusion.held_column = costs.fusion.held_by_norm = 0;
    return costs;
  };
  static constexpr sm::target::CpuCosts cpu_costs = holding_nothing(sm::target::typical_cpu);
  static constexpr sm::target::GpuCosts gpu_costs = holding_nothing(sm::target::typical_gpu);
  const bool holds_nothing = !choices.coin();
  if (!target.is_gpu && !choices.one_in(4)) target.features = with_own_extensions(target);
  if (!holds_nothing) return target;
  if (target.is_gpu) {
    target.gpu_costs = &gpu_costs;
  } else {
    target.cpu_costs = &cpu_costs;
  }
  return target;
}

enum class Fusion { on, chained, off, by_runtime, beside_others };

/// A chain needs a cache that is too small for a result and large enough for a tile. Without one there is no program.
inline std::optional<sm::fuse::LoopedProgram> fuse(sm::fuse::Request request, Fusion fusion) {
  request.fuses = fusion != Fusion::off;
  if (fusion != Fusion::chained) return make_looped_program(request);
  if (request.cache_bytes == 0) return std::nullopt;
  for (request.cache_bytes = 1 << 10; request.cache_bytes < 128 << 10; request.cache_bytes += request.cache_bytes / 2) {
    sm::fuse::LoopedProgram program = make_looped_program(request);
    for (const sm::fuse::Kernel& kernel : program.kernels) {
      if (kernel.feeds_next) return program;
    }
  }
  return std::nullopt;
}

/// A kernel's candidates, and then those that are left out only because they would be slow at its size.
inline sm::core::Vector<sm::schedule::Config> all_configs(const sm::fuse::Kernel& kernel,
                                                          const sm::target::Target& target) {
  namespace cpu = sm::schedule::cpu;
  sm::core::Vector<sm::schedule::Config> configs = smelt::schedule::candidates(kernel, target);
  if (target.is_gpu || kernel.family != sm::fuse::Family::contraction) return configs;
  const sm::fuse::Kernel oriented = cpu::oriented(kernel);
  std::optional<cpu::RegisterBlock> registers;
  std::vector<int> missing_points{6, 4};
  bool has_planar = false;
  for (const sm::schedule::Config& config : configs) {
    const auto* const blocked = std::get_if<cpu::GemmConfig>(&config);
    if (blocked != nullptr && (!registers || has_planar)) registers = blocked->registers;
    if (const auto* winograd = std::get_if<cpu::WinogradConfig>(&config)) std::erase(missing_points, winograd->points);
    has_planar |= std::holds_alternative<cpu::PlanarConfig>(config);
  }
  for (const int points : missing_points) {
    if (target.allows.winograd && cpu::as_filter(oriented, points))
      configs.push_back(cpu::WinogradConfig{points, 64, *registers});
  }
  if (!has_planar && cpu::can_be_planar(oriented, target))
    configs.push_back(cpu::PlanarConfig{cpu::tallest_block(target, 2)});
  return configs;
}

}  // namespace generated

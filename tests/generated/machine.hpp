// The ways in which a generated program is compiled. Its tensors are small, to suit the interpreter, so these give it
// the schedules of large ones.
#pragma once

#include <smelt/fuse/loops.hpp>
#include <smelt/runtime/targets.hpp>
#include <smelt/schedule/cpu/gemm/planar.hpp>
#include <smelt/schedule/cpu/gemm/winograd/patches.hpp>

#include "generated/choices.hpp"
#include "generated/samples.hpp"

namespace generated {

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
inline sm::core::Vector<sm::schedule::Tiling> all_tilings(const sm::fuse::Kernel& kernel,
                                                          const sm::target::Target& target) {
  namespace cpu = sm::schedule::cpu;
  sm::core::Vector<sm::schedule::Tiling> tilings = candidates(kernel, target);
  if (target.is_gpu || kernel.family != sm::fuse::Family::contraction) return tilings;
  const sm::fuse::Contraction contraction = cpu::orient(kernel);
  const auto has = [&](const auto& property) { return std::any_of(tilings.begin(), tilings.end(), property); };
  sm::schedule::Tiling patches = tilings[tilings[0].is_planar ? tilings.size() - 1 : 0];
  patches.tile_rows = 64;
  for (const int points : {6, 4}) {
    patches.points = points;
    if (has([&](const auto& tiling) { return tiling.points == points; })) continue;
    if (target.allows.winograd && cpu::as_filter(kernel, contraction, points)) tilings.push_back(patches);
  }
  if (!has([](const auto& tiling) { return tiling.is_planar; }) && cpu::can_be_planar(kernel, contraction, target)) {
    tilings.push_back(cpu::planar_tiling(kernel, contraction, target).first);
  }
  return tilings;
}

}  // namespace generated

// The parameters of each family of schedules, among which the tuner chooses.
//
// A CPU's schedule shrinks them to fit the kernel, and a GPU's masks what is over, so a config that was tuned for one
// size is right for every other. `task`, `width`, `vector` and `split` say how often to double the schedule's own
// choice, or if negative to halve it.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "smelt/core/config.hpp"
#include "smelt/core/vector.hpp"
#include "smelt/target/gpu_limits.hpp"

namespace smelt::schedule {

namespace cpu {

/// Pointwise, window and column kernels.
struct ElementwiseConfig {
  int task = 0;          // the work of one
  int width = 0;         // the lanes
  int split = 0;         // the length of the runs into which a long reduction is cut
  bool streams = false;  // the result is stored past the caches
};

struct RowConfig {
  int width = 0;
  int split = 0;
  bool streams = false;
};

/// The accumulators in registers: so many broadcast elements of one operand, by so many vectors of the other.
struct RegisterBlock {
  int broadcasts = 1;
  int vectors = 1;
};

/// A GEMM with its lanes along N.
struct GemmConfig {
  int tile_m = 0;  // of one task
  int tile_n = 0;
  int tile_k = 0;  // summed while B's panel stays in the first-level cache
  RegisterBlock registers = {};
};

/// A GEMM with its lanes along M.
struct PlanarConfig {
  RegisterBlock registers = {};
  int tile_m = 512;  // of one task. No candidate has others
  int tile_n = 1024;
};

struct WinogradConfig {
  int points = 0;   // along each window
  int patches = 0;  // of one task
  RegisterBlock registers = {};
};

}  // namespace cpu

namespace gpu {

struct WindowConfig {
  int task = 0;    // the threads of a block
  int width = 0;   // a thread's tile
  int vector = 0;  // its lanes
  int split = 0;
};

/// Any number of blocks, with launches of their own for each pass over a row or column.
inline constexpr int by_passes = -1;

/// Row and column kernels.
struct ReduceConfig {
  int width = 0;  // the threads of a reduction group
  int split = 0;
  int blocks = 0;  // that share a row or column: 1, a cluster, or `by_passes`; 0 for the model's choice
};

/// What a block multiplies at once.
struct TileShape {
  int m = 0;
  int n = 0;
  int k = 0;
};

/// A GEMM in fused multiply-adds.
struct SimtConfig {
  /// A thread's accumulators come in squares of this side, so that it reads shared memory and stores in whole vectors.
  static constexpr int quad = 4;

  TileShape tile = {};
  int thread_m = 0;
  int thread_n = 0;
};

struct MmaConfig {
  TileShape tile = {};
  int warp_m = 0;
  int warp_n = 0;

  int warps() const { return tile.m / warp_m * (tile.n / warp_n); }
};

struct WgmmaConfig {
  TileShape tile = {};
  int consumers = 0;  // the warpgroups that share the tile's rows
  int residents = 0;  // the blocks that share a multiprocessor

  /// Of each of their threads.
  int accumulators() const { return tile.m * tile.n / (consumers * target::warpgroup_size); }
};

/// The most that a block of a nested kernel takes on `wgmma`. With no consumers it does not use that.
struct NestedConfig {
  int consumers = 0;  // warpgroups, of 64 rows each
  int columns = 0;
};

}  // namespace gpu

/// Empty for the schedule's own choice. A schedule that is given another family's config makes its own choice too.
using Config = std::variant<std::monostate, cpu::ElementwiseConfig, cpu::RowConfig, cpu::GemmConfig, cpu::PlanarConfig,
                            cpu::WinogradConfig, gpu::WindowConfig, gpu::ReduceConfig, gpu::SimtConfig, gpu::MmaConfig,
                            gpu::WgmmaConfig, gpu::NestedConfig>;

/// The form in which tuning results are stored, so it must not change. No two candidates of a kernel may share one.
std::string to_string(const Config& config);

/// Whether its kernels have yet to pass the tests on hardware.
bool is_unproven(const Config& config);
/// Moves those to the end.
void put_unproven_last(core::Vector<Config>& configs);

/// Part of every autotune key. Raise it when the candidates or their meaning change, so that kernels are tuned again.
inline constexpr int candidates_version = 2;

/// What the configs of reductions have in common. A rewrite may change a reduction's family, and these then carry over.
struct Variation {
  int width = 0;
  int split = 0;
  bool streams = false;
};

Variation variation_of(const Config& config);

template <class Own>
Own config_as(const Config& config) {
  if (const Own* own = std::get_if<Own>(&config)) return *own;
  const Variation variation = variation_of(config);
  return {.width = variation.width, .split = variation.split};
}

struct RankedConfig {
  Config config;
  double cycles = 0;  // as a model has them
};

/// Equal ones keep their order.
void sort_by_cycles(core::Vector<RankedConfig>& ranked);
core::Vector<Config> fastest_first(core::Vector<RankedConfig> ranked);

/// `value` after so many doublings, or halvings, and at least 1.
constexpr std::int64_t scaled(std::int64_t value, int doublings) {
  return doublings >= 0 ? value << doublings : value >> -doublings > 1 ? value >> -doublings : 1;
}

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/config.ipp"
#endif

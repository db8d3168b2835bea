// What work costs on each kind of machine. Every time is in cycles of one core or multiprocessor.
//
// The models that read these only rank choices, so any values give right results. A table goes by the architecture and
// not by the machine that is present, since an export must be scheduled alike wherever it runs.
#pragma once

#include <cstdint>

namespace smelt::target {

/// What fusion weighs, for a vector of `lanes` elements.
struct FusionCosts {
  int lanes = 16;
  double instruction = 0.5;
  double memory_round_trip = 24;  ///< Storing a vector, and loading it in a later kernel.
  double cached_load = 2;         ///< From the second-level cache.
  double gather = 16;             ///< Or a scatter.
  double store = 1.5;
  double transpose = 6;  ///< For each vector of a square.
  double fold_lanes = 12;
  double epilogue = 6;            ///< A typical one.
  double extra_kernel = 1 << 16;  ///< In all, and not for a vector.
  /// A result of this size is taken to outgrow the caches.
  std::int64_t large_output_bytes = 2 << 20;

  /// How many instructions take as long as `cycles`.
  constexpr double in_instructions(double cycles) const { return cycles / instruction; }
};

/// A recent core with two multiply-add units and two load units. Times are for one vector register.
struct CpuCosts {
  FusionCosts fusion = {};

  double multiply_add = 0.5;
  double multiply_add_latency = 4;
  double load = 0.5;
  double load_issue = 0.25;  ///< What a load delays the arithmetic beside it.
  double stage_a = 8;        ///< Copying A's footprint to scratch memory.
  double stream_b = 3;       ///< Reading packed B once for a task.
  double start_task = 300;
  double straggling = 0.1;  ///< The part of a task by which one thread finishes after the others.

  // Winograd's algorithm.
  double filter_from_cache = 1.5;
  double filter_from_memory = 14;
  double input_transform = 7;
  double output_transform = 5;
  double spill_input = 8;  ///< And as much again for each panel that reads it.

  // How much of the second-level cache these may take.
  std::int64_t cache_bytes = 640 << 10;  ///< A chain's tiles and weights, or a transformed filter.
  std::int64_t staged_elements = 96 << 10;
  std::int64_t winograd_elements = 200 << 10;  ///< Transformed inputs and their products.
  std::int64_t cache_line_bytes = 64;
};

/// Fitted to an H200's timings.
struct WgmmaCosts {
  double multiply_adds_a_cycle = 1900;
  double shared_bytes_a_cycle = 86;
  double epilogue_bytes_a_cycle = 14;
  double between_tiles = 370;
  double crowding = 1.19;      ///< What a main loop is slowed by when blocks share a multiprocessor,
  double hidden_share = 0.35;  ///< and how much of an epilogue another block's main loop then hides.
  double split_k_launch = 2500;
  double split_k_bytes_a_cycle = 30;
};

/// The GEMM's figures are from an A100's data sheet. Those of reductions are estimates for an H100.
struct GpuCosts {
  FusionCosts fusion = {};

  double launch = 4000;
  double start_block = 1500;

  // A GEMM.
  double multiply_adds_a_cycle = 64;
  double mma_bytes_a_cycle = 2048;  ///< Multiply-adds, times the size of an operand.
  double l2_bytes_a_cycle = 32;
  double stored_bytes_a_cycle = 16;
  double simt_fetch = 12.0 / 64;  ///< Taking an element through registers into shared memory.
  double between_k_tiles = 50;
  double pooled_taps_a_cycle = 32;
  WgmmaCosts wgmma = {};

  // A reduction.
  double lone_bytes_a_cycle = 18;       ///< Of sectors, while the other multiprocessors leave the memory idle.
  double memory_bytes_a_cycle = 10.35;  ///< A multiprocessor's part of the memory's rate.
  double cluster_barrier = 4000.0 / 3;  ///< Its release is a fence for the whole GPU.
  double copying_rows = 1.1;            ///< What a block is slowed by that first fills shared memory.

  std::int64_t enough_threads = 1 << 16;  ///< In the whole GPU, to hide the latency of its memory.
  std::int64_t cache_line_bytes = 128;
};

inline constexpr CpuCosts typical_cpu;
inline constexpr GpuCosts typical_gpu;

}  // namespace smelt::target

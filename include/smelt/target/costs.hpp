// What work costs on each kind of machine. Every time is in cycles of one core or multiprocessor.
//
// The models that read these only rank choices, so any values give right results. A table goes by the architecture and
// not by the machine that is present, since an export must be scheduled alike wherever it runs.
#pragma once

#include <cstdint>

namespace smelt::target {

/// Rough counts of instructions on any machine. Those of pointwise operations are in their table, `graph::map_ops`.
namespace instructions {

inline constexpr int indexed_load = 4;      ///< At a position that comes from data.
inline constexpr int load_of_a_lane = 4;    ///< For each lane of a vector whose elements are not neighbours.
inline constexpr int random = 12;           ///< One of the four numbers of a Philox block.
inline constexpr int unshared_random = 96;  ///< What a GPU's thread adds that takes a block for one number.

}  // namespace instructions

/// What fusion weighs, for a vector of `lanes` elements.
struct FusionCosts {
  int lanes = 16;
  double instruction = 0.5;
  double memory_round_trip = 24;  ///< Storing a vector, and loading it in a later kernel.
  double cached_load = 2;         ///< From the second-level cache.
  double gather = 16;             ///< A load or store whose elements are not neighbours.
  double store = 1.5;
  double transpose = 6;  ///< For each vector of a square.
  double fold_lanes = 12;
  double epilogue = 6;            ///< A typical one.
  double ragged_tile = 3;         ///< The masks in all the tiles of a chain whose last one is cut short.
  double extra_kernel = 1 << 16;  ///< In all, and not for a vector.
  /// A broadcast value of up to so many instructions is taken to be hoisted out of its loop,
  std::int64_t most_broadcast_instructions = 128;
  /// and so is one that is the same along the rows of a reduction, which nearly always is.
  std::int64_t most_row_instructions = 1024;
  /// An operand of a nested kernel is stored if it takes more.
  std::int64_t most_nested_instructions = 3;
  /// A nested kernel's tasks share its rows. With fewer in all, long rows are better stored, and shared by columns.
  std::int64_t least_nested_rows = 256;
  /// More scores than this are computed several times over, where a gradient has sums that wait for each other.
  std::int64_t most_stored_scores = 1 << 28;
  /// A result of this size is taken to outgrow the caches.
  std::int64_t large_output_bytes = 2 << 20;
  /// The largest M of the GEMM with which a GPU's block starts a chain.
  int block_rows = 0;
  /// Whether a contraction copies its B in any case, so that putting it together from several costs nothing.
  bool packs_operands = true;
  /// So many terms of a reduction stay on chip for a second pass, if they lie in a row, and if they do not.
  std::int64_t held_row = 16 << 10;
  std::int64_t held_column = 1 << 10;
  /// A kernel that normalises keeps so many however they lie, in a core's cache or a GPU's cluster of blocks.
  std::int64_t held_by_norm = 128 << 10;

  /// Whether a fusion that keeps a kernel's family, but narrows or scatters its vectors, is priced against storing.
  bool prices_vectors = true;

  /// How many instructions take as long as `cycles`.
  constexpr double in_instructions(double cycles) const { return cycles / instruction; }
};

/// What the loop IR's instructions take of their units, fitted to Zen 5. Those on vectors are for one register.
struct InstructionCosts {
  double on_floats = 0.33;
  double on_integers = 0.2;
  double shuffle = 0.55;
  double division = 2.5;
  double division_by_constant = 4;  ///< Of an integer, in other instructions.
  double scalar = 0.08;             ///< LLVM removes most of an address' arithmetic.
  double branch = 1.1;
  double load = 0.35;
  double store = 0.9;
  double unaligned = 1.8;  ///< What an access is slowed by that may span two cache lines,
  double masked = 1.7;     ///< and one with a mask.
  double gathered_lane = 1.6;
  double scattered_lane = 3;
  double evicted_line = 7;  ///< Where one iteration's lines outnumber the ways of their set in the first-level cache.
  int ways = 12;
  std::int64_t way_bytes = 4096;
  double float_latency = 3.8;
  double integer_latency = 1.1;
  double window = 200;          ///< The vector instructions in flight.
  double exposed_share = 0.35;  ///< Of the lesser times that overlap the longest.
};

/// A recent core with two multiply-add units and two load units. Times are for one vector register.
struct CpuCosts {
  FusionCosts fusion = {};
  InstructionCosts instructions = {};

  double multiply_add = 0.5;
  double multiply_add_latency = 4;
  double load = 0.5;
  double load_issue = 0.25;  ///< What a load delays the arithmetic beside it.
  double stage_a = 24;       ///< Copying A's footprint to scratch memory, often from another core's cache.
  double stream_b = 3;       ///< Reading packed B once for a task.
  double start_task = 300;
  double straggling = 0.03;    ///< The part of a task by which one thread finishes after the others.
  double small_launch = 4000;  ///< One that takes a single thread.

  // A whole kernel, as fusion prices it.
  double launch = 5000;
  double line_from_l2 = 1.8;
  double line_from_l3 = 2.4;
  double line_from_memory = 5;
  std::int64_t shared_cache_bytes = 12 << 20;  ///< A tensor of up to this size is taken to stay in the third level.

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
  std::int64_t prefetched_row_elements = 64 << 10;
  std::int64_t kept_elements = 64 << 10;  ///< Of a term that a later stage would compute again.

  std::int64_t reread_bytes = 16 << 10;     ///< What stays in the first-level cache while lines stream through it.
  std::int64_t prefetched_bytes = 8 << 10;  ///< How far ahead a stream from memory is fetched.
  std::int64_t cache_line_bytes = 64;
  // Rows whose pitch is a multiple of so many elements fall into a few sets of the first-level cache, or into two.
  std::int64_t crowded_pitch = 128;
  std::int64_t aliased_pitch = 512;
};

/// Fitted to an H200's timings.
struct WgmmaCosts {
  double multiply_adds_a_cycle = 1900;  ///< In f16, and half as many in TF32.
  double shared_bytes_a_cycle = 86;
  double epilogue_bytes_a_cycle = 14;
  double between_tiles = 370;
  double crowding = 1.19;      ///< What a main loop is slowed by when blocks share a multiprocessor,
  double hidden_share = 0.35;  ///< and how much of an epilogue another block's main loop then hides.
  double split_k_launch = 2500;
  double split_k_bytes_a_cycle = 30;
  std::int64_t cached_bytes = 32 << 20;  ///< What stays in L2 while all multiprocessors read it.
};

/// A multiprocessor's floating-point operations in a cycle, two to a multiply-add. Those of tensor cores are dense, in
/// f16.
struct Throughput {
  int f32 = 0;
  int f64 = 0;
  int tensor_cores = 0;
};

/// By the device's own compute capability, which may be newer than the architecture that it is compiled for.
constexpr Throughput throughput_of(int capability) {
  switch (capability) {
    case 70:
    case 72: return {128, 64, 1024};
    case 75: return {128, 4, 1024};
    case 80: return {128, 64, 2048};
    case 87: return {256, 4, 2048};
    case 90: return {256, 128, 4096};
    case 100: return {256, 128, 8192};
    default: return {256, 4, 1024};  // as the graphics cards since Ampere have
  }
}

/// The GEMM's figures are from an A100's data sheet. Those of reductions are estimates for an H100. Fusion's are a
/// CPU's, since none have been fitted to a GPU.
struct GpuCosts {
  FusionCosts fusion = {.least_nested_rows = 1024, .block_rows = 256, .packs_operands = false, .prices_vectors = false};

  double launch = 4000;
  double start_block = 1500;

  // A GEMM.
  double multiply_adds_a_cycle = throughput_of(80).f32 / 2.0;
  double mma_bytes_a_cycle = throughput_of(80).tensor_cores;  ///< Multiply-adds, times the size of an operand.
  double l2_bytes_a_cycle = 32;
  double stored_bytes_a_cycle = 16;
  double simt_fetch = 12.0 / 64;  ///< Taking an element through registers into shared memory.
  double between_k_tiles = 50;
  double exposed_share = 0.25;  ///< Of the shorter of multiplying and fetching, which overlap.
  int simt_registers = 60;      ///< A thread's, beside its accumulators.
  int mma_registers = 100;
  double window_taps_a_cycle = 32;  ///< From shared memory, in a chain.
  WgmmaCosts wgmma = {};

  // A reduction.
  double lone_bytes_a_cycle = 18;       ///< Of sectors, while the other multiprocessors leave the memory idle.
  double memory_bytes_a_cycle = 10.35;  ///< A multiprocessor's part of the memory's rate.
  double cluster_barrier = 4000.0 / 3;  ///< Its release is a fence for the whole GPU.
  double copying_rows = 1.1;            ///< What a block is slowed by that first fills shared memory.

  std::int64_t enough_threads = 1 << 16;  ///< In the whole GPU, to hide the latency of its memory.
  /// A result of less than this for each multiprocessor never leaves L2.
  std::int64_t cached_result_bytes = 4 << 10;
  std::int64_t cache_line_bytes = 128;
  static constexpr std::int64_t sector_bytes = 32;
  static constexpr std::int64_t run_overhead_bytes = 12;  ///< What each contiguous run of sectors costs more.
};

inline constexpr CpuCosts typical_cpu;
inline constexpr GpuCosts typical_gpu;

}  // namespace smelt::target

// From a kernel to the functions that run it on a target.
#pragma once

#include "smelt/fuse/kernel.hpp"
#include "smelt/schedule/language.hpp"

namespace smelt::schedule {

/// The parameters of a schedule. A CPU's schedule shrinks them to fit the kernel, and a GPU's masks what is over,
/// so a tiling that was tuned for one size is right for every other.
struct Tiling {
  int tile_rows = 0;  // of the result, for one task
  int tile_columns = 0;
  int tile_depth = 0;        // summed while the operands stay in the nearest memory
  int register_rows = 0;     // of the result, held in one thread's registers
  int register_columns = 0;  // in vectors, which on tensor cores are pairs

  // Kernels that are no contractions have these instead: how often to double, or to halve, the schedule's own choice.
  int task = 0;    // the work of a CPU's task, or the threads of a GPU's block
  int width = 0;   // a CPU's lanes; a GPU's team, or a thread's box
  int vector = 0;  // the lanes of a GPU's window
  int split = 0;   // the runs into which a long reduction is cut
  int blocks = 0;  // that share a GPU's row or column: 1, a cluster, or `by_passes`; 0 for the model's choice

  int points = 0;          // of Winograd's algorithm along each window, or 0 for plain sums
  bool is_planar = false;  // a CPU's lanes run along the rows
  bool streams = false;    // a CPU stores the result past its caches

  // Hopper's warpgroup products have these in place of a register tile.
  int consumers = 0;  // the warpgroups that share the tile's rows
  int residents = 0;  // the blocks that share a multiprocessor
};

/// Any number of blocks, with launches of their own for each pass over a row or column.
inline constexpr int by_passes = -1;

/// `value` after so many doublings, or halvings, and at least 1.
constexpr std::int64_t scaled(std::int64_t value, int doublings) {
  return doublings >= 0 ? value << doublings : value >> -doublings > 1 ? value >> -doublings : 1;
}

/// The form in which tuning results are stored.
std::string to_string(const Tiling& tiling);

/// Part of every autotune key. Raise it when the candidates or their meaning change, so that kernels are tuned again.
inline constexpr int candidates_version = 2;

/// The tilings worth trying, likeliest first. A kernel with nothing to tune has one.
core::Vector<Tiling> candidates(const fuse::Kernel& kernel, const Target& target);

/// Whether a contraction runs on tensor cores, whose tilings are others.
bool uses_tensor_cores(const fuse::Kernel& kernel, const Target& target);

struct Launch {
  Function function;
  core::Vector<int> parameters;      // for each of the function's buffers
  core::Vector<int> scalars;         // the slot of each of its scalars,
  core::Vector<core::Number> sizes;  // and the values of those that follow them
  std::int64_t work = 0;
  bool is_setup = false;  // it writes constants, so it runs once
  bool may_fault = false;
  bool mixes_neighbours = false;  // a result's rounding depends on inputs outside its window
  std::string summary;
};

struct Lowered {
  core::Vector<fuse::Parameter> parameters = {};  // the kernel's, then any that pass between its launches
  core::Vector<Launch> launches = {};
  std::int64_t tiles = 1;  // each of which has an equal run of the last launch's tasks
  int passed = -1;         // the parameter that it feeds to the next kernel of a chain
};

/// A contraction's launch, after the kernels that repack its factors and before the one that sums its parts.
struct ContractionSchedule {
  core::Vector<fuse::Kernel> packings = {};
  Launch launch = {};
  std::optional<fuse::Kernel> summing = {};
  std::optional<Lowered> preparation = {};  // in place of packings, where no kernel could say what is to be done
};

Lowered lower(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling);

/// Finds the pairs of kernels that a GPU runs as one. The first of a pair gets the launches of both, and the second
/// none. The other kernels are left empty, for `lower`. Each kernel has a target of its own.
core::Vector<std::optional<Lowered>> lower_pairs(const core::Vector<fuse::Kernel>& kernels,
                                                 const core::Vector<Target>& targets);
inline core::Vector<std::optional<Lowered>> lower_pairs(const core::Vector<fuse::Kernel>& kernels,
                                                        const Target& target) {
  return lower_pairs(kernels, core::Vector<Target>(kernels.size(), target));
}

/// Whether so many threads should each take whole tiles through the last launches of both. If not, the two run one
/// after the other, with all their tiles in memory.
bool runs_by_tiles(const Lowered& producer, const Lowered& consumer, int threads);

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/schedule.ipp"
#endif

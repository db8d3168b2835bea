// From a kernel to the functions that run it on a target.
#pragma once

#include "smelt/fuse/kernel.hpp"
#include "smelt/schedule/loop_ir.hpp"
#include "smelt/schedule/target.hpp"

namespace smelt::schedule {

/// The parameters of a contraction's schedule. A CPU's schedule shrinks them to fit the kernel, and a GPU's masks
/// what is over, so a tiling that was tuned for one size is right for every other.
struct Tiling {
  int tile_rows = 0;  // of the result, for one task
  int tile_columns = 0;
  int tile_depth = 0;        // summed while the operands stay in the nearest memory
  int register_rows = 0;     // of the result, held in one thread's registers
  int register_columns = 0;  // in vectors
};

/// The form in which tuning results are stored.
std::string to_string(const Tiling& tiling);

/// The tilings worth trying, likeliest first. A kernel with nothing to tune has one.
std::vector<Tiling> candidates(const fuse::Kernel& kernel, const Target& target);

struct Launch {
  Function function;
  std::vector<int> parameters;  // for each of the function's buffers
  std::vector<int> scalars;     // the slot of each of its scalars
  std::int64_t work = 0;
  bool is_setup = false;  // it writes constants, so it runs once
  std::string summary;
};

/// A contraction's launch, and the kernel that must first repack its right factor, if any.
struct ContractionSchedule {
  std::optional<fuse::Kernel> packing;
  Launch launch;
};

struct Lowered {
  std::vector<fuse::Parameter> parameters;  // the kernel's, then any that pass between its launches
  std::vector<Launch> launches;
};

Lowered lower(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling);

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/schedule.ipp"
#endif

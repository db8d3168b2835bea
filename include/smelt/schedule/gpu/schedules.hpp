// The GPU's schedules. A task is a block. Neighbouring threads take neighbouring vectors of up to 16 bytes, so that
// their accesses coalesce.
#pragma once

#include "smelt/schedule/rewrites.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::schedule::gpu {

/// Has a window's lanes run along the axis in which its source is contiguous. If a load of constants, such as a
/// depthwise filter, then lies across them, it gives the kernel that repacks those and the one that reads the copy.
std::optional<KernelPair> repack_for_lanes(fuse::Kernel& kernel, const Target& target);

/// Pointwise and window kernels, in which each thread has a few outer points of its own; and column kernels.
Launch schedule_lanes(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling);

/// Row and column kernels: part of a warp, a warp, a block or a cluster shares an outer point.
Launch schedule_teams(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling);

ContractionSchedule schedule_contraction(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling);

core::Vector<Tiling> contraction_tilings(const fuse::Kernel& kernel, const Target& target);

struct PooledSchedule {
  core::Vector<fuse::Parameter> parameters;
  core::Vector<fuse::Kernel> packings;
  Launch launch;
};

/// A contraction and a window that is its only reader, as one launch. Empty if that cannot be done, or does not pay.
std::optional<PooledSchedule> schedule_pooled(fuse::Kernel producer, fuse::Kernel consumer, const Target& target);

/// How blocks share a kernel's reductions under a tiling, as a value of `Tiling::blocks` other than 0.
int choose_sharing(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling);

/// The kernels that run a row or column kernel a pass at a time, with blocks sharing each reduction. The last one has
/// the parameters of all. Empty if they would need more workspace than the kernel may have.
core::Vector<fuse::Kernel> cut_by_passes(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling);

/// The ways for blocks to share a kernel's reductions, other than the schedule's own choice.
core::Vector<Tiling> other_sharings(const fuse::Kernel& kernel, const Target& target);

/// The length of the runs into which to split a kernel's reduction, or 0.
std::int64_t split_length(const fuse::Kernel& kernel);

}  // namespace smelt::schedule::gpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/gpu/elementwise/lanes.ipp"
#include "smelt/schedule/gpu/elementwise/repacking.ipp"
#include "smelt/schedule/gpu/gemm/contraction.ipp"
#include "smelt/schedule/gpu/gemm/pooled_contraction.ipp"
#include "smelt/schedule/gpu/reduce/group_writer.ipp"
#endif

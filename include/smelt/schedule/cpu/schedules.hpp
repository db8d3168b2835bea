// The CPU's schedules. A task is a piece of the outer axes, and a thread takes a run of tasks.
#pragma once

#include "smelt/schedule/rewrites.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::schedule::cpu {

/// Pointwise, window and column kernels: each lane has an outer point of its own.
Launch schedule_elementwise(const fuse::Kernel& kernel, const Target& target, const Config& config);

/// A copy of a window's filter or source that suits the lanes better, and the kernel that reads it, if that pays.
std::optional<KernelPair> repack_for_lanes(fuse::Kernel& kernel, const Target& target);

/// Row kernels: the lanes share an outer point, and split each stage's work.
Launch schedule_rows(const fuse::Kernel& kernel, const Target& target, const Config& config);

/// The length of the runs into which to split a kernel's reduction, or 0. It does not depend on the number of
/// threads, so neither do results.
std::int64_t split_length(const fuse::Kernel& kernel, const Target& target);

/// The kernels that run a kernel a pass at a time, if its tasks would otherwise go down long columns several times. The
/// last one has the parameters of all.
core::Vector<fuse::Kernel> cut_by_passes(const fuse::Kernel& kernel, const Target& target);

GemmSchedule schedule_gemm(fuse::Kernel kernel, const Target& target, const Config& config);

/// Whether a kernel of any family multiplies a few rows by narrow weights. It has one schedule, and nothing to tune.
bool is_gemv(const fuse::Kernel& kernel, const Target& target);
std::optional<GemmSchedule> schedule_gemv(const fuse::Kernel& kernel, const Target& target);

/// Nested kernels. Folds along both sides of the scores may take a launch each.
core::Vector<Launch> schedule_nested(const fuse::Kernel& kernel, const Target& target);

/// The candidates of a contraction, and of any other kernel.
core::Vector<Config> gemm_configs(const fuse::Kernel& kernel, const Target& target);
core::Vector<Config> other_configs(const fuse::Kernel& kernel, const Target& target);

}  // namespace smelt::schedule::cpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/cpu/candidates.ipp"
#include "smelt/schedule/cpu/elementwise/lanes.ipp"
#include "smelt/schedule/cpu/elementwise/repacking.ipp"
#include "smelt/schedule/cpu/gemm/candidates.ipp"
#include "smelt/schedule/cpu/gemm/gemm.ipp"
#include "smelt/schedule/cpu/gemv/gemv.ipp"
#include "smelt/schedule/cpu/nested/nested.ipp"
#include "smelt/schedule/cpu/reduce/rows.ipp"
#include "smelt/schedule/cpu/reduce/splitting.ipp"
#endif

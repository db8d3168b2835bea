// The GPU's schedules. A task is a block. Neighbouring threads take neighbouring vectors of up to 16 bytes, so that
// their accesses coalesce.
#pragma once

#include "smelt/schedule/rewrites.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::schedule::gpu {

/// Has a window's lanes run along the axis in which its source is contiguous. If a load of constants, such as a
/// depthwise filter, then lies across them, it gives the kernel that repacks those and the one that reads the copy.
std::optional<KernelPair> repack_for_lanes(fuse::Kernel& kernel, const Target& target);

/// Pointwise and window kernels, in which each thread has a few outer points of its own. It passes any other on.
Launch schedule_elementwise(const fuse::Kernel& kernel, const Target& target, const Config& config);

/// Row and column kernels: a reduction group, which is part of a warp, a warp, a block or a cluster, shares an outer
/// point.
Launch schedule_reduce(const fuse::Kernel& kernel, const Target& target, const Config& config);

/// How blocks share a kernel's reductions under a config, as a value of `ReduceConfig::blocks` other than 0.
int choose_sharing(const fuse::Kernel& kernel, const Target& target, const ReduceConfig& config);

/// The kernels that run a row or column kernel a pass at a time, with blocks sharing each reduction. The last one has
/// the parameters of all. Empty if they would need more workspace than the kernel may have.
core::Vector<fuse::Kernel> cut_by_passes(const fuse::Kernel& kernel, const Target& target, const ReduceConfig& config);

/// The length of the runs into which to split a kernel's reduction, or 0.
std::int64_t split_length(const fuse::Kernel& kernel, const Target& target);

GemmSchedule schedule_gemm(fuse::Kernel kernel, const Target& target, const Config& config);

struct ChainSchedule {
  const fuse::BlockChain* chain = nullptr;
  core::Vector<fuse::Parameter> parameters;
  GemmSchedule gemm;
};

/// The one of some chains that saves the most, as one launch. Empty if none can be written, or none pays.
std::optional<ChainSchedule> schedule_chain(const core::Vector<const fuse::BlockChain*>& offers,
                                            const core::Vector<fuse::Kernel>& kernels, const Target& target);

/// Nested kernels, with a launch for each side of the scores along which they fold.
core::Vector<Launch> schedule_nested(const fuse::Kernel& kernel, const Target& target, const Config& config);
/// Null unless that runs on tensor cores.
const MatrixInstruction* nested_instruction(const fuse::Kernel& kernel, const Target& target);

/// The candidates of a contraction, of a nested kernel, and of any other.
core::Vector<Config> gemm_configs(const fuse::Kernel& kernel, const Target& target);
core::Vector<Config> nested_configs(const fuse::Kernel& kernel, const Target& target);
core::Vector<Config> other_configs(const fuse::Kernel& kernel, const Target& target);

}  // namespace smelt::schedule::gpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/gpu/candidates.ipp"
#include "smelt/schedule/gpu/chain/chain.ipp"
#include "smelt/schedule/gpu/elementwise/lanes.ipp"
#include "smelt/schedule/gpu/elementwise/repacking.ipp"
#include "smelt/schedule/gpu/gemm/gemm.ipp"
#include "smelt/schedule/gpu/nested/nested.ipp"
#include "smelt/schedule/gpu/reduce/group_writer.ipp"
#include "smelt/schedule/gpu/reduce/splitting.ipp"
#endif

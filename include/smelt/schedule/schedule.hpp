// From a kernel to the functions that run it on a target.
#pragma once

#include "smelt/fuse/block_chain.hpp"
#include "smelt/schedule/config.hpp"
#include "smelt/schedule/language.hpp"

namespace smelt::schedule {

/// The configs worth trying, likeliest first. A kernel with nothing to tune has one.
core::Vector<Config> candidates(const fuse::Kernel& kernel, const Target& target);

/// Null unless a contraction runs on tensor cores, whose configs are others.
const MatrixInstruction* tensor_core_instruction(const fuse::Kernel& kernel, const Target& target);

inline bool uses_tensor_cores(const fuse::Kernel& kernel, const Target& target) {
  return tensor_core_instruction(kernel, target) != nullptr;
}

/// Null unless a CPU's contraction takes its operands in words, whose configs are others.
const MatrixInstruction* dot_instruction(const fuse::Kernel& kernel, const Target& target);

struct Launch {
  Function function;
  core::Vector<int> parameters;      // for each of the function's buffers
  core::Vector<int> scalars;         // which of the run's numbers each of its scalars is,
  core::Vector<core::Number> sizes;  // and the values of those that follow them
  std::int64_t work = 0;
  bool is_setup = false;  // it writes constants, so it runs once
  bool may_fault = false;
  bool mixes_neighbours = false;  // a result's rounding depends on inputs outside its window
  std::string summary;
  /// If it takes a norm's statistics, the kernel that reads those. It writes that one's last parameter, as its -1.
  std::shared_ptr<const fuse::Kernel> reader_of_runs = {};
};

struct Lowered {
  core::Vector<fuse::Parameter> parameters = {};  // the kernel's, then any that pass between its launches
  core::Vector<Launch> launches = {};
  std::int64_t tiles = 1;         // each of which has an equal run of the last launch's tasks
  core::Vector<int> passed = {};  // the buffers that it feeds to later kernels of a chain
};

/// A contraction's launch, after the kernels that pack its operands and before the one that reduces a split-K.
struct GemmSchedule {
  core::Vector<fuse::Kernel> packings = {};
  Launch launch = {};
  std::optional<fuse::Kernel> reduction = {};
  std::optional<Lowered> preparation = {};  // in place of packings, where no kernel could say what is to be done
};

Lowered lower(const fuse::Kernel& kernel, const Target& target, const Config& config);

/// Follows the lowering of the kernel at a position. If its epilogue takes a later kernel's statistics, that kernel is
/// replaced by the one that reads them.
void hand_statistics_on(core::Vector<fuse::Kernel>& kernels, std::size_t position, const Lowered& lowered);

/// Takes those of a GPU's chains that should be faster than their kernels apart. A chain's first kernel gets the
/// launches of all, and its others none. The other kernels are left empty, for `lower`. Each has a target of its own.
core::Vector<std::optional<Lowered>> lower_chains(const core::Vector<fuse::Kernel>& kernels,
                                                  const core::Vector<fuse::BlockChain>& chains,
                                                  const core::Vector<Target>& targets);

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/schedule.ipp"
#endif

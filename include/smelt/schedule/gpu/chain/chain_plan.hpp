// The kernels of a block's chain, made ready to be written as one function.
#pragma once

#include <algorithm>

#include "smelt/fuse/block_chain.hpp"
#include "smelt/schedule/gpu/gemm/candidates.hpp"

namespace smelt::schedule::gpu {

/// Whether a term reads what an earlier kernel of a chain has left in shared memory.
inline bool reads_tile(const fuse::Kernel& kernel, const fuse::Term& term) {
  return term.reads_memory() && kernel.parameters[term.parameter].is_tile;
}

/// A block computes the first result a slice of channels at a time, and runs the window on each. Without a last GEMM,
/// each slice has a block of its own. With one, a block takes them all, and keeps the window's results for it.
struct ChainPlan {
  const fuse::BlockChain* chain = nullptr;
  Gemm first;
  fuse::Kernel window;
  Variable channel = {};  // among the window's axes
  std::optional<Gemm> last = {};
  core::Vector<fuse::Kernel> packings = {};
  core::Vector<fuse::Parameter> parameters = {};  // of all those

  Config first_config = {};
  Config last_config = {};

  std::int64_t slice() const { return tile_of(first_config).n; }
  std::int64_t slices() const { return core::ceil_div(channel.extent, slice()); }
  /// The window's results in a tile, for each channel.
  std::int64_t results() const { return volume(window.outer) / channel.extent; }

  DType slice_dtype() const { return first.kernel.result().dtype; }
  /// The length of a slice's rows in shared memory. The spare elements put neighbouring rows in different banks.
  std::int64_t slice_pitch() const {
    return slice() + (!first.is(MatrixInstruction::Kind::fma) || size_of(slice_dtype()) < 4 ? 8 : 4);
  }

  /// That of the window's results. They are written and read in short runs, and those of several rows fill the banks.
  std::int64_t kept_pitch() const {
    const std::int64_t size = size_of(window.result().dtype);
    const std::int64_t read = last->is(MatrixInstruction::Kind::fma) ? 8 : tile_of(last_config).k;
    const std::int64_t run = std::min(slice(), read);
    if (run * size >= 128) return core::round_up(channel.extent, 16 / size);
    return core::round_up(channel.extent + run, 2 * run) - run;
  }

  std::int64_t slice_bytes() const { return tile_of(first_config).m * slice_pitch() * size_of(slice_dtype()); }
  std::int64_t kept_bytes() const { return last ? results() * kept_pitch() * size_of(window.result().dtype) : 0; }
};

/// All but its configs. Empty if a block cannot run the chain with that first GEMM.
std::optional<ChainPlan> prepare_chain(const fuse::BlockChain& chain, Gemm first, const Target& target);

}  // namespace smelt::schedule::gpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/gpu/chain/chain_plan.ipp"
#endif

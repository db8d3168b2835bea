// Decides where a CPU splits a long reduction, or a contraction's K, into runs, and a kernel into passes.
#pragma once

#include <algorithm>

#include "smelt/schedule/cpu/schedules.hpp"
#include "smelt/schedule/pass_cutter.hpp"

namespace smelt::schedule::cpu {

SMELT_INLINE std::int64_t split_length(const fuse::Kernel& kernel, const Target& /*target*/) {
  constexpr std::int64_t chains_in_a_row = 16;
  constexpr std::int64_t enough_tasks = 32;
  constexpr std::int64_t terms_in_a_task = 1 << 15;
  const std::int64_t length = volume(kernel.stages[0].axes);
  if (kernel.family == fuse::Family::contraction) {
    // A weight's gradient sums over the whole batch, and only short runs of that leave room to stage many rows. A run
    // is longer than M, so that the partial sums are smaller than the operands.
    constexpr std::int64_t shortest_run = 1 << 10;
    const fuse::Contraction& contraction = kernel.contraction.value();
    const std::int64_t run = std::max(2 * volume(contraction.m), shortest_run);
    if (!contraction.b_is_constant && length > std::max(fuse::longest_chain / 2, 4 * run))
      return std::min(run, fuse::longest_chain);
    // A staged tile that was any deeper would outgrow the caches.
    return length > 2 * fuse::longest_chain ? fuse::longest_chain : 0;
  }
  const bool is_row = kernel.family == fuse::Family::row;
  const std::int64_t results_in_a_task = is_row ? 1 : std::min<std::int64_t>(volume(kernel.outer), 64);
  const bool is_starved = volume(kernel.outer) < enough_tasks * results_in_a_task;
  const std::int64_t run = is_starved ? terms_in_a_task / core::round_up_to_power_of_two(results_in_a_task)
                                      : fuse::longest_chain * (is_row ? chains_in_a_row : 1);
  return length > 2 * run ? run : 0;
}

/// A task of such a kernel takes a narrow stripe of memory, which outgrows its cache and defeats the prefetcher. There
/// are also few stripes to share among threads.
inline bool has_long_stripes(const fuse::Kernel& kernel, const Target& target) {
  const bool reads_again = kernel.reductions() > 0 && !kernel.stages.back().axes.empty();
  if (!reads_again || !kernel.tiles.empty()) return false;
  if (kernel.family != fuse::Family::column && !continuation_of(kernel, kernel.stages[0])) return false;
  const Variables& axes = kernel.stages[0].axes;
  const std::int64_t points = std::max(volume(axes), volume(kernel.stages.back().axes));
  const std::int64_t lines = points / (kernel.family == fuse::Family::row ? axes.back().extent : 1);
  // With several stripes to share, the launches pay only for far longer ones.
  constexpr std::int64_t wide = 256;
  const bool is_wide = kernel.family == fuse::Family::column && volume(kernel.outer) >= wide;
  return lines >= target.fusion_costs().held_column * (is_wide ? 8 : 1);
}

SMELT_INLINE core::Vector<fuse::Kernel> cut_by_passes(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t lines_in_a_run = 512;
  if (!has_long_stripes(kernel, target)) return {};
  // A reduction down a column is split later, like any other.
  const auto run_length = [&](const fuse::Kernel& partial, std::int64_t /*points*/, std::int64_t length) {
    return continuation_of(partial, partial.stages[0]) ? lines_in_a_run : length;
  };
  return PassCutter(kernel, target, run_length).cut();
}

}  // namespace smelt::schedule::cpu

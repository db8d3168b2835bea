// Decides where a CPU rewrites a kernel into two.
#pragma once

#include "smelt/schedule/cpu/elementwise/stencil.hpp"
#include "smelt/schedule/cpu/schedules.hpp"

namespace smelt::schedule::cpu {

/// For a filter of many taps over planes too narrow to fill a vector: their load, and the channels that would fill one.
inline std::optional<std::pair<fuse::TermId, Variable>> narrow_planes(const fuse::Kernel& kernel,
                                                                      const Target& target) {
  constexpr std::int64_t fewest_taps = 40;
  if (!can_split(kernel) || kernel.family == fuse::Family::contraction || volume(kernel.stages[0].axes) < fewest_taps)
    return std::nullopt;
  const core::Vector<fuse::TermId> needed = kernel.needed_by(kernel.stages[0]);
  const fuse::Term* source = window_source(kernel);
  if (source == nullptr || source->kind != fuse::Term::Kind::load) return std::nullopt;
  const int lanes = target.lanes(DType::f32);
  std::int64_t width = 1;
  std::optional<Variable> channels;
  for (const Variable axis : kernel.outer) {
    const std::int64_t step = source->index.stride(axis).value_or(-1);
    if (step <= 0) return std::nullopt;
    if (step <= 4) width = std::max(width, axis.extent);
    for (const fuse::Term* load : kernel.loads_of(needed)) {
      if (step > 4 && load->index.depends_on(axis) && fuse::is_filter(kernel, kernel.stages[0], *load)) channels = axis;
    }
  }
  // The lanes that each choice would leave busy, out of those that it takes.
  const auto use = [&](std::int64_t extent) {
    return static_cast<double>(extent) / static_cast<double>(core::round_up(extent, lanes));
  };
  if (!channels || use(channels->extent) < 1.6 * use(width)) return std::nullopt;
  return std::pair(id_of(kernel, *source), *channels);
}

/// A load that `schedule_lanes` would have to gather, and that is small enough to repack first.
inline std::optional<fuse::TermId> filter_across_lanes(const fuse::Kernel& kernel) {
  if (kernel.family != fuse::Family::window && kernel.family != fuse::Family::column) return std::nullopt;
  if (kernel.outer.empty() || kernel.result().is_constant) return std::nullopt;
  for (const fuse::Term* load : kernel.loads_of(kernel.needed_by(kernel.stages[0]))) {
    if (load->index.stride(kernel.outer.back()) > 1 && fuse::is_filter(kernel, kernel.stages[0], *load)) {
      return id_of(kernel, *load);
    }
  }
  return std::nullopt;
}

SMELT_INLINE std::optional<KernelPair> repack_for_lanes(fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t most_growth = 16;
  if (const auto planes = narrow_planes(kernel, target)) {
    const auto [source, channels] = *planes;
    KernelPair pair = pack_channels_last(kernel, source, channels);
    // Where taps stray from their plane by uneven steps, each channel's copy spans many planes.
    const std::int64_t elements = kernel.parameters[kernel.terms[source].slot].offsets.size();
    if (volume(pair.first.outer) <= most_growth * elements) return pair;
  }
  if (const auto filter = filter_across_lanes(kernel)) return pack_for_lanes(kernel, *filter);
  return std::nullopt;
}

SMELT_INLINE std::int64_t split_length(const fuse::Kernel& kernel) {
  constexpr std::int64_t chains_in_a_row = 16;
  constexpr std::int64_t enough_tasks = 32;
  constexpr std::int64_t terms_in_a_task = 1 << 15;
  const std::int64_t length = volume(kernel.stages[0].axes);
  if (kernel.family == fuse::Family::contraction) {
    // A weight's gradient sums over the whole batch, and only short runs of that leave room to stage many rows. A run
    // is longer than the rows are many, so that the partial sums are smaller than the factors.
    constexpr std::int64_t shortest_run = 1 << 10;
    const fuse::Contraction contraction = fuse::as_contraction(kernel).value();
    const std::int64_t run = std::max(2 * volume(contraction.rows), shortest_run);
    if (!contraction.right_is_constant && length > std::max(longest_chain / 2, 4 * run))
      return std::min(run, longest_chain);
    // A staged tile that was any deeper would outgrow the caches.
    return length > 2 * longest_chain ? longest_chain : 0;
  }
  const bool is_row = kernel.family == fuse::Family::row;
  const std::int64_t results_in_a_task = is_row ? 1 : std::min<std::int64_t>(volume(kernel.outer), 64);
  const bool is_starved = volume(kernel.outer) < enough_tasks * results_in_a_task;
  const std::int64_t run = is_starved ? terms_in_a_task / core::round_up_to_power_of_two(results_in_a_task)
                                      : longest_chain * (is_row ? chains_in_a_row : 1);
  return length > 2 * run ? run : 0;
}

}  // namespace smelt::schedule::cpu

// Decides where a CPU copies a window's filter or source, so that the lanes read it in vectors, and where it stores a
// term that every line of a kernel would compute again.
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

/// A load that `schedule_elementwise` would have to gather, and that is small enough to repack first.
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

/// A costly term that changes along the lanes but is the same in many lines, as the scale of a batch norm over the last
/// axis is. The lanes' loop is the innermost, so it cannot be hoisted within the kernel.
inline std::optional<fuse::TermId> repeated_in_each_line(const fuse::Kernel& kernel, const Target& target) {
  using Kind = fuse::Term::Kind;
  constexpr std::int64_t fewest_uses = 16;
  if (kernel.family == fuse::Family::row || kernel.contraction || kernel.outer.size() < 2) return std::nullopt;
  if (!kernel.tiles.empty() || kernel.result().is_constant) return std::nullopt;
  const fuse::Stage& last = kernel.stages.back();
  const core::Vector<fuse::TermId> terms = kernel.needed_by(last);
  const auto vectors = static_cast<double>(core::ceil_div(volume(kernel.outer), target.lanes(DType::f32)));
  for (std::size_t left = terms.size(); left-- > 0;) {
    if (kernel.terms[terms[left]].kind != Kind::map) continue;
    const core::Vector<fuse::TermId> needed = kernel.needed_by({terms[left]});
    const auto moves_along = [&](Variable axis) { return kernel.depends_on(needed, axis); };
    std::int64_t uses = 1;
    for (const Variable axis : kernel.outer) uses *= moves_along(axis) ? 1 : axis.extent;
    if (uses < fewest_uses || !moves_along(kernel.outer.back()) || std::ranges::any_of(last.axes, moves_along))
      continue;
    const auto must_stay = [&](fuse::TermId id) {
      return kernel.terms[id].kind == Kind::stage || kernel.terms[id].kind == Kind::check;
    };
    const std::int64_t cost = kernel.cost_of(needed);
    const double saved = vectors * static_cast<double>(cost) * kernel.costs->instruction;
    if (cost > graph::cost_of(MapOp::divide) && saved > target.cpu_costs->small_launch &&
        std::ranges::none_of(needed, must_stay)) {
      return terms[left];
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
    const std::int64_t elements = kernel.parameters[kernel.terms[source].parameter].offsets.size();
    if (volume(pair.first.outer) <= most_growth * elements) return pair;
  }
  if (const auto filter = filter_across_lanes(kernel)) return pack_for_lanes(kernel, *filter);
  if (const auto term = repeated_in_each_line(kernel, target)) return pack_for_lanes(kernel, *term);
  return std::nullopt;
}

}  // namespace smelt::schedule::cpu

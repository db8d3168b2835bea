// Decides where a CPU copies a window's filter or source, so that the lanes read it in vectors, and where it stores a
// term that every line of a kernel would compute again.
#pragma once

#include "smelt/graph/bends.hpp"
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

/// Whether some terms of a stage have the same values in many lines.
inline bool repeat_often(const fuse::Kernel& kernel, const fuse::Stage& stage,
                         const core::Vector<fuse::TermId>& needed) {
  constexpr std::int64_t fewest_uses = 16;
  const auto moves_along = [&](Variable axis) { return kernel.depends_on(needed, axis); };
  std::int64_t uses = volume(stage.axes);
  for (const Variable axis : kernel.outer) uses *= moves_along(axis) ? 1 : axis.extent;
  return uses >= fewest_uses && std::ranges::none_of(stage.axes, moves_along);
}

/// Whether it pays to store a term of so many instructions first, and not to compute it for each vector of a stage.
inline bool is_worth_a_launch(const fuse::Kernel& kernel, const fuse::Stage& stage, const Target& target,
                              double instructions) {
  const auto vectors =
      static_cast<double>(core::ceil_div(volume(kernel.outer), target.lanes(DType::f32)) * volume(stage.axes));
  return kernel.tiles.empty() && !kernel.result().is_constant && instructions > graph::cost_of(MapOp::divide) &&
         vectors * instructions * kernel.costs->instruction > target.cpu_costs->small_launch;
}

/// Makes one axis of the groups and their few channels in a channels-last image. Only loads that many lines share may
/// tell the two apart, since `repeated_in_each_line` then has those stored for each channel.
inline void join_short_lines(fuse::Kernel& kernel, const Target& target) {
  const auto axes = short_lines_of(kernel, target.lanes(DType::f32));
  if (!axes ||
      !is_worth_a_launch(kernel, kernel.stages[0], target, kernel.costs->in_instructions(kernel.costs->gather)))
    return;
  fuse::Kernel joined = kernel;
  join_axes(joined, axes->first, axes->second);
  const Variable line = joined.outer.back();
  for (const fuse::TermId id : joined.needed_by(joined.stages[0])) {
    const fuse::Term& term = joined.terms[id];
    const bool is_shared = term.kind == fuse::Term::Kind::load && repeat_often(joined, joined.stages[0], {id});
    if (term.mask.depends_on(line) || (!term.index.stride(line) && !is_shared)) return;
  }
  const auto runs_on = [&](const fuse::Store& store) { return store.offset.stride(line) == 1; };
  if (std::ranges::all_of(joined.stages[0].stores, runs_on)) kernel = std::move(joined);
}

/// A costly term that changes along the lanes but is the same in many lines, as the scale of a batch norm over the last
/// axis is. The lanes' loop is the innermost, so it cannot be hoisted within the kernel.
inline std::optional<fuse::TermId> repeated_in_each_line(const fuse::Kernel& kernel, const fuse::Stage& stage,
                                                         const Target& target) {
  if (kernel.family == fuse::Family::row || kernel.contraction || kernel.outer.empty()) return std::nullopt;
  const Variable line = kernel.outer.back();
  const auto must_stay = [&](fuse::TermId id) {
    return kernel.terms[id].kind == fuse::Term::Kind::stage || kernel.terms[id].kind == fuse::Term::Kind::check;
  };
  const core::Vector<fuse::TermId> terms = kernel.needed_by(stage);
  for (std::size_t left = terms.size(); left-- > 0;) {
    const core::Vector<fuse::TermId> needed = kernel.needed_by({terms[left]});
    if (!kernel.depends_on(needed, line) || !repeat_often(kernel, stage, needed)) continue;
    // Arithmetic does leave a stage's own loops. A load that comes in pieces has branches, which do not.
    double instructions = stage.axes.empty() ? static_cast<double>(kernel.cost_of(needed)) : 0;
    for (const fuse::Term* load : kernel.loads_of(needed))
      instructions += load->index.stride(line) ? 0 : kernel.costs->in_instructions(kernel.costs->gather);
    if (is_worth_a_launch(kernel, stage, target, instructions) && std::ranges::none_of(needed, must_stay))
      return terms[left];
  }
  return std::nullopt;
}

/// Joins a pointwise result's innermost axis to the next, if it has only the few phases of an upsampling or a shuffle.
/// The lanes then interleave the phases' loads, and store whole vectors.
inline void join_phases(fuse::Kernel& kernel) {
  const auto with_stride = [&](std::int64_t stride) {
    return std::ranges::find_if(kernel.outer, [&](Variable axis) {
      return std::ranges::all_of(kernel.stages[0].stores,
                                 [&](const fuse::Store& store) { return store.offset.stride(axis) == stride; });
    });
  };
  const auto low = with_stride(1);
  if (low == kernel.outer.end() || (low->extent != 2 && low->extent != 4)) return;
  const auto high = with_stride(low->extent);
  if (high == kernel.outer.end() || high->extent < kernel.costs->lanes / 2) return;
  for (const fuse::Term& term : kernel.terms) {
    if (term.kind == fuse::Term::Kind::gather || term.kind == fuse::Term::Kind::random) return;
    const std::int64_t step = interior_of(term.index, *high, kernel.costs->lanes).stride(*high).value_or(-1);
    const bool runs_on = step == low->extent && term.index.stride(*low) == 1;
    if (term.kind == fuse::Term::Kind::load && step != 0 && step != 1 && !runs_on) return;
    // Each phase may have a formula of its own, which all lanes would then compute.
    if (term.mask.depends_on(*low) || (!term.reads_memory() && term.index.depends_on(*low))) return;
  }
  join_axes(kernel, *high, *low);
}

SMELT_INLINE std::optional<KernelPair> repack_for_lanes(fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t most_growth = 16;
  if (kernel.family == fuse::Family::pointwise) join_phases(kernel);
  if (kernel.family == fuse::Family::pointwise) join_short_lines(kernel, target);
  if (const auto planes = narrow_planes(kernel, target)) {
    const auto [source, channels] = *planes;
    KernelPair pair = pack_channels_last(kernel, source, channels);
    // Where taps stray from their plane by uneven steps, each channel's copy spans many planes.
    const std::int64_t elements = kernel.parameters[kernel.terms[source].parameter].offsets.size();
    if (volume(pair.first.outer) <= most_growth * elements) return pair;
  }
  if (const auto filter = filter_across_lanes(kernel)) return pack_for_lanes(kernel, *filter);
  for (const fuse::Stage& stage : kernel.stages) {
    if (const auto term = repeated_in_each_line(kernel, stage, target)) return pack_for_lanes(kernel, *term);
  }
  return std::nullopt;
}

}  // namespace smelt::schedule::cpu

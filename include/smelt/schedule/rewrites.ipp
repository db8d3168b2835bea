#pragma once

#include <algorithm>

#include "smelt/core/buffer.hpp"
#include "smelt/fuse/axes.hpp"
#include "smelt/fuse/contraction.hpp"
#include "smelt/schedule/extents.hpp"
#include "smelt/schedule/rewrites.hpp"
#include "smelt/schedule/terms.hpp"

namespace smelt::schedule {

/// Makes `pair.first` end by storing `value` over its outer axes, and gives the second kernel's load of it.
inline fuse::Term pass_between(KernelPair& pair, fuse::TermId value, DType dtype, bool is_constant) {
  const graph::Index offset = flatten(pair.first.outer);
  const int parameter = static_cast<int>(pair.first.parameters.size());
  pair.first.parameters.push_back({-1, dtype, offset.range(), core::buffer_alignment, is_constant});
  pair.first.tiles.clear();
  pair.first.stages.back() = {.stores = {{parameter, offset, value}}};
  pair.second.parameters = pair.first.parameters;
  pair.second.variable_count = pair.first.variable_count;
  return {.kind = fuse::Term::Kind::load, .dtype = dtype, .parameter = parameter, .index = offset};
}

/// Makes `pair.first` store its reduction for each of `runs`, and `pair.second` fold those.
inline void pass_partials(KernelPair& pair, const graph::Variables& runs) {
  fuse::Kernel& partial = pair.first;
  partial.outer.insert(partial.outer.begin(), runs.begin(), runs.end());
  fuse::Members members = partial.stages[0].members();
  core::Vector<fuse::Store> stores;
  for (int member = 0; member < std::ssize(members); ++member) {
    const fuse::TermId result = partial.add_result(0, member);
    members[member].value =
        pair.second.add(pass_between(pair, result, computed_as(partial, result), pair.second.result().is_constant));
    stores.push_back(partial.stages.back().stores[0]);
  }
  partial.stages.back().stores = std::move(stores);
  pair.second.stages[0].axes = runs;
  pair.second.stages[0].set_members(members);
  fuse::arrange_axes(pair.second);
}

SMELT_INLINE void set_operands(fuse::Kernel& kernel, fuse::TermId a, fuse::TermId b) {
  fuse::Term product = kernel.terms[kernel.stages[0].value];
  product.operands = {kernel.contraction->a = a, kernel.contraction->b = b};
  kernel.stages[0].value = kernel.add(std::move(product));
}

/// Makes `pair.first` store an operand over its outer axes, and `pair.second` load it. `places` says where on those.
inline void pass_operand(KernelPair& pair, fuse::Operand operand, DType dtype, const graph::Bindings& places) {
  const fuse::Contraction& contraction = *pair.second.contraction;
  const fuse::TermId value = contraction.term(operand);
  pair.first.stages.resize(1);
  fuse::Term packed = pass_between(pair, value, dtype, pair.second.is_constant(pair.second.needed_by({value})));
  fuse::arrange_axes(pair.first);

  packed.index = packed.index.substitute(places);
  const fuse::TermId load = pair.second.add(packed);
  const bool is_a = operand == fuse::Operand::a;
  set_operands(pair.second, is_a ? load : contraction.a, is_a ? contraction.b : load);
}

SMELT_INLINE bool can_split(const fuse::Kernel& kernel) {
  return kernel.reductions() == 1 && kernel.stages[1].axes.empty() && kernel.tiles.empty();
}

/// Elsewhere each term becomes its identity. A contraction's sum of products stays one.
SMELT_INLINE void guard_members(fuse::Kernel& kernel, fuse::Stage& stage, const graph::Mask& mask) {
  fuse::Members members = stage.members();
  for (fuse::Member& member : members) {
    fuse::Term term = kernel.terms[member.value];
    if (kernel.family != fuse::Family::contraction) {
      member.value = kernel.guard(member.value, mask, identity_of(member.op, term.dtype));
      continue;
    }
    for (fuse::TermId& operand : term.operands) operand = kernel.guard(operand, mask, {});
    member.value = kernel.add(std::move(term));
  }
  stage.set_members(members);
}

SMELT_INLINE KernelPair split_reduction(const fuse::Kernel& kernel, std::int64_t length) {
  KernelPair pair{kernel, kernel};
  fuse::Kernel& partial = pair.first;
  graph::Variables runs = kernel.stages[0].axes;
  graph::Variables& within = partial.stages[0].axes;
  within = take_innermost(runs, length);

  const graph::Variable cut = runs.back();
  const std::int64_t longest = std::min(length / volume(within), cut.extent);
  // A ragged last run needs a mask, under which a window is no longer seen to slide.
  std::int64_t step = longest;
  while (kernel.family == fuse::Family::contraction && cut.extent % step != 0) --step;
  if (3 * step < longest) step = longest;
  runs.back() = partial.new_variable(core::ceil_div(cut.extent, step));
  within.insert(within.begin(), partial.new_variable(step));
  const graph::Index position = runs.back() * step + within.front();
  partial.substitute_guarded(cut, position);
  guard_members(partial, partial.stages[0], graph::Mask().require_within(position, cut.extent));
  pass_partials(pair, runs);
  fuse::arrange_axes(partial);
  return pair;
}

SMELT_INLINE KernelPair split_k(const fuse::Kernel& kernel, std::int64_t splits) {
  KernelPair pair{kernel, kernel};
  graph::Variables& batch = pair.first.contraction->batch;
  batch.insert(batch.begin(), pair.first.new_variable(splits));
  pass_partials(pair, graph::Variables(1, batch[0]));
  return pair;
}

SMELT_INLINE std::optional<fuse::TermId> compressed_source(const fuse::Kernel& kernel, fuse::TermId operand) {
  if (!core::is_float(kernel.terms[operand].dtype)) return std::nullopt;
  const core::Vector<fuse::TermId> needed = kernel.needed_by({operand});
  const fuse::Term* source = kernel.largest_load(needed);
  if (source == nullptr || source->kind != fuse::Term::Kind::load) return std::nullopt;
  // Unsigned bytes that change from run to run are pixels, whose many taps make a converted copy pay.
  if (source->dtype != DType::i8 && (source->dtype != DType::u8 || !kernel.parameters[source->parameter].is_constant)) {
    return std::nullopt;
  }
  for (const fuse::Term* other : kernel.loads_of(needed)) {
    if (other != source && other->index.range().size() >= source->index.range().size()) return std::nullopt;
  }
  return id_of(kernel, *source);
}

SMELT_INLINE std::optional<fuse::TermId> narrow_source(const fuse::Kernel& kernel, fuse::TermId operand) {
  const std::optional<fuse::TermId> narrow = fuse::narrow_operand(kernel, operand);
  const bool is_weight =
      narrow && kernel.terms[*narrow].kind == fuse::Term::Kind::load && kernel.is_constant({*narrow});
  return is_weight ? narrow : compressed_source(kernel, operand);
}

SMELT_INLINE KernelPair pack_b(const fuse::Kernel& kernel, std::int64_t width, std::optional<fuse::TermId> narrow) {
  const fuse::Contraction& contraction = *kernel.contraction;
  KernelPair pair{kernel, kernel};
  fuse::Kernel& packing = pair.first;
  const graph::Variable column = contraction.n.back();
  const fuse::TermId bytes = narrow.value_or(-1);
  const bool packs_bytes = bytes >= 0 && kernel.depends_on({bytes}, column);
  const core::Vector<fuse::TermId> needed = kernel.needed_by({packs_bytes ? bytes : contraction.b});
  const graph::Variable panel = packing.new_variable(core::ceil_div(column.extent, width));
  const graph::Variable within = packing.new_variable(width);
  packing.substitute_guarded(column, panel * width + within);
  packing.outer.clear();
  for (const graph::Variables* const axes : {&contraction.batch, &contraction.n, &contraction.k}) {
    for (const graph::Variable axis : *axes) {
      if (kernel.depends_on(needed, axis)) packing.outer.push_back(axis == column ? panel : axis);
    }
  }
  packing.outer.push_back(within);
  const graph::Bindings places = graph::Bindings(panel, column / width).bind(within, column % width);
  if (!packs_bytes) {
    pass_operand(pair, fuse::Operand::b, computed_as(kernel, contraction.b), places);
    return pair;
  }
  packing.stages.resize(1);
  fuse::Term& load = pair.second.terms[bytes];
  load = pass_between(pair, bytes, load.dtype, kernel.is_constant(needed));
  load.index = load.index.substitute(places);
  fuse::arrange_axes(packing);
  return pair;
}

SMELT_INLINE KernelPair pack_k_major(const fuse::Kernel& kernel, fuse::Operand operand, DType dtype,
                                     std::int64_t alignment, const core::Vector<Sliding>& windows) {
  const fuse::Contraction& contraction = *kernel.contraction;
  KernelPair pair{kernel, kernel};
  fuse::Kernel& packing = pair.first;
  const core::Vector<fuse::TermId> needed = kernel.needed_by({contraction.term(operand)});
  const graph::Variable last = contraction.k.back();
  packing.outer.clear();
  for (const graph::Variables* const axes : {&contraction.batch, &contraction.m, &contraction.n, &contraction.k}) {
    for (const graph::Variable axis : *axes) {
      if (axis != last && kernel.depends_on(needed, axis)) packing.outer.push_back(axis);
    }
  }

  packing.outer.push_back(last);
  graph::Bindings places;
  for (const Sliding& window : windows) {
    const graph::Variable position = packing.new_variable(window.span(window.row.extent));
    const graph::Index steps = position - window.origin();
    packing.substitute(
        graph::Bindings(window.row, steps * window.rows_a_step).bind(window.tap, steps * window.taps_a_step));
    *std::find(packing.outer.begin(), packing.outer.end(), window.row) = position;
    core::erase(packing.outer, window.tap);
    places.bind(position, window.position());
  }
  // A last axis that divides the alignment shares its vectors with the axis before, so that one is padded.
  const bool runs_on = alignment % last.extent == 0 && !windows.empty();
  graph::Variable& line = packing.outer[packing.outer.size() - (runs_on ? 2 : 1)];
  const graph::Variable unpadded = std::exchange(
      line, packing.new_variable(core::round_up(line.extent, runs_on ? alignment / last.extent : alignment)));
  packing.substitute_guarded(unpadded, line);
  places.bind(line, graph::Index(unpadded).substitute(places));
  pass_operand(pair, operand, dtype, places);
  return pair;
}

SMELT_INLINE KernelPair pack_for_lanes(const fuse::Kernel& kernel, fuse::TermId term) {
  KernelPair pair{kernel, kernel};
  const core::Vector<fuse::TermId> needed = kernel.needed_by({term});
  graph::Variables& axes = pair.first.outer;
  for (const fuse::Stage& stage : kernel.stages) axes.insert(axes.end() - 1, stage.axes.begin(), stage.axes.end());
  core::erase_if(axes, [&](graph::Variable axis) { return !kernel.depends_on(needed, axis); });
  pair.first.stages.resize(1);
  pair.first.writes_large_output = false;
  pair.second.terms[term] = pass_between(pair, term, kernel.terms[term].dtype, kernel.is_constant(needed));
  fuse::arrange_axes(pair.first);
  return pair;
}

/// Taking away a multiple of a condition can only lower an index.
SMELT_INLINE std::int64_t least_under(graph::Index index, const graph::Mask& mask) {
  for (const graph::Index& condition : mask.conditions()) {
    if (condition.is_constant()) continue;
    const auto& [atom, factor] = condition.summands()[0];
    const std::int64_t times =
        atom->kind == graph::Atom::Kind::variable ? index.stride(atom->variable).value_or(0) / factor : 0;
    if (times > 0 && (index - condition * times).range().low > index.range().low) index = index - condition * times;
  }
  return index.range().low;
}

SMELT_INLINE KernelPair pack_channels_last(const fuse::Kernel& kernel, fuse::TermId load, graph::Variable channels) {
  KernelPair pair{kernel, kernel};
  fuse::Kernel& packing = pair.first;
  const fuse::Term& source = kernel.terms[load];
  const std::int64_t plane = source.index.stride(channels).value();
  // The copy keeps the axes that step over whole planes. In a filter's gradient, the sum over the batch is one.
  packing.outer.insert(packing.outer.begin(), kernel.stages[0].axes.begin(), kernel.stages[0].axes.end());
  core::erase_if(packing.outer, [&](graph::Variable axis) {
    return axis == channels || std::abs(source.index.stride(axis).value_or(0)) < plane;
  });
  graph::Bindings first_plane(channels, 0);
  for (const graph::Variable axis : packing.outer) first_plane.bind(axis, 0);
  const graph::Index within = source.index.substitute(first_plane);
  const graph::Range reach{least_under(within, source.mask), -least_under(within * -1, source.mask)};
  const graph::Variable position = packing.new_variable(std::max<std::int64_t>(reach.size(), 1));
  packing.outer.insert(packing.outer.end(), {position, channels});

  fuse::Term copied = source;
  copied.index = source.index - within + position + reach.low;
  const graph::Range bounds = kernel.parameters[source.parameter].offsets;
  copied.mask = graph::Mask().require_within(copied.index - bounds.low, bounds.size());
  packing.stages.resize(1);
  fuse::Term& packed = pair.second.terms[load];
  packed = pass_between(pair, packing.add(std::move(copied)), source.dtype, kernel.is_constant({load}));
  packed.index = packed.index.substitute({position, within - reach.low});
  packed.mask = source.mask;
  fuse::arrange_axes(packing);
  fuse::arrange_axes(pair.second);
  return pair;
}

SMELT_INLINE std::optional<std::pair<graph::Variable, graph::Variable>> short_lines_of(const fuse::Kernel& kernel,
                                                                                       int lanes) {
  constexpr std::int64_t longest = 32;
  const fuse::Term* source = source_of(kernel, kernel.stages[0]);
  if (source == nullptr || kernel.outer.size() < 3) return std::nullopt;
  const graph::Index stored = kernel.stages[0].stores[0].offset;
  graph::Variables axes = kernel.outer;
  fuse::sort_by_step(axes, stored);
  const graph::Variable low = axes.back();
  const graph::Variable high = axes[axes.size() - 2];
  const auto runs_on = [&](const graph::Index& offset) {
    return offset.stride(low) == 1 && offset.stride(high) == low.extent;
  };
  if (low.extent > longest || low.extent % lanes == 0 || !runs_on(stored) || !runs_on(source->index))
    return std::nullopt;
  return std::pair(high, low);
}

SMELT_INLINE void join_axes(fuse::Kernel& kernel, graph::Variable high, graph::Variable low) {
  const graph::Variable joined = kernel.new_variable(high.extent * low.extent);
  kernel.substitute(graph::Bindings(high, joined / low.extent).bind(low, joined % low.extent));
  core::erase_if(kernel.outer, [&](graph::Variable axis) { return axis == high || axis == low; });
  kernel.outer.push_back(joined);
}

SMELT_INLINE void pad_k(fuse::Kernel& kernel, std::int64_t extent) {
  fuse::Contraction& contraction = *kernel.contraction;
  const graph::Variable axis = std::exchange(contraction.k.back(), kernel.new_variable(extent));
  kernel.substitute_guarded(axis, contraction.k.back());
  kernel.stages[0].axes = contraction.k;

  const graph::Mask counts = graph::Mask().require_within(contraction.k.back(), axis.extent);
  const fuse::TermId a = kernel.guard(contraction.a, counts, {});
  set_operands(kernel, a, kernel.guard(contraction.b, counts, {}));
}

SMELT_INLINE std::int64_t workspace_of(const core::Vector<fuse::Parameter>& parameters) {
  std::int64_t bytes = 0;
  for (const fuse::Parameter& parameter : parameters) {
    if (parameter.buffer >= 0 || parameter.is_constant) continue;
    bytes += core::round_up(parameter.offsets.size() * size_of(parameter.dtype), core::buffer_alignment);
  }
  return bytes;
}

}  // namespace smelt::schedule

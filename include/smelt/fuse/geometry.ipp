#pragma once

#include <algorithm>
#include <numeric>

#include "smelt/fuse/contraction.hpp"
#include "smelt/fuse/geometry.hpp"

namespace smelt::fuse {

inline DType type_before_widening(const Kernel& kernel, TermId id) {
  const Term& term = kernel.terms[id];
  if (term.kind != Term::Kind::map || term.op != MapOp::cast) return term.dtype;
  const DType source = kernel.terms[term.operands[0]].dtype;
  return core::arithmetic_type(source) == term.dtype ? source : term.dtype;
}

class GeometryReader {
 public:
  GeometryReader(const Kernel& kernel, const Variables& results, const core::Vector<Read>& reads)
      : kernel_(kernel), results_(results), reads_(reads) {
    for (const Variable axis : sum_.axes) first_term_.bind(axis, 0);
  }

  Geometry read(const graph::Sweep* note) const {
    Geometry geometry = with_operands(sum_.value, -1);
    const Term& value = kernel_.terms[sum_.value];
    if (kernel_.sums_products(sum_)) {
      Geometry product = with_operands(value.operands[0], value.operands[1]);
      if (product.sweep.windows.empty()) {
        Geometry swapped = with_operands(value.operands[1], value.operands[0]);
        if (!swapped.sweep.windows.empty()) product = std::move(swapped);
      }
      const bool is_reused = product.m * product.n > 1 || note != nullptr;
      if (is_reused && product.input.term >= 0 && product.weight.term >= 0) geometry = std::move(product);
    }
    if (note != nullptr) geometry.sweep = *note;
    return geometry;
  }

 private:
  Geometry with_operands(TermId input, TermId weight) const {
    Geometry geometry{.input = largest_read(input), .weight = weight >= 0 ? largest_read(weight) : Read()};
    geometry.dtype =
        type_before_widening(kernel_, weight < 0 && geometry.input.term >= 0 ? geometry.input.term : input);
    AxisRoles roles = roles_of(results_, [&](Operand operand, Variable axis) {
      return depends_on((operand == Operand::a ? geometry.input : geometry.weight).index, axis);
    });
    core::erase_if(roles.batch, [&](Variable axis) { return !depends_on(geometry.input.index, axis); });
    geometry.batch = volume(roles.batch);
    geometry.m = volume(roles.m);
    geometry.n = volume(roles.n);
    geometry.k = volume(sum_.axes);
    geometry.sweep = sweep_of(geometry.input, geometry.weight);
    geometry.sweep.out_channels = geometry.batch * geometry.n;
    geometry.sweep.has_bias = weight >= 0 && adds_bias(roles.m);
    return geometry;
  }

  Read largest_read(TermId value) const {
    const core::Vector<TermId> needed = kernel_.needed_by({value});
    const Read* largest = nullptr;
    for (const Read& read : reads_) {
      if (std::count(needed.begin(), needed.end(), read.term) == 0) continue;
      if (largest == nullptr || read.shape.numel() > largest->shape.numel()) largest = &read;
    }
    return largest != nullptr ? *largest : Read();
  }

  /// Each axis of the input is the batch, a channel axis or a spatial one.
  graph::Sweep sweep_of(const Read& input, const Read& weight) const {
    graph::Sweep sweep;
    bool slides = false;
    for (int axis = 0; axis < input.shape.rank(); ++axis) {
      const Index start = input.index[axis].substitute(first_term_);
      const Index tap = input.index[axis] - start;
      const bool picks_group = std::ranges::any_of(
          results_, [&](Variable result) { return start.depends_on(result) && depends_on(weight.index, result); });
      const bool is_window = !picks_group && !start.is_constant() && !tap.is_constant();
      if (picks_group) sweep.groups *= positions_of(start);
      if (is_window || (axis > 1 && !picks_group && tap.is_constant())) {
        sweep.windows.push_back(window_of(input.shape[axis], start, tap));
      } else {
        (axis == 0 && !picks_group && tap.is_constant() ? sweep.batch : sweep.in_channels) *= input.shape[axis];
      }
      slides |= is_window;
    }
    if (!slides) sweep.windows.clear();
    return sweep;
  }

  static std::int64_t step_of(const Index& index) {
    std::int64_t step = 0;
    for (const Index::Summand& summand : index.summands()) step = std::gcd(step, summand.factor);
    return std::max<std::int64_t>(step, 1);
  }

  static std::int64_t positions_of(const Index& index) { return (index.range().size() - 1) / step_of(index) + 1; }

  /// Padding that no window reaches leaves no trace, so it is taken to be even wherever that fits.
  static graph::Window window_of(std::int64_t extent, const Index& start, const Index& tap) {
    const graph::Range reach = (start + tap).range();
    const std::int64_t before = std::max<std::int64_t>(-reach.low, 0);
    graph::Window window{extent, positions_of(tap), step_of(start), step_of(tap), before, before};
    if (window.output() != positions_of(start)) window.pad_after = std::max<std::int64_t>(reach.high + 1 - extent, 0);
    return window;
  }

  /// Whether the sum is added to a load that is the same in all rows.
  bool adds_bias(const Variables& rows) const {
    for (const Term& term : kernel_.terms) {
      if (term.kind != Term::Kind::map || term.op != MapOp::add) continue;
      for (const int side : {0, 1}) {
        const TermId other = source_of(term.operands[1 - side]);
        const bool is_bias = kernel_.terms[source_of(term.operands[side])].kind == Term::Kind::stage &&
                             kernel_.terms[other].kind == Term::Kind::load;
        if (is_bias && std::ranges::none_of(rows, [&](Variable row) { return kernel_.depends_on({other}, row); }))
          return true;
      }
    }
    return false;
  }

  TermId source_of(TermId id) const {
    while (kernel_.terms[id].kind == Term::Kind::map && kernel_.terms[id].op == MapOp::cast) {
      id = kernel_.terms[id].operands[0];
    }
    return id;
  }

  const Kernel& kernel_;
  const Variables& results_;
  const core::Vector<Read>& reads_;
  const Stage& sum_ = kernel_.stages[0];
  Bindings first_term_;
};

SMELT_INLINE Geometry read_geometry(const Kernel& kernel, const Variables& results, const core::Vector<Read>& reads,
                                    const graph::Sweep* note) {
  return GeometryReader(kernel, results, reads).read(note);
}

SMELT_INLINE Geometry nested_geometry(const Kernel& kernel) {
  const Stage& dot = kernel.stages[0];
  const core::Vector<TermId>& operands = kernel.terms[dot.value].operands;
  return {.dtype = type_before_widening(kernel, operands[0]),
          .input = {operands[0]},
          .weight = {operands[1]},
          .batch = volume(kernel.outer),
          .m = dot.tile[0].extent,
          .n = dot.tile[1].extent,
          .k = dot.axes[0].extent};
}

}  // namespace smelt::fuse

#pragma once

#include <algorithm>
#include <cstdlib>

#include "smelt/core/sort.hpp"
#include "smelt/fuse/axes.hpp"
#include "smelt/fuse/family.hpp"

namespace smelt::fuse {

inline void for_each_axis_list(Kernel& kernel, core::FunctionRef<void(Variables&)> visit) {
  visit(kernel.outer);
  for (Stage& stage : kernel.stages) visit(stage.axes);
}

/// A proper factor of the axis' extent by which some index divides it, or 0.
inline std::int64_t divisor_of(const Kernel& kernel, Variable axis) {
  std::int64_t found = 0;
  kernel.for_each_index([&](const Index& index) {
    index.for_each_atom([&](const graph::Atom& atom) {
      if (atom.kind != graph::Atom::Kind::quotient && atom.kind != graph::Atom::Kind::remainder) return;
      const std::int64_t divisor = atom.right.constant();
      if (divisor < axis.extent && axis.extent % divisor == 0 && atom.left.stride(axis) == 1) found = divisor;
    });
  });
  return found;
}

SMELT_INLINE void split_axes(Kernel& kernel) {
  for_each_axis_list(kernel, [&](Variables& axes) {
    for (std::size_t position = 0; position < axes.size();) {
      const Variable axis = axes[position];
      const std::int64_t divisor = divisor_of(kernel, axis);
      if (divisor == 0) {
        ++position;
        continue;
      }
      const Variable high = kernel.new_variable(axis.extent / divisor);
      const Variable low = kernel.new_variable(divisor);
      kernel.substitute({axis, high * divisor + low});
      axes[position] = low;
      axes.insert(axes.begin() + position, high);
    }
  });
}

SMELT_INLINE void sort_by_step(Variables& axes, const Index& offset) {
  core::sort_by(
      axes, [&](Variable axis) { return offset.depends_on(axis) ? -std::abs(first_step(offset, axis)) : INT64_MIN; });
}

SMELT_INLINE bool move_together(const Kernel& kernel, const Stage& stage, Variable high, Variable low) {
  bool together = true;
  kernel.for_each_index(stage, [&](const Index& index) {
    const auto step = index.stride(low);
    if (!step || index.stride(high) != *step * low.extent) together = false;
  });
  return together;
}

inline void merge_axes(Kernel& kernel, Variables& axes) {
  for (std::size_t low = axes.size(); low-- > 1;) {
    const auto together = [&](const Stage& stage) { return move_together(kernel, stage, axes[low - 1], axes[low]); };
    if (!std::ranges::all_of(kernel.stages, together)) continue;
    const Variable merged = kernel.new_variable(axes[low - 1].extent * axes[low].extent);
    kernel.substitute(Bindings(axes[low - 1], 0).bind(axes[low], merged));
    axes[low - 1] = merged;
    axes.erase(axes.begin() + low);
  }
}

SMELT_INLINE void arrange_axes(Kernel& kernel) {
  for_each_axis_list(kernel,
                     [](Variables& axes) { core::erase_if(axes, [](Variable axis) { return axis.extent == 1; }); });
  const Index stored = kernel.stages.back().stores[0].offset;
  sort_by_step(kernel.outer, stored);
  for (Stage& stage : kernel.stages) {
    const Term* load = stage.stores.empty() ? kernel.largest_load(kernel.needed_by(stage)) : nullptr;
    sort_by_step(stage.axes, load != nullptr ? load->index : stored);
  }
  for_each_axis_list(kernel, [&](Variables& axes) { merge_axes(kernel, axes); });
  choose_family(kernel);
}

}  // namespace smelt::fuse

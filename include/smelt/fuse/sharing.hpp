// How the points of a kernel share the elements that they read at some indices.
#pragma once

#include "smelt/graph/graph.hpp"

namespace smelt::fuse {

inline graph::Variables variables_in(const graph::Indices& indices) {
  graph::Variables variables;
  for (const graph::Index& index : indices) {
    index.for_each_atom([&](const graph::Atom& atom) {
      if (atom.kind == graph::Atom::Kind::variable && !contains(variables, atom.variable)) {
        variables.push_back(atom.variable);
      }
    });
  }
  return variables;
}

/// For each axis of `shape`, the length of the runs along it over which `indices` stay the same.
inline std::vector<std::int64_t> sharing_of(const Shape& shape, const graph::Indices& indices) {
  std::vector<std::int64_t> runs;
  for (const graph::Variable axis : graph::axes_of(shape)) {
    std::int64_t run = axis.extent;
    for (const graph::Index& index : indices) {
      index.for_each_atom([&](const graph::Atom& atom) {
        const std::int64_t divisor = atom.right.constant();
        if (atom.kind == graph::Atom::Kind::quotient && atom.left == axis && run % divisor == 0) run = divisor;
      });
    }
    // The guess is right if the position within a run drops out.
    const graph::Variable within{INT32_MAX, run};
    const graph::Bindings split(axis, graph::Variable{axis.id, axis.extent / run} * run + within);
    for (const graph::Index& index : indices) {
      if (index.substitute(split).depends_on(within)) run = 1;
    }
    runs.push_back(run);
  }
  return runs;
}

/// Whether `indices` take an axis of `shape` apart into digits that do not fill it, as a crop of a shuffle does. The
/// axis cannot be split then, and a contraction whose operands each need one digit would no longer be one.
inline bool tangles_axes(const Shape& shape, const graph::Indices& indices) {
  for (const graph::Variable axis : graph::axes_of(shape)) {
    int readers = 0;
    bool is_uneven = false;
    for (const graph::Index& index : indices) {
      readers += index.depends_on(axis) ? 1 : 0;
      index.for_each_atom([&](const graph::Atom& atom) {
        if (atom.kind != graph::Atom::Kind::remainder || atom.left.stride(axis) != 1) return;
        is_uneven |= (axis.extent > atom.right.constant() && axis.extent % atom.right.constant() != 0);
      });
    }
    if (readers > 1 && is_uneven) return true;
  }
  return false;
}

}  // namespace smelt::fuse

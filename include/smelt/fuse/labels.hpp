// Carries the names that a user gave to parts of a graph over to the kernels.
#pragma once

#include <algorithm>

#include "smelt/fuse/kernel.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::fuse {

template <class Name>
void add_once(core::Vector<Name>& names, const Name& name) {
  if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
}

inline void note_labels(Kernel& kernel, const graph::Provenance& provenance) {
  for (const std::string* name : {provenance.label.get(), provenance.scope.get()}) {
    if (name != nullptr) add_once(kernel.labels, provenance.is_gradient ? *name + " (gradient)" : *name);
  }
}

/// Notes that a kernel computes a node.
inline void note_operator(Kernel& kernel, const graph::Node& node) {
  if (node.origin.empty()) return;
  // Equal views are one node, which has the names of only the first operator that took it.
  if (node.primitive != graph::Primitive::reindex) note_labels(kernel, node.provenance);
  // A check may have its complaint after the name.
  add_once(kernel.operators, node.origin.substr(0, node.origin.find(':')));
}

}  // namespace smelt::fuse

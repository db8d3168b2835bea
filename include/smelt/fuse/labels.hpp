// Carries the names that a user gave to parts of a graph over to the kernels.
#pragma once

#include <algorithm>

#include "smelt/fuse/kernel.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::fuse {

inline void note_labels(Kernel& kernel, const graph::Provenance& provenance) {
  for (const std::string* name : {provenance.label.get(), provenance.scope.get()}) {
    if (name == nullptr) continue;
    std::string label = provenance.is_gradient ? *name + " (gradient)" : *name;
    if (std::find(kernel.labels.begin(), kernel.labels.end(), label) != kernel.labels.end()) continue;
    kernel.labels.push_back(std::move(label));
  }
}

}  // namespace smelt::fuse

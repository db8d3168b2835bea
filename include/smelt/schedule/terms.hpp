// What schedules ask about a kernel's terms.
#pragma once

#include "smelt/fuse/kernel.hpp"

namespace smelt::schedule {

inline bool is_map(const fuse::Term& term, graph::MapOp op) {
  return term.kind == fuse::Term::Kind::map && term.op == op;
}

inline fuse::TermId id_of(const fuse::Kernel& kernel, const fuse::Term& term) {
  return static_cast<fuse::TermId>(&term - kernel.terms.data());
}

/// The type of the register that holds a term.
inline DType computed_as(const fuse::Kernel& kernel, fuse::TermId id) {
  return core::arithmetic_type(kernel.terms[id].dtype);
}

/// The largest load that a term needs, if it needs any.
inline const fuse::Term* source_of(const fuse::Kernel& kernel, fuse::TermId id) {
  return kernel.largest_load(kernel.needed_by({id}));
}

inline const fuse::Term* source_of(const fuse::Kernel& kernel, const fuse::Stage& stage) {
  return kernel.largest_load(kernel.needed_by(stage));
}

/// Roughly how many instructions a stage takes at one point.
inline std::int64_t cost_of(const fuse::Kernel& kernel, const fuse::Stage& stage) {
  return kernel.cost_of(kernel.needed_by(stage));
}

}  // namespace smelt::schedule

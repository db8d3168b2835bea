// Recognises what kind of work a kernel is from its indices alone, whichever operators it came from.
#pragma once

#include <optional>

#include "smelt/fuse/kernel.hpp"

namespace smelt::fuse {

/// A kernel seen as result[batch, rows, columns] = sum over depth of left[batch, rows, depth] * right[batch, depth,
/// columns]. Only `left` may be a sliding window; `right` is the factor that is better to repack.
struct Contraction {
  TermId left = 0;
  TermId right = 0;
  Variables batch = {};
  Variables rows = {};
  Variables columns = {};
  Variables depth = {};
  bool right_is_constant = false;
};

/// Empty if the kernel is no contraction, or has too little reuse for tiles to pay.
std::optional<Contraction> as_contraction(const Kernel& kernel);

/// The outer axis along which all stores are contiguous, if lanes that run along `axis` had better transpose their
/// results to it than scatter them.
std::optional<Variable> axis_to_transpose(const Kernel& kernel, Variable axis);

/// Whether a load of the first stage reads each of its elements at one place of the axes that it depends on, and again
/// all along the others, as a depthwise convolution reads its weights. So it is cheap to repack.
bool is_filter(const Kernel& kernel, const Stage& stage, const Term& load);

/// Sets the family, and moves last the outer axis along which lanes should run.
void choose_family(Kernel& kernel);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/family.ipp"
#endif

// Rewrites of one kernel into two, with a new parameter between them.
#pragma once

#include "smelt/fuse/family.hpp"

namespace smelt::schedule {

struct KernelPair {
  fuse::Kernel first;
  fuse::Kernel second;
};

/// Whether `split_reduction` applies: the kernel has one reduction, and stores just its results.
bool can_split(const fuse::Kernel& kernel);

/// Folds runs of about `length` terms side by side, and then the runs' results. Neither needs atomics, so the result
/// is the same in every run.
///
///   y[i] = sum over k of f(i, k)      =>      p[c, i] = sum over j of f(i, c*length + j)
///                                             y[i] = sum over c of p[c, i]
KernelPair split_reduction(const fuse::Kernel& kernel, std::int64_t length);

/// Evaluates a contraction's right factor into panels of `width` columns, in the order in which a tile reads them.
/// The last panel is padded, so it may be read past the last column. `contraction` then describes the second kernel.
///
///   sum over k of a(m, k) * b(k, n)   =>      p[n / width, k, n % width] = b(k, n);   sum over k of a(m, k) * p[...]
KernelPair pack_right(const fuse::Kernel& kernel, fuse::Contraction& contraction, std::int64_t width);

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/rewrites.ipp"
#endif

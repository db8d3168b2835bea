// Rewrites of one kernel into two, with a new parameter between them.
#pragma once

#include "smelt/fuse/family.hpp"
#include "smelt/schedule/sliding.hpp"

namespace smelt::schedule {

struct KernelPair {
  fuse::Kernel first;
  fuse::Kernel second;
};

/// Makes a contraction sum the products of other terms.
void set_operands(fuse::Kernel& kernel, fuse::TermId a, fuse::TermId b);

/// Has a stage fold its terms only where `mask` holds.
void guard_members(fuse::Kernel& kernel, fuse::Stage& stage, const graph::Mask& mask);

/// Whether `split_reduction` applies: the kernel has one reducing stage, stores just its results, and is in no chain.
bool can_split(const fuse::Kernel& kernel);

/// Folds runs of about `length` terms side by side, and then the runs' results. Neither needs atomics, so the result
/// is the same in every run.
///
///   y[i] = sum over k of f(i, k)      =>      p[c, i] = sum over j of f(i, c*length + j)
///                                             y[i] = sum over c of p[c, i]
KernelPair split_reduction(const fuse::Kernel& kernel, std::int64_t length);

/// Split-K, for a contraction whose schedule shares out K itself. The first kernel gains a first batch axis of so many
/// `splits`, on which only its store depends.
KernelPair split_k(const fuse::Kernel& kernel, std::int64_t splits);

/// The load of bytes from which an operand is expanded, as a quantised weight is.
std::optional<fuse::TermId> compressed_source(const fuse::Kernel& kernel, fuse::TermId operand);

/// The same, or else the constant narrow floats that an operand only widens.
std::optional<fuse::TermId> narrow_source(const fuse::Kernel& kernel, fuse::TermId operand);

/// Evaluates a contraction's B into panels of `width` columns, in the order in which a tile reads them. The last panel
/// is padded, so it may be read past the end of N. Given the `narrow` load that it is made from, only that is packed,
/// and the second kernel still has to expand it.
///
///   sum over k of a(m, k) * b(k, n)   =>      p[n / width, k, n % width] = b(k, n);   sum over k of a(m, k) * p[...]
KernelPair pack_b(const fuse::Kernel& kernel, std::int64_t width, std::optional<fuse::TermId> narrow = {});

/// Evaluates either operand as `dtype`, with the last axis of K contiguous and each line of it starting on a multiple
/// of `alignment` elements. A window's positions are stored once, not once for each tap.
///
///   sum over c, r of a(c, h + r) * b  =>      p[i, c] = a(c, i);   sum over r, c of p[h + r, c] * b
KernelPair pack_k_major(const fuse::Kernel& kernel, fuse::Operand operand, DType dtype, std::int64_t alignment,
                        const core::Vector<Sliding>& windows);

/// Stores one term over the axes on which it depends, so that it is contiguous along the last outer axis.
KernelPair pack_for_lanes(const fuse::Kernel& kernel, fuse::TermId term);

/// Copies what a window's load reads, so that `channels` is innermost. It keeps its mask.
///
///   x[s*c + w*i + j]      =>      p[k, c] = x[s*c + k];   p[w*i + j, c]
KernelPair pack_channels_last(const fuse::Kernel& kernel, fuse::TermId load, graph::Variable channels);

/// Two axes of a pointwise kernel that run on as one line in its source and its result, where the inner one alone fills
/// no whole number of vectors.
std::optional<std::pair<graph::Variable, graph::Variable>> short_lines_of(const fuse::Kernel& kernel, int lanes);

/// Makes one last outer axis of two, even though some indices then have to divide it.
///
///   g, j:  m[g] * x[10*g + j]      =>      c:  m[c / 10] * x[c]
void join_axes(fuse::Kernel& kernel, graph::Variable high, graph::Variable low);

/// Lengthens the last axis of a contraction's K with zeros in both operands.
void pad_k(fuse::Kernel& kernel, std::int64_t extent);

/// The bytes of a run's workspace that these rewrites have added among `parameters`.
std::int64_t workspace_of(const core::Vector<fuse::Parameter>& parameters);

/// A lower bound on `index` where `mask` holds.
std::int64_t least_under(graph::Index index, const graph::Mask& mask);

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/rewrites.ipp"
#endif

// A kernel's first reduction in the terms of its tensors, read before their axes are flattened and merged.
//
//   sum over c, r of x[n, c, 2*h + r - 1] * w[o, c, r]      =>      a window of stride 2 and padding 1, with a weight
#pragma once

#include "smelt/fuse/kernel.hpp"
#include "smelt/graph/window.hpp"

namespace smelt::fuse {

/// A load, axis by axis.
struct Read {
  TermId term = -1;
  Shape shape = {};
  Strides strides = {};
  graph::Indices index = {};
};

struct Geometry {
  graph::Sweep sweep = {};  // it has no windows if nothing slides
  DType dtype = DType::f32;
  Read input = {};
  Read weight = {};  // of a sum of products in which some operand is reused; otherwise its term is -1

  // The results, by which of the two they depend on: both, not the weight, and only the weight.
  std::int64_t batch = 1;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;  // 0 without a reduction
};

/// `kernel` has its reductions, but no last stage yet, and `results` are its axes. An operator's `note`, if there is
/// one, has what indices cannot show.
Geometry read_geometry(const Kernel& kernel, const Variables& results, const core::Vector<Read>& reads,
                       const graph::Sweep* note);

/// That of a nested kernel's scores.
Geometry nested_geometry(const Kernel& kernel);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/geometry.ipp"
#endif

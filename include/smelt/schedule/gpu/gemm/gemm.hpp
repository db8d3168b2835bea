// What both of a GPU's contraction schedules share: the view as a matrix product, and how its factors are read.
#pragma once

#include <algorithm>

#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/gpu/gemm/pooling.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::gpu {

/// A contraction as it will run.
struct Gemm {
  fuse::Kernel kernel;
  fuse::Contraction contraction;
  core::Vector<fuse::Kernel> packings = {};  // of its factors; they run first
  std::optional<DType> matrix_type = {};     // on tensor cores; f32 stands for TF32
  bool stores_prologues = false;             // so that both operands can be copied to shared memory as they are
  std::int64_t chunk = 1;                    // the elements that tensor cores' tile loaders move at once
  std::int64_t depth_multiple = 1;           // the last axis of depth is walked as if padded to this
  std::int64_t parts = 1;                    // blocks that share the depth of a tile; the first batch axis if several
  std::optional<Pooling> pooling = {};       // of its result, in the same launch

  std::int64_t line_of_depth() const { return core::round_up(contraction.depth.back().extent, depth_multiple); }
  std::int64_t depth() const { return volume(contraction.depth) / contraction.depth.back().extent * line_of_depth(); }

  /// The tiles of depth that one block sums.
  std::int64_t depth_tiles(const Tiling& tiling) const {
    return core::ceil_div(core::ceil_div(depth(), tiling.tile_depth), parts);
  }

  std::int64_t result_tiles(const Tiling& tiling) const {
    return volume(contraction.batch) * core::ceil_div(volume(contraction.rows), tiling.tile_rows) *
           core::ceil_div(volume(contraction.columns), tiling.tile_columns);
  }

  Point at_depth(const Point& point, const Index& position) const {
    if (contraction.depth.size() == 1) return point.at(contraction.depth, position);
    const Variables lines(contraction.depth.begin(), contraction.depth.end() - 1);
    return point.at(lines, position / line_of_depth()).at(contraction.depth.back(), position % line_of_depth());
  }

  /// Orders the depth as the left factor lies in memory.
  void follow_left_source() {
    const fuse::Term* source = source_of(kernel, contraction.left);
    if (source != nullptr) fuse::sort_by_step(contraction.depth, source->index);
  }

  /// Runs the first of a rewrite's kernels beforehand, and goes on with the second.
  void add_packing(KernelPair pair) {
    packings.push_back(std::move(pair.first));
    kernel = std::move(pair.second);
  }

  /// Makes the columns the side along which the result is contiguous.
  void face_result() {
    if (!contains(contraction.rows, kernel.outer.back())) return;
    std::swap(contraction.left, contraction.right);
    std::swap(contraction.rows, contraction.columns);
  }
};

/// A factor's value. Past the end of the depth a load gives zero, but a prologue need not keep it so.
inline Register factor_at(Evaluator& evaluator, const Gemm& gemm, fuse::TermId factor, const Point& point) {
  const Register value = evaluator.value(factor, point);
  const Mask counts = point.within(gemm.contraction.depth);
  return counts.always() ? value : select(evaluator.builder.holds(counts), value, 0);
}

/// Whether each `lanes` steps along `axis` are one aligned access, masked as a whole or, if `may_cut`, at its end.
inline bool reads_vectors(const fuse::Kernel& kernel, const fuse::Term& load, Variable axis, int lanes, bool may_cut) {
  const Bindings vectors(axis, Variable{axis.id, core::ceil_div(axis.extent, lanes)} * lanes + lane(lanes));
  const Index first = load.index.substitute(vectors) - lane(lanes);
  bool reads = (may_cut || axis.extent % lanes == 0) && first.is_multiple_of(lanes) && !first.depends_on(lane(lanes)) &&
               kernel.parameters[load.slot].alignment >= std::min<std::int64_t>(lanes * size_of(load.dtype), 16);
  for (const Index& condition : load.mask.conditions()) {
    const Index bound = condition.substitute(vectors);
    reads = reads && (!(bound / lanes).depends_on(lane(lanes)) || (may_cut && bound.stride(lane(lanes)) == -1));
  }
  return reads;
}

}  // namespace smelt::schedule::gpu

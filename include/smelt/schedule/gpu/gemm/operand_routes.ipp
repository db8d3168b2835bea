#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/gemm/operand_routes.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::gpu {

/// The term under any zero padding and any widening of a narrow float. The padding's conditions are added to `mask`.
inline const fuse::Term& bare_term(const fuse::Kernel& kernel, fuse::TermId id, Mask& mask) {
  using Kind = fuse::Term::Kind;
  const fuse::Term& term = kernel.terms[id];
  if (term.kind != Kind::map) return term;
  const fuse::Term& first = kernel.terms[term.operands.front()];
  const fuse::Term& last = kernel.terms[term.operands.back()];
  if (term.op == MapOp::cast && term.dtype == DType::f32 && core::is_narrow_float(first.dtype)) {
    return bare_term(kernel, term.operands[0], mask);
  }
  if (term.op != MapOp::select || first.kind != Kind::test || last.kind != Kind::literal || last.number.bits() != 0) {
    return term;
  }
  return bare_term(kernel, term.operands[1], mask.require(first.mask));
}

inline std::optional<DType> matrix_type_of(const fuse::Kernel& kernel, const fuse::Contraction& contraction,
                                           const Target& target) {
  Mask padding;
  const DType left = bare_term(kernel, contraction.left, padding).dtype;
  if (core::is_narrow_float(left) && bare_term(kernel, contraction.right, padding).dtype == left) return left;
  if (target.allows.tf32 && kernel.terms[contraction.left].dtype == DType::f32) return DType::f32;
  return std::nullopt;
}

/// The elements of the largest tensor that a factor reads.
inline std::int64_t source_elements(const fuse::Kernel& kernel, fuse::TermId factor) {
  const fuse::Term* source = source_of(kernel, factor);
  return source != nullptr ? source->index.range().size() : 1;
}

/// Whether a prologue is better run once, into memory, than by each tile and each tap that reads it.
inline bool is_costly_to_repeat(const Gemm& gemm, fuse::TermId factor) {
  constexpr double round_trip_cost = 48;
  constexpr double usual_tile = 128;
  const core::Vector<fuse::TermId> needed = gemm.kernel.needed_by({factor});
  // Fusion has folded all work on constants but what would take more memory, as decompressing weights does.
  if (gemm.kernel.is_constant(needed) || compressed_source(gemm.kernel, factor)) return false;
  if (gemm.stores_prologues) return true;
  const double products = static_cast<double>(volume(gemm.kernel.outer)) / static_cast<double>(gemm.parts) *
                          static_cast<double>(gemm.depth());
  const double repeats = products / usual_tile / static_cast<double>(source_elements(gemm.kernel, factor)) - 1;
  return repeats * static_cast<double>(gemm.kernel.cost_of(needed)) > round_trip_cost;
}

SMELT_INLINE std::optional<Route> route_of(const Gemm& gemm, fuse::TermId factor, const Variables& side) {
  const fuse::Kernel& kernel = gemm.kernel;
  const int lanes = static_cast<int>(gemm.chunk);
  Mask padding;
  fuse::Term bare = bare_term(kernel, factor, padding);
  bare.mask.require(padding);
  const bool is_copy = bare.kind == fuse::Term::Kind::load && bare.dtype == gemm.matrix_type;
  const fuse::Term* source = is_copy ? &bare : source_of(kernel, factor);
  if (source == nullptr) return Route();
  if (!is_copy && is_costly_to_repeat(gemm, factor)) return std::nullopt;

  Route route{.load = is_copy ? std::optional(bare) : std::nullopt};
  route.is_along_depth = reads_vectors(kernel, *source, gemm.contraction.depth.back(), lanes, is_copy);
  const bool ends_with_side = side.size() == 1 || side.back().extent % lanes == 0;
  if (route.is_along_depth || (ends_with_side && reads_vectors(kernel, *source, side.back(), lanes, is_copy)))
    return route;
  return std::nullopt;
}

/// Pairs each row axis with the tap that saves the most, if any does. One axis of depth is always left over.
inline core::Vector<Sliding> windows_of(const Gemm& gemm) {
  core::Vector<Sliding> windows;
  Variables taps = gemm.contraction.depth;
  const core::Vector<Sliding> all = windows_in(gemm.kernel, gemm.contraction.left, gemm.contraction.rows, taps);
  for (const Variable row : gemm.contraction.rows) {
    const Sliding best = most_overlapping(all, row, row.extent, taps);
    if (taps.size() > 1 && core::erase(taps, best.tap) > 0) windows.push_back(best);
  }
  return windows;
}

inline void repack(Gemm& gemm, fuse::TermId& factor, const core::Vector<Sliding>& windows) {
  gemm.add_packing(pack_along_depth(gemm.kernel, gemm.contraction, factor, *gemm.matrix_type, gemm.chunk, windows));
}

/// Stores the left factor with its channels last, padded to whole vectors. Where that would be mostly padding, a
/// vector runs on into the next taps instead: a 7x7 stem with a stride of two pads three channels to four, not eight.
inline void repack_left(Gemm& gemm) {
  const core::Vector<Sliding> windows = windows_of(gemm);
  Variables& depth = gemm.contraction.depth;
  Variables channels = depth;
  for (const Sliding& window : windows) core::erase(channels, window.tap);
  const Variable channel = channels[longest_of(channels)];

  std::int64_t multiple = gemm.chunk;
  const bool can_run_on = !windows.empty() && windows.back().row == gemm.contraction.rows.back() &&
                          windows.back().dilation == 1 && channels.size() == 1;
  for (std::int64_t stride = can_run_on ? windows.back().stride : 1; stride % 2 == 0 && multiple / 2 >= channel.extent;
       stride /= 2) {
    multiple /= 2;
  }
  core::erase(depth, channel);
  depth.push_back(channel);
  pad_depth(gemm.kernel, gemm.contraction, core::round_up(channel.extent, multiple));
  repack(gemm, gemm.contraction.left, windows);
  if (multiple == gemm.chunk) return;

  const Variable tap = windows.back().tap;
  const Variable run = gemm.kernel.new_variable(tap.extent * multiple);
  gemm.kernel.substitute(Bindings(tap, run / multiple).bind(depth.back(), run % multiple));
  depth.back() = run;
  core::erase(depth, tap);
  gemm.kernel.stages[0].axes = depth;
}

SMELT_INLINE std::optional<Gemm> for_tensor_cores(const fuse::Kernel& kernel, const Target& target,
                                                  bool stores_prologues) {
  constexpr std::int64_t least_depth = 16;
  constexpr std::int64_t most_growth = 32;
  constexpr std::int64_t negligible_elements = 1 << 20;
  if (kernel.family != fuse::Family::contraction || !target.has(Feature::mma_sync)) return std::nullopt;
  Gemm gemm{kernel, fuse::as_contraction(kernel).value()};
  fuse::Contraction& contraction = gemm.contraction;
  gemm.matrix_type = matrix_type_of(kernel, contraction, target);
  if (!gemm.matrix_type || volume(contraction.depth) < least_depth) return std::nullopt;
  gemm.stores_prologues = stores_prologues;
  gemm.chunk = gemm.depth_multiple = target.lanes(*gemm.matrix_type);

  gemm.follow_left_source();
  // A convolution's weight is small beside the work done with it, so there tensor cores are worth an expanded copy.
  const bool is_convolution = !windows_of(gemm).empty();
  const auto must_expand = [&](fuse::TermId factor, const Variables& side) {
    return !is_convolution && compressed_source(gemm.kernel, factor) && !route_of(gemm, factor, side);
  };
  if (must_expand(contraction.left, contraction.rows)) return std::nullopt;
  const std::int64_t sources = source_elements(kernel, contraction.left) + source_elements(kernel, contraction.right);
  if (!route_of(gemm, contraction.left, contraction.rows)) repack_left(gemm);
  if (must_expand(contraction.right, contraction.columns)) return std::nullopt;
  if (!route_of(gemm, contraction.right, contraction.columns)) repack(gemm, contraction.right, {});
  for (const fuse::Kernel& packing : gemm.packings) {
    if (volume(packing.outer) > std::max(most_growth * sources, negligible_elements)) return std::nullopt;
  }
  if (workspace_of(gemm.kernel.parameters) > kernel.workspace_limit) return std::nullopt;
  gemm.face_result();
  // Only a chunk that runs along the depth must not cross the end of a line.
  const Route left = route_of(gemm, contraction.left, contraction.rows).value();
  const Route right = route_of(gemm, contraction.right, contraction.columns).value();
  if (left.load && right.load && !left.is_along_depth && !right.is_along_depth) gemm.depth_multiple = 1;
  return gemm;
}

}  // namespace smelt::schedule::gpu

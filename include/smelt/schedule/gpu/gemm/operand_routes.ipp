#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/gemm/operand_routes.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::gpu {

/// The elements of the largest tensor that an operand reads.
inline std::int64_t source_elements(const fuse::Kernel& kernel, fuse::TermId operand) {
  const fuse::Term* source = source_of(kernel, operand);
  return source != nullptr ? source->index.range().size() : 1;
}

/// Whether a prologue is better run once, into memory, than by each tile and each tap that reads it.
inline bool is_costly_to_repeat(const Gemm& gemm, fuse::TermId operand) {
  const target::FusionCosts& costs = *gemm.kernel.costs;
  constexpr double usual_tile = 128;
  const core::Vector<fuse::TermId> needed = gemm.kernel.needed_by({operand});
  // Fusion has folded all work on constants but what would take more memory, as decompressing weights does.
  if (gemm.kernel.is_constant(needed) || compressed_source(gemm.kernel, operand)) return false;
  if (gemm.is(MatrixInstruction::Kind::wgmma)) return true;
  const double products = static_cast<double>(volume(gemm.kernel.outer)) / static_cast<double>(gemm.split_k) *
                          static_cast<double>(gemm.k());
  const double repeats = products / usual_tile / static_cast<double>(source_elements(gemm.kernel, operand)) - 1;
  return repeats * static_cast<double>(gemm.kernel.cost_of(needed)) > costs.in_instructions(costs.memory_round_trip);
}

/// For a load with a fill, which must take whole chunks along K. Only the threads of `mma.sync` can store one.
inline std::optional<Route> filled_route(const Gemm& gemm, fuse::Operand which) {
  const fuse::Kernel& kernel = gemm.kernel;
  const Variable k = gemm.contraction().k.back();
  std::optional<Fill> fill = fill_of(kernel, gemm.contraction().term(which));
  if (!fill || !gemm.is(MatrixInstruction::Kind::mma_sync) || kernel.depends_on(kernel.needed_by({fill->value}), k))
    return std::nullopt;
  std::optional<fuse::Term> load = plain_load(kernel, fill->padded, gemm.dtype(which));
  if (!load || kernel.parameters[load->parameter].is_tile) return std::nullopt;
  load->mask.require(fill->inside).require(fill->counts);
  if (!reads_vectors(kernel, *load, k, gemm.chunk(), false)) return std::nullopt;
  return Route{.load = std::move(load), .fill = std::move(fill)};
}

SMELT_INLINE std::optional<Route> route_of(const Gemm& gemm, fuse::Operand which) {
  if (std::optional<Route> route = filled_route(gemm, which)) return route;
  const fuse::TermId operand = gemm.contraction().term(which);
  const Variables& side = gemm.contraction().side(which);
  const fuse::Kernel& kernel = gemm.kernel;
  const int lanes = gemm.chunk();
  const std::optional<fuse::Term> load = plain_load(kernel, operand, gemm.dtype(which));
  const bool is_copy = load.has_value();
  const fuse::Term* source = is_copy ? &*load : source_of(kernel, operand);
  const auto is_shared = [&](const fuse::Term* each) { return kernel.parameters[each->parameter].is_tile; };
  if (source == nullptr || std::ranges::any_of(kernel.loads_of(kernel.needed_by({operand})), is_shared)) return Route();
  if (!is_copy && is_costly_to_repeat(gemm, operand)) return std::nullopt;

  Route route{.load = load};
  route.is_k_major = reads_vectors(kernel, *source, gemm.contraction().k.back(), lanes, is_copy);
  const bool ends_with_side = side.size() == 1 || side.back().extent % lanes == 0;
  // Hardware transposes only 16-bit elements. Beside `mma.sync`, a thread can also read single words.
  const bool can_transpose =
      core::is_narrow_float(gemm.dtype()) || (gemm.dtype() == DType::f32 && !gemm.is(MatrixInstruction::Kind::wgmma));
  if (route.is_k_major ||
      (can_transpose && ends_with_side && reads_vectors(kernel, *source, side.back(), lanes, is_copy)))
    return route;
  return std::nullopt;
}

/// Pairs each axis of M with the tap that saves the most, if any does. One axis of K is always left over.
inline core::Vector<Sliding> windows_of(const Gemm& gemm) {
  core::Vector<Sliding> windows;
  Variables taps = gemm.contraction().k;
  const core::Vector<Sliding> all = windows_in(gemm.kernel, gemm.contraction().a, gemm.contraction().m, taps);
  for (const Variable row : gemm.contraction().m) {
    const Sliding best = most_overlapping(all, row, row.extent, taps);
    if (taps.size() > 1 && core::erase(taps, best.tap) > 0) windows.push_back(best);
  }
  return windows;
}

inline void pack(Gemm& gemm, fuse::Operand operand, const core::Vector<Sliding>& windows) {
  gemm.add_packing(pack_k_major(gemm.kernel, operand, gemm.dtype(operand), gemm.chunk(), windows));
}

/// Stores A with its channels last, padded to whole vectors. Where that would be mostly padding, a
/// vector runs on into the next taps instead: a 7x7 stem with a stride of two pads three channels to four, not eight.
inline void pack_a(Gemm& gemm) {
  const core::Vector<Sliding> windows = windows_of(gemm);
  Variables& k = gemm.kernel.contraction->k;
  Variables channels = k;
  for (const Sliding& window : windows) core::erase(channels, window.tap);
  const Variable channel = channels[longest_of(channels)];

  std::int64_t multiple = gemm.chunk();
  const bool can_run_on = !windows.empty() && windows.back().row == gemm.contraction().m.back() &&
                          windows.back().dilation == 1 && channels.size() == 1;
  for (std::int64_t stride = can_run_on ? windows.back().stride : 1; stride % 2 == 0 && multiple / 2 >= channel.extent;
       stride /= 2) {
    multiple /= 2;
  }
  core::erase(k, channel);
  k.push_back(channel);
  pad_k(gemm.kernel, core::round_up(channel.extent, multiple));
  pack(gemm, fuse::Operand::a, windows);
  if (multiple == gemm.chunk()) return;

  const Variable tap = windows.back().tap;
  const Variable run = gemm.kernel.new_variable(tap.extent * multiple);
  gemm.kernel.substitute(Bindings(tap, run / multiple).bind(k.back(), run % multiple));
  k.back() = run;
  core::erase(k, tap);
  gemm.kernel.stages[0].axes = k;
}

SMELT_INLINE std::optional<Gemm> for_tensor_cores(const fuse::Kernel& kernel, const Target& target,
                                                  MatrixInstruction::Kind kind) {
  using fuse::Operand;
  constexpr std::int64_t least_k = 16;
  constexpr std::int64_t most_growth = 32;
  constexpr std::int64_t negligible_elements = 1 << 20;
  if (!kernel.contraction || volume(kernel.contraction->k) < least_k) return std::nullopt;
  const MatrixInstruction* const instruction =
      instruction_for(kernel, {kernel.contraction->a, kernel.contraction->b}, target, kind);
  if (instruction == nullptr) return std::nullopt;
  Gemm gemm{kernel, instruction};
  gemm.k_multiple = gemm.chunk();
  gemm.follow_source_of_a();

  // A convolution's weight is small beside the work done with it, so there tensor cores are worth an expanded copy.
  const bool is_convolution = !windows_of(gemm).empty();
  for (const Operand operand : {Operand::a, Operand::b}) {
    if (route_of(gemm, operand)) continue;
    if (!is_convolution && compressed_source(gemm.kernel, gemm.contraction().term(operand))) return std::nullopt;
    operand == Operand::a ? pack_a(gemm) : pack(gemm, operand, {});
  }
  const std::int64_t sources =
      source_elements(kernel, kernel.contraction->a) + source_elements(kernel, kernel.contraction->b);
  for (const fuse::Kernel& packing : gemm.packings) {
    if (volume(packing.outer) > std::max(most_growth * sources, negligible_elements)) return std::nullopt;
  }
  if (workspace_of(gemm.kernel.parameters) > kernel.workspace_limit) return std::nullopt;
  gemm.face_result(target);

  // Only a chunk that runs along K must not cross the end of a line.
  const Route a = route_of(gemm, Operand::a).value();
  const Route b = route_of(gemm, Operand::b).value();
  const bool copies_both = a.load && b.load;
  if (copies_both && !a.is_k_major && !b.is_k_major) gemm.k_multiple = 1;
  if (!copies_both && kind == MatrixInstruction::Kind::wgmma) return std::nullopt;
  return gemm;
}

SMELT_INLINE Gemm as_gemm(const fuse::Kernel& kernel, const Target& target) {
  using Kind = MatrixInstruction::Kind;
  constexpr std::int64_t widest_panel = 64;
  if (auto gemm = for_tensor_cores(kernel, target, Kind::mma_sync)) return std::move(*gemm);
  const fuse::Contraction& contraction = *kernel.contraction;
  Gemm gemm{kernel, target.matrix_instruction(Kind::fma, computed_as(kernel, contraction.a))};
  gemm.follow_source_of_a();
  const bool is_compressed = compressed_source(kernel, contraction.b) ||
                             (gemm.dtype() == DType::i32 && fuse::narrow_operand(kernel, contraction.b));
  if (contraction.b_is_constant && !is_compressed) {
    gemm.add_packing(
        pack_b(gemm.kernel, std::min(core::round_up(contraction.n.back().extent, SimtConfig::quad), widest_panel)));
  }
  gemm.face_result(target);
  return gemm;
}

}  // namespace smelt::schedule::gpu

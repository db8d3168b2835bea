// A contraction as a GPU runs it: an implicit GEMM, with the instruction that it uses and the packings that it needs.
#pragma once

#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/extents.hpp"
#include "smelt/schedule/rewrites.hpp"
#include "smelt/schedule/terms.hpp"

namespace smelt::schedule::gpu {

struct Gemm {
  fuse::Kernel kernel;
  const MatrixInstruction* instruction = nullptr;
  core::Vector<fuse::Kernel> packings = {};  // of its operands; they run first
  std::int64_t k_multiple = 1;               // the last axis of K is walked as if padded to this
  std::int64_t split_k = 1;                  // blocks that share the K of a tile; the first batch axis if several
  std::int64_t row_run = 0;                  // if not 0, a tile's rows are gathered, in runs of so many neighbours

  const fuse::Contraction& contraction() const { return *kernel.contraction; }
  bool is(MatrixInstruction::Kind kind) const { return instruction->kind == kind; }
  /// That in which shared memory holds the operands.
  DType dtype() const { return instruction->operands; }
  /// Bytes may differ in their signs.
  DType dtype(fuse::Operand operand) const { return operand == fuse::Operand::a ? dtype() : instruction->b_operands(); }
  std::string dtype_name() const {
    if (instruction->mixes_signs) return core::format("{} and {}", dtype(), instruction->b_operands());
    return dtype() == DType::f32 ? "TF32" : std::string(to_string(dtype()));
  }
  /// The elements in 16 bytes, which tensor cores' tile loaders move at once.
  int chunk() const { return 16 / static_cast<int>(size_of(dtype())); }

  std::int64_t k_line() const { return core::round_up(contraction().k.back().extent, k_multiple); }
  std::int64_t k() const { return volume(contraction().k) / contraction().k.back().extent * k_line(); }

  /// The tiles of K that one block sums.
  std::int64_t k_tiles(TileShape tile) const { return core::ceil_div(core::ceil_div(k(), tile.k), split_k); }

  std::int64_t result_tiles(TileShape tile) const {
    return volume(contraction().batch) * core::ceil_div(volume(contraction().m), tile.m) *
           core::ceil_div(volume(contraction().n), tile.n);
  }

  Point at_k(const Point& point, const Index& position) const {
    const Variables& axes = contraction().k;
    if (axes.size() == 1) return point.at(axes, position);
    return point.at({axes.begin(), axes.end() - 1}, position / k_line()).at(axes.back(), position % k_line());
  }

  /// Orders K as A lies in memory.
  void follow_source_of_a() {
    const fuse::Term* source = source_of(kernel, contraction().a);
    if (source != nullptr) fuse::sort_by_step(kernel.contraction->k, source->index);
  }

  /// Runs the first of a rewrite's kernels beforehand, and goes on with the second.
  void add_packing(KernelPair pair) {
    packings.push_back(std::move(pair.first));
    kernel = std::move(pair.second);
  }

  /// Makes N the side along which the result is contiguous.
  void face_result(const Target& target) {
    fuse::Contraction& own = *kernel.contraction;
    if (!contains(own.m, kernel.outer.back())) return;
    std::swap(own.a, own.b);
    own.m.swap(own.n);
    instruction = target.matrix_instruction(instruction->kind, instruction->b_operands(), dtype());
  }
};

/// An operand's value. Past the end of K a load gives zero, but a prologue need not keep it so.
inline Register operand_at(Evaluator& evaluator, fuse::TermId operand, const Point& point) {
  return or_else(point.within(evaluator.kernel.contraction->k), evaluator.value(operand, point), 0);
}

/// Whether each `lanes` steps along `axis` are one aligned access, masked as a whole or, if `may_cut`, at its end.
inline bool reads_vectors(const fuse::Kernel& kernel, const fuse::Term& load, Variable axis, int lanes, bool may_cut) {
  const Bindings vectors(axis, Variable{axis.id, core::ceil_div(axis.extent, lanes)} * lanes + lane(lanes));
  const Index first = load.index.substitute(vectors) - lane(lanes);
  const auto keeps_vectors = [&](const Index& condition) {
    const Index bound = condition.substitute(vectors);
    return !(bound / lanes).depends_on(lane(lanes)) || (may_cut && bound.stride(lane(lanes)) == -1);
  };
  return (may_cut || axis.extent % lanes == 0) && first.is_multiple_of(lanes) && !first.depends_on(lane(lanes)) &&
         kernel.parameters[load.parameter].alignment >= std::min<std::int64_t>(lanes * size_of(load.dtype), 16) &&
         std::ranges::all_of(load.mask.conditions(), keeps_vectors);
}

}  // namespace smelt::schedule::gpu

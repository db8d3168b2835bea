// Joins neighbours along K into 32-bit words, for the instructions that add a word's dot product to each lane.
//
//   sum over c of a[m, c] * b[n, c]      =>      sum over w of dot(a[m, 4*w .. 4*w + 3], b[n, 4*w .. 4*w + 3])
//
// The words are operands like any others, so staging, packing, blocking and the main loops are those of f32.
#pragma once

#include "smelt/schedule/evaluator.hpp"

namespace smelt::schedule::cpu {

/// The instruction that takes a contraction's operands in words, in either order, or those of a nested kernel's first
/// dot; or null.
const MatrixInstruction* instruction_for_words(const fuse::Kernel& kernel, const Target& target);

/// The same for one stage that sums products.
const MatrixInstruction* instruction_for_words(const fuse::Kernel& kernel, const fuse::Stage& stage,
                                               const Target& target);

/// The kernel with its operands in words, or as it is if there is no such instruction.
fuse::Kernel interleaved(fuse::Kernel kernel, const Target& target);

/// Whether the elements of each of A's words are neighbours in its source.
bool has_whole_words(const fuse::Kernel& kernel);

/// A's words at a point. Whole ones are computed as a vector of their elements, and others an element at a time.
Register words_of_a(Evaluator& evaluator, const Point& point);

/// The words that elements of `dtype` fill.
inline Register as_words(Register elements, DType dtype) { return bitcast(cast(elements, dtype), DType::i32); }

/// Without an instruction for bytes, the even ones and the odd ones are multiplied apart, in 16 bits.
inline bool splits_bytes(const fuse::Kernel& kernel) {
  const std::optional<fuse::Interleaving>& words = kernel.contraction->interleaving;
  return words && words->instruction->intrinsic == nullptr;
}

/// Bytes 0 and 2 of each word, as integers of 16 bits.
inline Register even_bytes(Register words, DType dtype) {
  const Register low = words & 0x00FF00FF;
  return dtype == DType::u8 ? low : low | ((low & 0x00800080) * 0x1FE);
}

}  // namespace smelt::schedule::cpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/cpu/gemm/interleaving.ipp"
#endif

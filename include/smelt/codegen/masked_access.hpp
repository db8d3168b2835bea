// A CPU's masked loads and stores, gathers and scatters: LLVM's intrinsic for each, and where LLVM needs help with it.
#pragma once

#include "smelt/ir/loop_ir.hpp"
#include "smelt/target/target.hpp"

namespace smelt::codegen {

struct MaskedAccess {
  /// LLVM's time grows with the square of a function's branches. Once accesses have brought so many, the others are
  /// calls of one function for each kind.
  static constexpr int most_branches = 1024;

  ir::Type type;
  bool is_load = false;
  bool is_scattered = false;

  const char* intrinsic() const {
    return is_scattered ? (is_load ? "gather" : "scatter") : (is_load ? "load" : "store");
  }

  /// Whether the target has no instruction for it. LLVM then takes a branch for each lane, unless it knows the mask.
  bool goes_by_lane(const target::Target& target) const {
    const bool is_narrow = size_of(type.dtype) < 4;
    if (target.has(target::Feature::avx512)) return is_scattered && is_narrow;
    return is_scattered || is_narrow || !target.has_masked_accesses();
  }

  /// Whether LLVM may miscompile it if it can work out the mask.
  bool needs_hidden_mask(const target::Target& target) const {
    if (is_scattered || goes_by_lane(target)) return false;
    // For AVX2 it splits a wide load into registers, and where the mask of one is all false it may read that one whole,
    // or abort (seen in 19 and 22).
    if (is_load) return !target.has(target::Feature::avx512) && type.lanes * size_of(type.dtype) > target.vector_bytes;
    // For AVX-512 it folds a truncation into a store, and where just one lane is left it stores that lane at its
    // width from before the truncation (seen in 22).
    return target.has(target::Feature::avx512) && type.dtype != DType::f32 && size_of(type.dtype) < 8;
  }
};

}  // namespace smelt::codegen

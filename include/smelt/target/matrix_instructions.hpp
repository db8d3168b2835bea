// The instructions that compute accumulators += A * B, as data. docs/contributing.md has the steps to add one.
#pragma once

#include "smelt/core/dtype.hpp"
#include "smelt/target/features.hpp"
#include "smelt/target/fragment_layout.hpp"

namespace smelt::target {

struct MatrixInstruction {
  enum class Kind : std::uint8_t {
    fma,       ///< Each lane of a vector for itself.
    dot,       ///< Each lane of a vector for itself, from the elements in a word of each operand.
    mma_sync,  ///< A warp, from fragments in its registers.
    wgmma,     ///< A warpgroup, in the background, from swizzled tiles in shared memory. A may be fragments.
  };

  Kind kind = Kind::fma;
  Features needs = {};
  int m = 1;
  int n = 1;  ///< `wgmma` takes any multiple up to 256, over which the accumulators' layout repeats.
  int k = 1;
  DType operands = DType::f32;  ///< On tensor cores, f32 stands for TF32.
  DType accumulators = DType::f32;
  // An operand that is only ever in shared memory has no fragments.
  FragmentLayout a = {};
  FragmentLayout b = {};
  FragmentLayout c = {};
  bool mixes_signs = false;  ///< A is u8 and B is i8, or the other way round, as `operands` says of A.
  /// LLVM's name for a CPU's, with `{}` for the bits of a vector. Without one, it is made of 16-bit products, and
  /// an operand may come already split: as a vector of its even bytes in 16 bits, joined to one of its odd bytes.
  const char* intrinsic = nullptr;

  constexpr DType b_operands() const { return !mixes_signs ? operands : operands == DType::u8 ? DType::i8 : DType::u8; }

  /// How many neighbours along K share a register, or a lane of one, and so must be neighbours in memory.
  constexpr int k_interleave() const { return a.run(); }
};

namespace layouts {

inline constexpr FragmentLayout pair{{}, {across(2, 1)}};
inline constexpr FragmentLayout quad{{}, {across(4, 1)}};

// The layouts of the PTX ISA, in which four threads share a row.
inline constexpr FragmentLayout a_16x16{{across(4, 2), down(8, 1)}, {across(2, 1), down(2, 8), across(2, 8)}};
inline constexpr FragmentLayout b_8x16{{across(4, 2), down(8, 1)}, {across(2, 1), across(2, 8)}};
inline constexpr FragmentLayout a_16x32{{across(4, 4), down(8, 1)}, {across(4, 1), down(2, 8), across(2, 16)}};
inline constexpr FragmentLayout b_8x32{{across(4, 4), down(8, 1)}, {across(4, 1), across(2, 16)}};
inline constexpr FragmentLayout a_16x8_words{{across(4, 1), down(8, 1)}, {down(2, 8), across(2, 4)}};
inline constexpr FragmentLayout b_8x8_words{{across(4, 1), down(8, 1)}, {across(2, 4)}};
inline constexpr FragmentLayout c_16x8{{across(4, 2), down(8, 1)}, {across(2, 1), down(2, 8)}};
inline constexpr FragmentLayout a_64x16{{across(4, 2), down(8, 1), down(4, 16)},
                                        {across(2, 1), down(2, 8), across(2, 8)}};
inline constexpr FragmentLayout c_64x8{{across(4, 2), down(8, 1), down(4, 16)}, {across(2, 1), down(2, 8)}};

}  // namespace layouts

/// A schedule takes the first that has the kind and the operands it wants, and whose features the target has.
inline constexpr auto matrix_instructions = [] {
  using enum DType;
  using enum MatrixInstruction::Kind;
  using namespace layouts;
  return std::to_array<MatrixInstruction>({
      {fma, {}, 1, 1, 1, f32, f32},
      {fma, {}, 1, 1, 1, f64, f64},
      {fma, {}, 1, 1, 1, i32, i32},
      {dot, {Feature::avx512_vnni}, 1, 1, 4, u8, i32, quad, quad, {}, true, "x86.avx512.vpdpbusd.{}"},
      {dot, {Feature::avx_vnni}, 1, 1, 4, u8, i32, quad, quad, {}, true, "x86.avx512.vpdpbusd.{}"},
      {dot, {Feature::avx512_bf16}, 1, 1, 2, bf16, f32, pair, pair, {}, false, "x86.avx512bf16.dpbf16ps.{}"},
      {dot, {Feature::neon_dot_product}, 1, 1, 4, i8, i32, quad, quad, {}, false, "aarch64.neon.sdot.v4i32.v16i8"},
      {dot, {Feature::neon_dot_product}, 1, 1, 4, u8, i32, quad, quad, {}, false, "aarch64.neon.udot.v4i32.v16i8"},
      {dot, {Feature::neon_bf16}, 1, 1, 2, bf16, f32, pair, pair, {}, false, "aarch64.neon.bfdot.v4f32.v8bf16"},
      {dot, {}, 1, 1, 4, u8, i32, quad, quad, {}, true},
      {dot, {}, 1, 1, 4, i8, i32, quad, quad},
      {dot, {}, 1, 1, 4, u8, i32, quad, quad},
      {mma_sync, {Feature::mma_sync}, 16, 8, 16, f16, f32, a_16x16, b_8x16, c_16x8},
      {mma_sync, {Feature::mma_sync}, 16, 8, 16, bf16, f32, a_16x16, b_8x16, c_16x8},
      {mma_sync, {Feature::mma_sync}, 16, 8, 8, f32, f32, a_16x8_words, b_8x8_words, c_16x8},
      {mma_sync, {Feature::mma_sync}, 16, 8, 32, i8, i32, a_16x32, b_8x32, c_16x8},
      {mma_sync, {Feature::mma_sync}, 16, 8, 32, u8, i32, a_16x32, b_8x32, c_16x8},
      {mma_sync, {Feature::mma_sync}, 16, 8, 32, i8, i32, a_16x32, b_8x32, c_16x8, true},
      {mma_sync, {Feature::mma_sync}, 16, 8, 32, u8, i32, a_16x32, b_8x32, c_16x8, true},
      {wgmma, {Feature::wgmma}, 64, 8, 16, f16, f32, a_64x16, {}, c_64x8},
      {wgmma, {Feature::wgmma}, 64, 8, 16, bf16, f32, a_64x16, {}, c_64x8},
      {wgmma, {Feature::wgmma}, 64, 8, 8, f32, f32, {}, {}, c_64x8},
      // Mixed signs would need PTX 8.4, which Hopper's first drivers lack.
      {wgmma, {Feature::wgmma}, 64, 8, 32, i8, i32, {}, {}, c_64x8},
      {wgmma, {Feature::wgmma}, 64, 8, 32, u8, i32, {}, {}, c_64x8},
  });
}();

}  // namespace smelt::target

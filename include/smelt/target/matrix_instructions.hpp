// The instructions that compute accumulators += A * B, as data. docs/contributing.md has the steps to add one.
#pragma once

#include "smelt/core/dtype.hpp"
#include "smelt/target/features.hpp"
#include "smelt/target/fragment_layout.hpp"

namespace smelt::target {

struct MatrixInstruction {
  enum class Kind : std::uint8_t {
    fma,       ///< Each lane of a vector for itself.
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

  /// How many neighbours along K share a register, or a lane of one, and so must be neighbours in memory.
  constexpr int k_interleave() const { return a.run(); }
};

// The layouts of the PTX ISA, in which four threads share a row.
namespace layouts {

inline constexpr FragmentLayout a_16x16{{across(4, 2), down(8, 1)}, {across(2, 1), down(2, 8), across(2, 8)}};
inline constexpr FragmentLayout b_8x16{{across(4, 2), down(8, 1)}, {across(2, 1), across(2, 8)}};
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
      {mma_sync, {Feature::mma_sync}, 16, 8, 16, f16, f32, a_16x16, b_8x16, c_16x8},
      {mma_sync, {Feature::mma_sync}, 16, 8, 16, bf16, f32, a_16x16, b_8x16, c_16x8},
      {mma_sync, {Feature::mma_sync}, 16, 8, 8, f32, f32, a_16x8_words, b_8x8_words, c_16x8},
      {wgmma, {Feature::wgmma}, 64, 8, 16, f16, f32, a_64x16, {}, c_64x8},
      {wgmma, {Feature::wgmma}, 64, 8, 16, bf16, f32, a_64x16, {}, c_64x8},
      {wgmma, {Feature::wgmma}, 64, 8, 8, f32, f32, {}, {}, c_64x8},
  });
}();

}  // namespace smelt::target

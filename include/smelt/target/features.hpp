// The instruction set extensions by which machines differ.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace smelt::target {

enum class Feature : std::uint8_t {
  // x86-64.
  sse4_2,
  avx2,  ///< With masked loads and stores of words.
  fma,
  f16c,
  avx512,  ///< F, BW, CD, DQ and VL, which mask accesses of every type.
  avx_vnni,
  avx512_vnni,
  avx512_bf16,
  // Arm.
  neon,
  neon_dot_product,
  neon_bf16,
  // NVIDIA.
  cp_async,
  mma_sync,  ///< Ampere's shapes, and `ldmatrix`.
  bf16_conversions,
  nan_min_max,       ///< A minimum and a maximum of f32s that keep NaN.
  dependent_launch,  ///< A kernel can start while the one before it still runs.
  clusters,          ///< Blocks can run together and reach each other's shared memory.
  tma,               ///< Tensor copies, and the mbarriers that count their bytes.
  wgmma,             ///< With `setmaxnreg`. No GPU after Hopper has it.
};

class Features {
 public:
  constexpr Features() = default;
  constexpr Features(std::initializer_list<Feature> features) {
    for (const Feature feature : features) bits_ |= 1U << static_cast<int>(feature);
  }

  constexpr bool contains(Features others) const { return (bits_ & others.bits_) == others.bits_; }

  friend constexpr Features operator|(Features a, Features b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  std::uint32_t bits_ = 0;
};

/// What a CPU may have beyond its architecture's level. Only the code that uses one needs it.
struct Extension {
  const char* name;  ///< LLVM's, and what follows a `+` in a target's name.
  Feature feature;
  Feature extends;
};

inline constexpr Extension extensions[] = {{"avxvnni", Feature::avx_vnni, Feature::avx2},
                                           {"avx512vnni", Feature::avx512_vnni, Feature::avx512},
                                           {"avx512bf16", Feature::avx512_bf16, Feature::avx512},
                                           {"dotprod", Feature::neon_dot_product, Feature::neon},
                                           {"bf16", Feature::neon_bf16, Feature::neon}};

}  // namespace smelt::target

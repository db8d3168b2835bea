// A contraction by Winograd's algorithm.
#pragma once

#include "smelt/schedule/cpu/gemm/winograd/patches.hpp"

namespace smelt::schedule::cpu {

ContractionSchedule schedule_winograd(const fuse::Kernel& kernel, const fuse::Contraction& contraction,
                                      const Filter& filter, const Target& target, const Tiling& tiling);

}  // namespace smelt::schedule::cpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/cpu/gemm/winograd/winograd.ipp"
#endif

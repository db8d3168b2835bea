// The functions that LLVM may call in place of an instruction that a processor lacks.
#pragma once

#include <cmath>
#include <cstring>
#include <string_view>

#include "smelt/core/half.hpp"

namespace smelt::backend::cpu {

// Only x86-64-v2 calls these two. A half travels in the low bits of the register that would carry a float.
inline float extend_half(float carrier) {
  return std::bit_cast<Float16>(static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(carrier)));
}
inline float truncate_to_half(float value) { return std::bit_cast<float>(std::uint32_t{Float16(value).bits}); }

/// Null for a name that is not one of them.
inline void* find_library_call(std::string_view name) {
  if (name == "memcpy" || name == "memmove") return reinterpret_cast<void*>(&std::memmove);
  if (name == "memset") return reinterpret_cast<void*>(&std::memset);
  if (name == "fmaf") return reinterpret_cast<void*>(&::fmaf);
  if (name == "fma") return reinterpret_cast<void*>(static_cast<double (*)(double, double, double)>(&::fma));
  if (name == "__extendhfsf2") return reinterpret_cast<void*>(&extend_half);
  if (name == "__truncsfhf2") return reinterpret_cast<void*>(&truncate_to_half);
  return nullptr;
}

}  // namespace smelt::backend::cpu

// Measures the most that the host's threads can compute and copy.
#pragma once

#include <algorithm>

#include "smelt/backend/cpu/backend.hpp"

namespace smelt::backend::cpu {

// The loops are in assembly so that the user's compiler flags cannot slow them. Each has enough independent
// accumulators to fill the pipelines, and returns its f32 operations.
#ifdef __x86_64__
#define SMELT_REPEAT_ON_REGISTERS(before, instructions, after)                                                  \
  asm volatile(before "\n1:\n.irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions "\n.endr\ndec %0\njnz 1b\n" after \
               : "+r"(left)                                                                                     \
               :                                                                                                \
               : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
                 "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

inline std::int64_t multiply_and_add(const std::string& architecture, std::int64_t turns) {
  std::int64_t left = turns;
  if (architecture.starts_with("x86-64-v4")) {
    SMELT_REPEAT_ON_REGISTERS("vzeroall", "vfmadd231ps %%zmm15, %%zmm14, %%zmm\\r", "vzeroupper");
    return turns * 12 * 32;
  }
  if (architecture.starts_with("x86-64-v3")) {
    SMELT_REPEAT_ON_REGISTERS("vzeroall", "vfmadd231ps %%ymm15, %%ymm14, %%ymm\\r", "vzeroupper");
    return turns * 12 * 16;
  }
  SMELT_REPEAT_ON_REGISTERS(".irp r,0,1,2,3,4,5,6,7,8,9,10,11,15\nxorps %%xmm\\r, %%xmm\\r\n.endr",
                            "mulps %%xmm15, %%xmm\\r\naddps %%xmm15, %%xmm\\r", "");
  return turns * 12 * 8;
}

#undef SMELT_REPEAT_ON_REGISTERS
#else
inline std::int64_t multiply_and_add(const std::string& /*architecture*/, std::int64_t turns) {
  std::int64_t left = turns;
  asm volatile(
      ".irp r,0,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\nmovi v\\r\\().4s, #0\n.endr\n"
      "1:\n.irp r,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\nfmla v\\r\\().4s, v0.4s, v0.4s\n.endr\n"
      "subs %0, %0, #1\nb.ne 1b"
      : "+r"(left)
      :
      : "cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29",
        "v30", "v31");
  return turns * 16 * 8;
}
#endif

/// The best rate of several tries at `work`, which returns its amount.
inline double best_rate(int tries, core::FunctionRef<double()> work) {
  double best = 0;
  for (int attempt = 0; attempt < tries; ++attempt) {
    double amount = 0;
    const double seconds = host_backend().time([&] { amount = work(); });
    best = std::max(best, amount / seconds);
  }
  return best;
}

/// In f32.
inline double measure_flops_per_s() {
  constexpr std::int64_t turns = 1 << 14;
  const Description& host = host_backend().description();
  const Grid grid{.tasks = 16 * host.processors, .work = INT32_MAX};
  const std::int64_t each = multiply_and_add(host.architecture, turns);
  return best_rate(40, [&] {
    share_out(grid, [&](std::int64_t first, std::int64_t end, std::byte* /*scratch*/) {
      if (end > first) multiply_and_add(host.architecture, turns * (end - first));
    });
    return static_cast<double>(each * grid.tasks);
  });
}

inline constexpr std::size_t peak_copy_bytes = 128 << 20;

/// The bytes that a copy reads and writes.
inline double measure_bytes_per_s() {
  Backend& host = host_backend();
  const core::Buffer memory(host, 2 * peak_copy_bytes);
  core::Array from;
  core::Array to;
  from.data = memory.data();
  to.data = memory.data() + peak_copy_bytes;
  host.clear(from.data, peak_copy_bytes);
  return best_rate(5, [&] {
    host.copy(to, from, peak_copy_bytes);
    return 2.0 * peak_copy_bytes;
  });
}

}  // namespace smelt::backend::cpu

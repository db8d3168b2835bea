#pragma once

#include <atomic>
#include <cstdint>

namespace smelt {

/// What this process has done so far.
struct Stats {
  std::int64_t kernels_compiled = 0;  ///< By LLVM.
  std::int64_t kernels_loaded = 0;    ///< From the cache on disk.
  std::int64_t kernels_launched = 0;
  std::int64_t kernels_tuned = 0;
  std::int64_t plans_built = 0;          ///< Evaluations that had to build and fuse a graph.
  std::int64_t candidates_rejected = 0;  ///< By the tuner, for an output that differed from the default schedule's.
};

namespace runtime {

struct Counters {
  std::atomic<std::int64_t> kernels_compiled, kernels_loaded, kernels_launched, kernels_tuned, plans_built,
      candidates_rejected;
};
inline Counters counters;

}  // namespace runtime

inline Stats stats() {
  const runtime::Counters& now = runtime::counters;
  return {now.kernels_compiled, now.kernels_loaded, now.kernels_launched,
          now.kernels_tuned,    now.plans_built,    now.candidates_rejected};
}

}  // namespace smelt

// The end of a GEMM in fused multiply-adds. Each thread has whole vectors, and runs the kernel's last stage on them.
#pragma once

#include "smelt/schedule/gpu/gemm/simt_mainloop.hpp"

namespace smelt::schedule::gpu {

inline void run_direct_epilogue(Evaluator& evaluator, const BlockTile& block, const SimtMainloop& mainloop) {
  Builder& builder = evaluator.builder;
  const fuse::Contraction& contraction = *evaluator.kernel.contraction;
  const std::int64_t m = volume(contraction.m);
  for (int row = 0; row < mainloop.rows(); ++row) {
    const Index position = block.m + mainloop.row_of(row);
    builder.when(Mask().require_within(position, m), [&] {
      const Point line = block.batch.at(contraction.m, builder.let(position, m));
      for (int which = 0; which < mainloop.quads(); ++which) {
        Point point = line.at(contraction.n, opaque(builder, block.n + mainloop.columns_of(which), SimtConfig::quad));
        point.results.push_back(mainloop.accumulators(row, which));
        evaluator.store(point);
      }
    });
  }
}

}  // namespace smelt::schedule::gpu

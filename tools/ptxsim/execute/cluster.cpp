#include "execute/cluster.hpp"

#include <algorithm>

namespace ptxsim {

Cluster::Cluster(const Launch& launch, GlobalRaces::Ledger& ledger, bool is_counted) : launch_(launch) {
  for (U32 rank = 0; rank < launch.kernel.cluster_shape.volume(); ++rank) {
    blocks_.emplace_back(launch, *this, rank, ledger, is_counted ? &counters_.emplace_back(launch.kernel) : nullptr);
  }
}

// A wait for an mbarrier times out only when no warp can run. A thread that was just peeking then goes on, and one that
// spins comes back to the wait.
void Cluster::run(U64 index_in_grid) {
  constexpr int most_time_outs = 100;
  const Dim3 shape = launch_.kernel.cluster_shape;
  const Dim3 position = (launch_.grid_shape / shape).position_of(index_in_grid);
  for (Block& block : blocks_) {
    const Dim3 within = shape.position_of(block.rank());
    block.start({position.x * shape.x + within.x, position.y * shape.y + within.y, position.z * shape.z + within.z});
  }
  completed_phases_ = 0;
  const auto for_any_block = [&](bool (Block::*action)()) {
    bool any = false;
    for (Block& block : blocks_) any = (!block.is_finished() && (block.*action)()) || any;
    return any;
  };
  for (int time_outs = 0;;) {
    const bool has_advanced = for_any_block(&Block::advance);
    const auto unfinished = std::ranges::find_if_not(blocks_, &Block::is_finished);
    if (unfinished == blocks_.end()) return;
    if (complete_phase() || has_advanced) {
      time_outs = 0;
    } else if (++time_outs > most_time_outs || !for_any_block(&Block::time_out)) {
      unfinished->report_deadlock();
    }
  }
}

bool Cluster::has_block(U64 index_in_grid) const {
  return std::ranges::find(blocks_, index_in_grid, &Block::index) != blocks_.end();
}

// Threads that have exited are not waited for.
bool Cluster::complete_phase() {
  if (!std::ranges::all_of(blocks_, [&](const Block& block) { return block.has_arrived(completed_phases_); })) {
    return false;
  }
  for (Block& block : blocks_) block.complete_phase();
  ++completed_phases_;
  return true;
}

}  // namespace ptxsim

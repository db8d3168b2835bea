#pragma once

#include <deque>

#include "execute/block.hpp"

namespace ptxsim {

/// Blocks that run together, share a barrier, and reach each other's shared memory. Without `.reqnctapercluster` it has
/// one. A host thread reuses one for each cluster that it runs.
class Cluster {
 public:
  /// An address of `.shared::cluster` has a block's rank plus one above these bits, or zero for the thread's own block.
  static constexpr int offset_bits = 24;

  Cluster(const Launch& launch, GlobalRaces::Ledger& ledger, bool is_counted);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  void run(U64 index_in_grid);

  std::deque<Block>& blocks() { return blocks_; }
  const std::deque<Counter>& counters() const { return counters_; }
  bool has_block(U64 index_in_grid) const;

  /// The phases of the barrier at which every live thread has arrived.
  U32 completed_phases() const { return completed_phases_; }

 private:
  bool complete_phase();

  const Launch& launch_;
  std::deque<Counter> counters_;
  std::deque<Block> blocks_;
  U32 completed_phases_ = 0;
};

}  // namespace ptxsim

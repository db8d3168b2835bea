#pragma once

#include <map>
#include <vector>

#include "check/cluster_races.hpp"
#include "check/global_races.hpp"
#include "check/shared_races.hpp"
#include "check/wgmma_registers.hpp"
#include "execute/counter.hpp"
#include "execute/launch.hpp"
#include "execute/mbarrier.hpp"
#include "execute/warp.hpp"

namespace ptxsim {

class Cluster;

/// How far a thread has come with its cluster's barrier.
struct ClusterProgress {
  std::vector<bool> releases;  ///< For each arrival, whether it releases the accesses before it.
  U32 waits = 0;

  U32 arrivals() const { return static_cast<U32>(releases.size()); }
};

/// The warps, registers and on-chip memory of one thread block. A host thread reuses one for each block that it runs.
class Block {
 public:
  static constexpr U32 barrier_count = 16;

  /// `counter` is null if nothing is counted.
  Block(const Launch& launch, Cluster& cluster, U32 rank, GlobalRaces::Ledger& ledger, Counter* counter);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void start(Dim3 position);

  /// Runs the warps until each waits, and ends the waits that can end. True if any has, or if the block has finished.
  bool advance();

  /// Ends the waits for mbarriers with a false predicate. True if there was one.
  bool time_out() { return for_any_warp(&Warp::time_out); }
  [[noreturn]] void report_deadlock() const;
  bool is_finished() const { return is_finished_; }

  const Kernel& kernel() const { return launch_.kernel; }
  Counter* counter() const { return counter_; }
  Cluster& cluster() const { return cluster_; }
  U32 rank() const { return rank_; }
  U64 index() const { return index_; }
  U64 thread_count() const { return launch_.block_shape.volume(); }
  bool is_checked() const { return launch_.is_checked; }

  // Null where there is nothing to check.
  SharedRaces* shared_races() { return shared_races_ ? &*shared_races_ : nullptr; }
  ClusterRaces* cluster_races() { return cluster_races_ ? &*cluster_races_ : nullptr; }
  GlobalRaces* global_races() { return global_races_ ? &*global_races_ : nullptr; }
  WgmmaRegisters* wgmma_registers(const Warp& warp) {
    return wgmma_registers_.empty() ? nullptr : &wgmma_registers_[warp.index()];
  }

  Touches& touches() { return touches_; }
  Place place_of(U32 thread_index) const;

  /// The only region that could hold `address`, as `warp` sees it. It is for the caller to check that it does.
  Region region_near(Space space, U64 address, const Warp& warp);

  /// The mbarrier at a shared address.
  Mbarrier& mbarrier(U32 address);

  /// `bar.arrive`
  void arrive(int warp, Warp::Barrier barrier);

  // The cluster's barrier.
  const ClusterProgress& progress_of(U32 thread) const { return cluster_progress_[thread]; }
  void arrive_at_cluster(int warp, Mask lanes, bool releases);
  bool has_arrived(U32 phase) const;
  void complete_phase();
  /// Those of the lanes whose wait ends.
  Mask pass_cluster_barrier(int warp, Mask lanes);

  /// Gives each thread of a warp `count` registers, unless the block's pool has too few.
  bool resize_registers(int warp, S64 count);

 private:
  /// The warps that have arrived at a barrier and gone on.
  struct Arrivals {
    U32 warps = 0;
    U32 threads = 0;  ///< The barrier's count.
    ThreadOrder::Clock clock{};
  };

  void fill_unchanging_rows(Warp& warp) const;
  bool release_barriers(U32 live_warps);
  void leave_barrier(Mask warps, bool is_whole_block, Arrivals arrivals);
  bool for_any_warp(bool (Warp::*action)());

  const Launch& launch_;
  Cluster& cluster_;
  U32 rank_;
  Counter* counter_;
  bool is_finished_ = false;
  U64 index_ = 0;
  Dim3 position_;
  std::vector<Lanes> registers_;
  Storage shared_;
  U64 local_stride_;
  Storage local_;
  std::vector<Warp> warps_;
  std::array<Arrivals, barrier_count> arrivals_;
  std::vector<ClusterProgress> cluster_progress_;  ///< For each thread.
  ThreadOrder::Clock arriving_at_cluster_;
  ThreadOrder::Clock arrived_at_cluster_;  ///< In the last phase that has completed.
  std::map<U32, Mbarrier> mbarriers_;
  std::vector<S64> register_counts_;  ///< For each warp.
  S64 spare_registers_ = 0;
  Region last_allocation_;
  std::optional<SharedRaces> shared_races_;
  std::optional<ClusterRaces> cluster_races_;
  std::optional<GlobalRaces> global_races_;
  std::vector<WgmmaRegisters> wgmma_registers_;
  Touches touches_;
};

}  // namespace ptxsim

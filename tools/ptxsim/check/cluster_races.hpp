// What the blocks of a cluster do to one block's shared memory: races, and accesses outside that block's life.
#pragma once

#include <optional>
#include <vector>

#include "check/request.hpp"
#include "check/thread_order.hpp"

namespace ptxsim {

/// Only the cluster's barrier orders the threads of different blocks. The owner's own races are left to `SharedRaces`.
class ClusterRaces {
 public:
  ClusterRaces(Block& owner, U64 bytes) : owner_(owner), bytes_(bytes) {}

  void start_block();

  /// Checks an access by any block of the cluster, and carries out a store by any but the owner.
  void observe(const Request& request);

  /// Faults unless the owner has waited for every other block's accesses.
  void end_block() const;

 private:
  struct Record {
    U32 generation = 0;  ///< Counts the blocks that the owner has been.
    U32 phase = 0;       ///< The thread's arrivals at the cluster's barrier so far.
    ThreadOrder::Time time = 0;
    Site site;
    U8 rank = 0;
    Access access = Access::load;
  };

  /// The latest access of one kind to a byte, and the latest before it from another block.
  using Cell = std::array<Record, 2>;

  struct Visit {
    const Warp* warp;
    const Step* step;
    int lane;
    U32 phase;
  };

  void check_life(const Request& request, int lane);
  void check_order(const Request& request, int lane, U64 offset, const Record& earlier) const;

  Block& owner_;
  U64 bytes_;
  U32 generation_ = 0;
  std::vector<Cell> loads_ = std::vector<Cell>(bytes_);
  std::vector<Cell> changes_ = std::vector<Cell>(bytes_);
  std::optional<Visit> last_visit_;
};

}  // namespace ptxsim

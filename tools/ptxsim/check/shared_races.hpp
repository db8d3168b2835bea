// Races in shared memory, among the threads of a block and with their asynchronous operations.
#pragma once

#include <optional>
#include <vector>

#include "check/async_accesses.hpp"
#include "check/request.hpp"
#include "check/thread_order.hpp"

namespace ptxsim {

class SharedRaces {
 public:
  SharedRaces(U64 bytes, std::size_t warps);

  void start_block();

  /// A barrier of the whole block.
  void settle();
  ThreadOrder& order() { return order_; }

  /// Checks an access, for unwritten bytes too, and if it is a store carries it out. That of a copy is in flight until
  /// its thread waits for it.
  void observe(const Request& request);

  /// Checks an access of wgmma or TMA, which is in flight for every warp that has not learnt of a wait for it.
  void observe(const AsyncRequest& request);

  /// A store by another block of the cluster.
  void note_written(const Request& request);

  void commit_copies(int warp, Mask lanes);

  /// Without `groups_left`, it takes in the copies that are in no group yet.
  void await_copies(int warp, Mask lanes, std::optional<U32> groups_left);

  void commit_reads(Engine engine, int lane) { async_.commit_group(engine, lane); }
  void await_reads(int warp, Engine engine, int lane, U32 groups_left) {
    order_.complete(warp, engine, async_.await_groups(engine, lane, groups_left));
  }

 private:
  using Time = ThreadOrder::Time;

  struct Record {
    Time time = 0;
    Site site;
  };

  /// Warps take turns, so if any access conflicts with a new one, the latest or the first warp's does.
  struct Cell {
    Record latest;
    Record other;  ///< Another thread's, and another warp's if there is one.
  };

  /// The accesses of one kind.
  struct History {
    std::array<std::vector<Cell>, access_widths> cells;
    std::array<Time, access_widths> latest{};
  };

  /// A load that has yet to be entered in the cells. Most never are, since no store to the same bytes follows.
  struct Load {
    Load(const Request& request, Time now);

    Lanes offsets;
    Mask lanes;
    U32 bytes;
    Time time;
    Site first_site;
  };

  struct Copy {
    Lanes offsets;
    Lanes groups;
    Mask lanes;
    U32 bytes;
    Site first_site;
  };

  struct Queue {
    Lanes open_groups{};
    std::vector<Copy> copies;
  };

  void load(const Request& request);
  void change(const Request& request);
  void check_copies(const Request& request, int lane) const;
  void check_lane(const Request& request, int lane);
  void check_flags(const AsyncRequest& request, U32 chunk) const;
  void check_cells(const AsyncRequest& request, Access kind, int level) const;
  void enter_loads();
  Cell* cells_to_update(Access access, U32 bytes, Time time);
  void remember(Cell& cell, Record record) const;

  U64 bytes_;
  ThreadOrder order_;
  AsyncAccesses async_;
  std::array<History, all_accesses.size()> histories_;
  std::vector<U64> flags_;  ///< Sum up 16 bytes each, so that most accesses need look no further.
  std::vector<Load> loads_;
  std::vector<Queue> queues_;
};

}  // namespace ptxsim

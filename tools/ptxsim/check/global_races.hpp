// Races in global memory between the blocks of a launch, which run in no particular order.
#pragma once

#include <atomic>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include "check/request.hpp"

namespace ptxsim {

/// Each host thread has one, and they share a ledger. Two accesses at the very same moment may miss each other.
class GlobalRaces {
  /// The first access of one kind and width to a place.
  struct alignas(8) Cell {
    U32 block;  ///< Its index plus one, or 0 if there has been no access.
    Site site;
  };

  struct Free {
    void operator()(Cell* cells) const { std::free(cells); }
  };

  /// The accesses of one kind to one allocation.
  struct History {
    std::array<std::unique_ptr<Cell, Free>, access_widths> cells;
    std::atomic<U32> widths = 0;  ///< Those that have cells.
  };

  using Histories = std::array<History, all_accesses.size()>;

 public:
  struct Ledger {
    std::mutex mutex;
    std::map<U64, Histories> allocations;
  };

  explicit GlobalRaces(Ledger& ledger) : ledger_(ledger) {}

  /// Checks an access, and if it is a store carries it out.
  void observe(const Request& request);

 private:
  Histories& prepare(const Request& request);
  static void check_lane(const Request& request, int lane, U32 block, Access kind, const History& history, U32 widths);

  Ledger& ledger_;
  std::map<U64, Histories*> known_;  ///< Spares taking the lock.
};

}  // namespace ptxsim

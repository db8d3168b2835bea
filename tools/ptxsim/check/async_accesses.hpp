// The reads and writes of shared memory that wgmma and TMA make, in the async proxy, and when they complete.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "check/thread_order.hpp"

namespace ptxsim {

/// The async proxy accesses shared memory in aligned chunks of this size.
inline constexpr U32 chunk_bytes = widest_access;

/// One instruction's access.
struct AsyncRequest {
  Warp& warp;
  const Step& step;
  int lane;
  Access access;
  Engine engine;
  std::span<const U32> chunks;  ///< Their shared addresses.

  Site site() const { return {static_cast<U32>(warp.index() * warp_size + lane), step.line}; }
  [[noreturn]] void fault(U32 chunk, CUresult code, std::string_view problem) const;
};

/// `thread (0, 0, 0) at line 10`
std::string describe(const Warp& warp, Site site);

class AsyncAccesses {
 public:
  using Time = ThreadOrder::Time;

  explicit AsyncAccesses(U64 bytes) : chunk_count_(bytes / chunk_bytes + 1) {}

  /// Faults if an access may overlap in time with an earlier one of the async proxy.
  void check(const Request& request, const ThreadOrder& order) const;
  void check(const AsyncRequest& request, const ThreadOrder& order) const;
  void record(const AsyncRequest& request, Time now);

  Time time_of_write(U32 chunk) const { return writes_.empty() ? 0 : writes_[chunk / chunk_bytes].time; }

  // The groups of reads that one lane has issued. A wgmma counts as lane 0's.
  void commit_group(Engine engine, int lane);

  /// The time up to which its reads have completed, once only the latest `groups_left` groups have not.
  Time await_groups(Engine engine, int lane, U32 groups_left);
  void forget_groups();

 private:
  struct Operation {
    Time time = 0;
    Site site;
    Engine engine;
  };

  struct Groups {
    Time latest_read = 0;
    std::deque<Time> committed;
  };

  struct Reader {
    Engine engine;
    std::vector<Operation> reads;  ///< The latest of each chunk.
    std::vector<Groups> lanes;
  };

  Reader& reader(Engine engine);
  const Operation* find_unfinished(U64 address, Access access, int warp, const ThreadOrder& order) const;
  static std::string describe_conflict(const Warp& warp, const Operation& earlier);

  std::size_t chunk_count_;
  std::vector<Operation> writes_;  ///< The latest of each chunk. Empty until there is one.
  std::vector<Reader> readers_;
};

}  // namespace ptxsim

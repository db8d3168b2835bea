#pragma once

#include "check/thread_order.hpp"

namespace ptxsim {

/// The state of an mbarrier. Its eight bytes of shared memory hold only a mark that it has been initialised.
struct Mbarrier {
  /// For arrivals and for bytes.
  static constexpr S64 largest_count = (1 << 20) - 1;

  Engine engine;  ///< The TMA loads that complete on it.
  S64 expected_arrivals = 0;
  S64 pending_arrivals = 0;
  S64 pending_bytes = 0;  ///< Negative while more have landed than are expected so far.
  U32 phase = 0;
  ThreadOrder::Clock arriving{};   ///< All that arrivals have released.
  ThreadOrder::Clock completed{};  ///< The same when the latest phase completed, which is what a wait acquires.
};

}  // namespace ptxsim

// What the operators on sequences share.
#pragma once

#include "smelt/graph/custom_gradient.hpp"
#include "smelt/graph/loop.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/positions.hpp"

namespace smelt::ops {

inline constexpr double log_of_zero = -__builtin_inf();

/// One length for each sequence, as an i64 [batch, 1]. One outside [0, longest] raises the index fault.
inline graph::Value checked_lengths(graph::Value lengths, const char* role, std::int64_t batch, std::int64_t longest) {
  return checked_below(per_channel(lengths, role, batch, 1), longest + 1);
}

/// What to subtract from logarithms whose greatest is `largest`, so that their exponentials neither overflow nor,
/// where all are zero, become NaN.
inline graph::Value shift_for(graph::Value largest) {
  return graph::stop_gradient(where(map(graph::MapOp::equal, largest, log_of_zero), 0, largest));
}

}  // namespace smelt::ops

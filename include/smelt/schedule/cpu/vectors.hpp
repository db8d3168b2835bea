#pragma once

#include <algorithm>
#include <bit>

#include "smelt/schedule/evaluator.hpp"

namespace smelt::schedule::cpu {

/// `most` lanes, or fewer for an axis that would not fill them.
inline int lanes_for(std::int64_t extent, int most) {
  return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(static_cast<std::uint64_t>(extent)), most));
}

/// Visits [0, extent) a vector at a time. The last, partial vector is outside the loop, so only it needs a mask.
inline void for_each_vector(Builder& builder, std::int64_t extent, int lanes, Builder::LoopBody visit) {
  builder.loop(extent / lanes, [&](const Index& vector) { visit(vector * lanes + lane(lanes)); });
  if (extent % lanes != 0) visit(Index(lane(lanes)) + extent / lanes * lanes);
}

}  // namespace smelt::schedule::cpu

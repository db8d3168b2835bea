#pragma once

#include <cstdint>
#include <unordered_set>

namespace smelt::core {

/// An old form of std::unordered_set, which is being removed.
struct IdSet : std::unordered_set<std::uint64_t> {
  bool insert(std::uint64_t id) { return unordered_set::insert(id).second; }
};

}  // namespace smelt::core

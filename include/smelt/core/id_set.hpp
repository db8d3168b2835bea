#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>

namespace smelt::core {

/// A set of ids or hashes. It is a map that the library has anyway, since std::unordered_set would add to every build.
class IdSet {
 public:
  /// Whether it is new.
  bool insert(std::uint64_t id) { return std::exchange(ids_[id], 1) == 0; }
  bool contains(std::uint64_t id) const { return ids_.contains(id); }

 private:
  std::unordered_map<std::uint64_t, int> ids_;
};

}  // namespace smelt::core

// Which work is certain to have finished before which. The simulator runs everything at once and in order, so only
// this bookkeeping can tell that a program lacks a synchronisation.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "execute/touches.hpp"

namespace ptxsim {

/// A vector clock: for each stream, how many of its operations are known to have finished.
class Clock {
 public:
  U64 operator[](U64 stream) const;
  void advance(U64 stream) { ++counts_[stream]; }
  void join(const Clock& other);
  bool covers(const Clock& other) const;

 private:
  std::map<U64, U64> counts_;
};

/// The accesses to each allocation that a later one could still race with.
class History {
 public:
  /// Adds an access by `what`, the latest operation of `stream`. Throws if it conflicts with one outside `clock`.
  void add(const Touch& touch, const std::string& what, U64 stream, const Clock& clock);
  void forget(U64 allocation) { accesses_.erase(allocation); }

 private:
  struct Entry {
    Touch touch;
    std::string what;
    U64 stream;
    U64 count;
  };

  std::map<U64, std::vector<Entry>> accesses_;
};

}  // namespace ptxsim

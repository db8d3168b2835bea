// What a launch read and wrote in global memory, for the driver's check of the order between streams.
#pragma once

#include <algorithm>
#include <vector>

#include "types.hpp"

namespace ptxsim {

/// A range of addresses within one allocation that an operation read or wrote.
struct Touch {
  U64 allocation = 0;
  U64 begin = 0;
  U64 end = 0;
  bool is_write = false;
};

/// For each allocation, the least range that holds all the reads, and the least that holds all the writes.
class Touches {
 public:
  void add(const Touch& touch) {
    for (Touch& known : all_) {
      if (known.allocation != touch.allocation || known.is_write != touch.is_write) continue;
      known.begin = std::min(known.begin, touch.begin);
      known.end = std::max(known.end, touch.end);
      return;
    }
    all_.push_back(touch);
  }

  const std::vector<Touch>& all() const { return all_; }

 private:
  std::vector<Touch> all_;
};

}  // namespace ptxsim

// What a launch costs: instructions, global traffic and bank conflicts.
#pragma once

#include <array>
#include <vector>

#include "kernel.hpp"

namespace ptxsim {

/// Global loads or stores.
struct Traffic {
  U64 distinct_sectors = 0;  ///< Within a block, summed over blocks.
  U64 requested_sectors = 0;
  std::array<U64, access_widths> bytes{};  ///< By the logarithm of the access's width.
};

struct Counts {
  explicit Counts(const Kernel& kernel) : path_starts(kernel.steps.size()), bank_conflicts(kernel.steps.size()) {}
  Counts& operator+=(const Counts& other);

  U64 blocks = 0;
  Traffic loads;
  Traffic stores;

  // For each step. A path runs on to the next step that is not Flow::next, so its start tells all that it executes.
  std::vector<U64> path_starts;
  std::vector<U64> bank_conflicts;
};

/// Counts for the blocks of one host thread.
class Counter {
 public:
  explicit Counter(const Kernel& kernel) : steps_(kernel.steps.data()), counts_(kernel) {}

  void start_path(const Step& step) { ++counts_.path_starts[&step - steps_]; }

  using Addresses = std::array<U64, warp_size>;

  /// One request, in which the `active` lanes move `moved` bytes in all. An atomic counts as a load and a store.
  void access_global(Access access, U32 bytes, U64 moved, Mask active, const Addresses& addresses);
  void access_shared(const Step& step, U32 bytes, Mask active, const Addresses& addresses);
  void end_block();

  const Counts& counts() const { return counts_; }

 private:
  /// A set that takes repeats and drops them from time to time.
  class Sectors {
   public:
    void add(std::span<const U64> sectors);
    U64 take_count();

   private:
    std::vector<U64> sectors_;
    std::size_t distinct_ = 0;
  };

  const Step* steps_;
  Counts counts_;
  Sectors read_;
  Sectors written_;
};

}  // namespace ptxsim

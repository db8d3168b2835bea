#pragma once

#include <bit>
#include <string>
#include <string_view>
#include <vector>

#include "driver_api.hpp"
#include "kernel.hpp"

namespace ptxsim {

class Block;

/// Each lane's bit of a mask. A table, since baseline x86-64 cannot shift each element of a vector by its own count.
inline constexpr Lanes lane_bits = [] {
  Lanes bits{};
  for (int lane = 0; lane < warp_size; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

constexpr bool has_lane(Mask lanes, int lane) { return (lanes >> lane & 1) != 0; }
constexpr int first_lane(Mask lanes) { return std::countr_zero(lanes); }

template <class Function>
void for_each_lane(Mask lanes, Function function) {
  for (; lanes != 0; lanes &= lanes - 1) function(first_lane(lanes));
}

/// The lanes in which a predicate is true.
Mask true_lanes(const Lanes& predicate);

/// Copies the `active` lanes and leaves the others.
void blend(Lanes& destination, const Lanes& source, Mask active);

/// Up to 32 threads. Lanes at the same step form a path and run together; a branch splits a path, and paths that
/// reach the same step merge. Ranks make that likely, for speed. Waiting at synchronising steps makes it certain
/// where the result depends on it.
class Warp {
 public:
  struct Barrier {
    U32 number;
    U32 threads;  ///< 0 for the whole block.
  };

  Warp(Block& block, const Kernel& kernel, int index, Lanes* registers)
      : block_(&block), steps_(kernel.steps.data()), registers_(registers), index_(index) {}

  void start(Mask lanes);

  /// Runs until every lane has exited or waits for others.
  void run();

  /// Tries the waits for mbarriers, registers and the cluster's barrier again. True if one has ended.
  bool poll();

  /// Ends the waits for mbarriers with a false predicate. True if there was one.
  bool time_out();

  bool is_finished() const { return live_ == 0; }
  Mask live_lanes() const { return live_; }

  /// The barrier at which all the live lanes wait, if there is one.
  std::optional<Barrier> barrier() const;
  void leave_barrier();
  void require_valid(Barrier barrier, const Step& step, int lane) const;

  /// Faults if lanes wait at another instruction than the first of `other` do, and either is `.aligned`.
  void require_same_barrier(const Warp& other) const;

  Block& block() const { return *block_; }
  int index() const { return index_; }
  Lanes& operator[](Row row) const { return registers_[row]; }

  /// Ends the launch with a message that names the kernel, the thread and the line.
  [[noreturn]] void fault(const Step& step, int lane, CUresult code, std::string_view problem) const;

  /// Where a warp that can go no further stands.
  struct Wait {
    const Step* step;
    int lane;
    std::string object;
  };
  Wait wait() const;

 private:
  struct Path {
    const Step* step;
    Mask lanes;
  };

  static void park(std::vector<Path>& paths, const Step* step, Mask lanes);
  Mask enabled_lanes(const Step& step, Mask lanes) const;
  Path take_lowest_rank();
  void follow(Path path);
  Mask try_to_pass(const Step& step, Mask lanes);
  Mask awaited_lanes(const Path& path) const;
  void order_accesses(const Path& path) const;
  void release_warp_syncs();

  Block* block_;
  const Step* steps_;
  Lanes* registers_;
  int index_;
  Mask live_ = 0;
  std::vector<Path> ready_;
  std::vector<Path> at_warp_sync_;
  std::vector<Path> at_barrier_;
  std::vector<Path> polling_;
};

}  // namespace ptxsim

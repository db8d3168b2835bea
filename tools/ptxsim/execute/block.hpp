#pragma once

#include <vector>

#include "execute/launch.hpp"
#include "execute/warp.hpp"

namespace ptxsim {

/// The warps, registers and on-chip memory of one thread block. A host thread reuses one for each block that it runs.
class Block {
 public:
  static constexpr U32 barrier_count = 16;

  explicit Block(const Launch& launch);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void run(U64 index_in_grid);

  const Kernel& kernel() const { return launch_.kernel; }
  Place place_of(U32 thread_index) const;

  /// The only region that could hold `address`, as `warp` sees it. It is for the caller to check that it does.
  Region region_near(Space space, U64 address, const Warp& warp);

 private:
  void fill_unchanging_rows(Warp& warp) const;
  void start(U64 index_in_grid);
  bool release_barriers(U32 live_warps);

  const Launch& launch_;
  Dim3 position_;
  std::vector<Lanes> registers_;
  std::vector<std::byte> shared_;
  U64 local_stride_;
  std::vector<std::byte> local_;
  std::vector<Warp> warps_;
  Region last_allocation_;
};

}  // namespace ptxsim

// Joins the launches of a chain into one step, in which a thread takes each tile through all of them.
//
//   conv, pack, pool      =>      pack, for each tile { conv, pool }
#pragma once

#include <algorithm>

#include "smelt/runtime/plan/commands.hpp"

namespace smelt::runtime {

class ChainJoiner {
 public:
  ChainJoiner(Commands& commands, const core::Vector<schedule::Lowered>& kernels, int threads)
      : commands_(commands), kernels_(kernels), threads_(threads), last_users_(commands.places.size(), -1) {
    for (const Step& step : commands.steps) {
      for (const int buffer : step.buffers) last_users_[buffer] = step.kernel;
    }
  }

  /// A kernel's other launches, which pack its operands, go before the chain.
  void run() {
    core::Vector<Step> listed = std::exchange(commands_.steps, {});
    for (Step* next = listed.begin(); next != listed.end(); ++next) {
      const Step* const first = next;
      const auto is_of_kernel = [&](const Step& step) { return step.kernel == first->kernel && step.host_call < 0; };
      while (next + 1 != listed.end() && is_of_kernel(next[1])) ++next;
      const std::span<const Step> packings(first, next);
      if (!goes_on_with(packings)) end_chain();
      for (const Step& packing : packings) commands_.steps.push_back(packing);
      links_.push_back(std::move(*next));
    }
    end_chain();
  }

 private:
  /// Where a chain does not go on, its kernels run one after the other, with all their tiles in memory.
  bool goes_on_with(std::span<const Step> packings) const {
    if (links_.empty() || kernels_[links_.back().kernel].passed.empty()) return false;
    const std::int64_t tiles = kernels_[links_.back().kernel].tiles;
    if (4 * core::round_up(tiles, threads_) > 5 * tiles) return false;
    for (const Step& link : links_) {
      for (const int buffer : kernels_[link.kernel].passed) {
        const auto reads = [&](const Step& packing) { return std::ranges::count(packing.buffers, buffer) > 0; };
        if (std::ranges::any_of(packings, reads)) return false;
      }
    }
    return true;
  }

  void end_chain() {
    if (!links_.empty()) commands_.steps.push_back(links_.size() == 1 ? std::move(links_[0]) : join_links());
    links_.clear();
  }

  Step join_links() {
    Step chain{.grid = {.tasks = kernels_[links_[0].kernel].tiles}, .kernel = links_.back().kernel};
    std::int64_t scratch_bytes = 0;
    for (Step& link : links_) {
      for (const int buffer : kernels_[link.kernel].passed) {
        if (last_users_[buffer] > chain.kernel) continue;
        commands_.places[buffer] = {Place::Kind::tile, chain.tile_bytes, commands_.bytes[buffer] / chain.grid.tasks};
        chain.tile_bytes += commands_.places[buffer].tile_bytes;
      }
      scratch_bytes = std::max(scratch_bytes, link.grid.scratch_bytes);
      chain.grid.work += link.grid.work;
      chain.grid.may_fault |= link.grid.may_fault;
      chain.enclose(std::move(link));
    }
    chain.grid.scratch_bytes = chain.tile_bytes + scratch_bytes;
    return chain;
  }

  Commands& commands_;
  const core::Vector<schedule::Lowered>& kernels_;
  const int threads_;
  core::Vector<int> last_users_;  // for each buffer, the last kernel to use it
  core::Vector<Step> links_;      // of the chain so far
};

inline void join_chains(Commands& commands, const core::Vector<schedule::Lowered>& kernels, int threads) {
  ChainJoiner(commands, kernels, threads).run();
}

}  // namespace smelt::runtime

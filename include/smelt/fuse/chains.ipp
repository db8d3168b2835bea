#pragma once

#include <algorithm>

#include "smelt/fuse/chain_finder.hpp"
#include "smelt/fuse/chains.hpp"

namespace smelt::fuse {

class Chainer {
 public:
  Chainer(const Request& request, const Readers& readers, Grouping& grouping)
      : graph_(request.graph),
        costs_(*request.costs),
        cache_bytes_(request.cache_bytes),
        grouping_(grouping),
        finder_(request, readers, grouping),
        cutter_(graph_, grouping) {}

  /// Chains compete for groups, so it takes those that gain the most together.
  void run() {
    const int count = static_cast<int>(grouping_.groups.size());
    // For each group, the chain that ends with it, if any does, and the gain of all chains up to there.
    core::Vector<Choice> best(count + 1);
    for (int last = count - 1; last >= 0; --last) {
      best[last].gain = best[last + 1].gain;
      core::Vector<int> groups;
      for (const int group : finder_.run_ending_with(last, longest)) {
        groups.push_back(group);
        if (groups.size() == 1 || !is_held_together(groups)) continue;
        Choice choice = choose_tiles(groups);
        if (choice.gain == 0) continue;
        choice.gain += best[group + 1].gain;
        if (choice.gain > best[last].gain) best[last] = std::move(choice);
      }
    }
    for (int last = 0; last < count; ++last) {
      const Chain& chain = best[last].chain;
      for (const Link& link : chain.links) cut_group(chain, link, grouping_);
      if (!chain.links.empty()) last = chain.links.back().group;
    }
  }

 private:
  static constexpr std::size_t longest = 6;

  static constexpr double too_large = -__builtin_inf();  // as a gain

  struct Choice {
    Chain chain = {};
    double gain = 0;
  };

  /// Of so much of each of a group's results.
  std::int64_t bytes_of(const Group& group, const Shape& part) const {
    std::int64_t size = 0;
    for (const int root : group.roots) size += size_of(graph_[grouping_.instances[root].node].dtype);
    return part.numel() * size;
  }

  /// Whether its results would not stay in the caches by themselves.
  bool is_large(const Group& group) const { return 2 * bytes_of(group, group.shape) > 3 * cache_bytes_; }

  /// Whether a large result passes each point between two of the groups. Elsewhere a chain might as well end.
  bool is_held_together(const core::Vector<int>& groups) const {
    int reached = INT32_MAX;  // the last reader of a large result so far
    for (std::size_t i = groups.size() - 1; i > 0; --i) {
      if (is_large(grouping_.groups[groups[i]])) reached = std::min(reached, finder_.last_reader(groups[i]));
      if (reached > groups[i - 1]) return false;
    }
    return true;
  }

  std::optional<Chain> cut(const core::Vector<int>& groups, const std::vector<std::int64_t>& extents) const {
    std::optional<Chain> chain = cutter_.cut(groups, extents);
    return chain && cutter_.keeps_schedules(*chain) ? std::move(chain) : std::nullopt;
  }

  /// A little more, but without passing a divisor of `whole`.
  static std::int64_t next_extent(std::int64_t extent, std::int64_t whole) {
    const std::int64_t most = extent + 1 + extent / 32;
    for (++extent; extent < most && whole % extent != 0;) ++extent;
    return extent;
  }

  /// Cuts the first axis that can be cut, and where one position of it is still too much, the next as well.
  Choice choose_tiles(const core::Vector<int>& groups) const {
    Choice best;
    const Shape& shape = grouping_.groups[groups[0]].shape;
    std::vector<std::int64_t> extents(shape.begin(), shape.end());
    for (std::int64_t& extent : extents) {
      const std::int64_t whole = std::exchange(extent, 1);
      const std::optional<Chain> finest = cut(groups, extents);
      if (!finest) extent = whole;
      if (!finest || whole == 1) continue;
      const bool fits = gain_of(*finest) > too_large;
      for (; fits && extent < whole; extent = next_extent(extent, whole)) {
        if (core::ceil_div(whole, core::ceil_div(whole, extent)) != extent && extent < 32) continue;
        std::optional<Chain> chain = cut(groups, extents);
        const double gain = chain ? gain_of(*chain) : too_large;
        if (gain == too_large) break;
        if (gain > best.gain && !finder_.overwrites_input(*chain, true)) best = {std::move(*chain), gain};
      }
      if (fits) break;
    }
    return best;
  }

  /// The bytes that each tile reads again: those of loads that stay put along the last cut.
  std::int64_t weight_bytes(const Link& link, const graph::Variables& tiles) const {
    const graph::Bindings positions = within(link);
    std::int64_t total = 0;
    for (const int id : cutter_.group_of(link).instances) {
      const Instance& instance = grouping_.instances[id];
      if (!cutter_.is_load(instance) || moves_with(instance, positions, tiles.back())) continue;
      std::int64_t bytes = cutter_.bytes_of(instance.node);
      for (const Variable tile : tiles) bytes /= moves_with(instance, positions, tile) ? tile.extent : 1;
      total += bytes;
    }
    return total;
  }

  /// For a vector of results. A term of a contraction is a multiply-add, and any other a load and a fold.
  double cost_of(const Group& group) const {
    double terms = 0;
    for (const int id : group.instances) {
      const graph::Variables& reduced = grouping_.instances[id].reduced;
      terms += reduced.empty() ? 0 : static_cast<double>(volume(reduced));
    }
    const auto sharers = static_cast<double>(group.sharing ? Shape(*group.sharing).numel() : 1);
    return costs_.epilogue + terms / sharers * costs_.instruction * (group.contracts ? 1 : 2);
  }

  double gain_of(const Chain& chain) const {
    if (chain.tiles.empty()) return too_large;
    const auto tiles = static_cast<double>(volume(chain.tiles));
    // Two threads are taken for granted, so that results do not depend on their number.
    const double idling = (static_cast<double>(volume(chain.tiles) % 2) + 0.3) / tiles;
    const Link& last = chain.links[0];
    const bool is_ragged = volume(chain.tiles) * Shape(last.extents).numel() > cutter_.group_of(last).shape.numel();
    std::int64_t cached = 0;
    double gain = 0;
    for (const Link& link : chain.links) {
      const Group& group = cutter_.group_of(link);
      const std::int64_t weights = weight_bytes(link, chain.tiles);
      const std::int64_t elements = Shape(link.extents).numel();
      const double computed = tiles * static_cast<double>(elements) * (1 + idling);
      gain -= (computed - static_cast<double>(group.shape.numel())) * cost_of(group);
      if (is_ragged) gain -= computed * costs_.ragged_tile;
      gain -= tiles * static_cast<double>(weights) / 4 * costs_.cached_load;
      cached += weights;
      if (&link == chain.links.begin()) continue;
      if (is_large(group)) gain += static_cast<double>(bytes_of(group, group.shape)) / 4 * costs_.memory_round_trip;
      cached += bytes_of(group, link.extents);
    }
    return cached <= cache_bytes_ ? gain : too_large;
  }

  const graph::Graph& graph_;
  const target::FusionCosts& costs_;
  std::int64_t cache_bytes_;
  Grouping& grouping_;
  ChainFinder finder_;
  ChainCutter cutter_;
};

SMELT_INLINE void chain_groups(const Request& request, const Readers& readers, Grouping& grouping) {
  Chainer(request, readers, grouping).run();
}

}  // namespace smelt::fuse

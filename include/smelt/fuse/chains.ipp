#pragma once

#include <algorithm>

#include "smelt/fuse/chain_cutter.hpp"
#include "smelt/fuse/chains.hpp"

namespace smelt::fuse {

class Chainer {
 public:
  Chainer(const Request& request, const Readers& readers, Grouping& grouping)
      : graph_(request.graph),
        costs_(*request.costs),
        readers_(readers),
        cache_bytes_(request.cache_bytes),
        grouping_(grouping),
        cutter_(graph_, grouping) {}

  void run() {
    for (int last = 0; last < std::ssize(grouping_.groups); ++last) {
      Choice best;
      core::Vector<int> groups;
      for (int group = can_tile(last) ? last : -1; group >= 0 && groups.size() < longest; group = producer_of(group)) {
        groups.push_back(group);
        if (groups.size() > 1) try_tiles(groups, best);
      }
      if (best.chain.links.empty()) continue;
      apply(best.chain);
      last = best.chain.links.back().group;
    }
  }

 private:
  static constexpr std::size_t longest = 4;

  static constexpr double too_large = -__builtin_inf();  // as a gain

  struct Choice {
    Chain chain = {};
    double gain = 0;
  };

  /// A long sum must stay free to split.
  bool can_tile(int id) const {
    constexpr std::int64_t long_sum = 1 << 12;
    const Group& group = grouping_.groups[id];
    return !group.is_constant && !group.scatters && std::ranges::none_of(group.instances, [&](int instance) {
      const Instance& each = grouping_.instances[instance];
      return volume(each.reduced) > long_sum ||
             (each.is_inlined && graph_[each.node].primitive == graph::Primitive::scatter);
    });
  }

  /// The group that runs just before, if its result is too large for the caches and only this one reads it.
  int producer_of(int consumer) const {
    int id = consumer + 1;
    while (id < std::ssize(grouping_.groups) && grouping_.groups[id].is_constant) ++id;
    if (id == std::ssize(grouping_.groups) || grouping_.groups[id].roots.size() != 1) return -1;
    const graph::NodeId root = grouping_.root_of(grouping_.groups[id]);
    const bool is_large = 2 * cutter_.bytes_of(root) > 3 * cache_bytes_;
    return is_large && readers_.sole_reader(root) == consumer && can_tile(id) ? id : -1;
  }

  /// Cuts the first axis that can be cut, and where one position of it is still too much, the next as well.
  void try_tiles(const core::Vector<int>& groups, Choice& best) const {
    const Shape& shape = grouping_.groups[groups[0]].shape;
    std::vector<std::int64_t> extents(shape.begin(), shape.end());
    for (std::int64_t& extent : extents) {
      const std::int64_t whole = std::exchange(extent, 1);
      const std::optional<Chain> finest = cutter_.cut(groups, extents);
      if (!finest) extent = whole;
      if (!finest || whole == 1) continue;
      const bool fits = gain_of(*finest) > too_large;
      for (; fits && extent < whole; extent += 1 + extent / 32) {
        if (core::ceil_div(whole, core::ceil_div(whole, extent)) != extent && extent < 32) continue;
        std::optional<Chain> chain = cutter_.cut(groups, extents);
        const double gain = chain ? gain_of(*chain) : too_large;
        if (gain == too_large) break;
        if (gain > best.gain) best = {std::move(*chain), gain};
      }
      if (fits) return;
    }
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
    std::int64_t cached = 0;
    double gain = 0;
    for (const Link& link : chain.links) {
      const Group& group = cutter_.group_of(link);
      const std::int64_t size = size_of(graph_[grouping_.root_of(group)].dtype);
      const std::int64_t weights = weight_bytes(link, chain.tiles);
      const std::int64_t elements = Shape(link.extents).numel();
      const double computed = tiles * static_cast<double>(elements) * (1 + idling);
      gain -= (computed - static_cast<double>(group.shape.numel())) * cost_of(group);
      gain -= tiles * static_cast<double>(weights) / 4 * costs_.cached_load;
      cached += weights;
      if (&link == chain.links.begin()) continue;
      gain += static_cast<double>(cutter_.bytes_of(grouping_.root_of(group))) / 4 * costs_.memory_round_trip;
      cached += elements * size;
    }
    return cached <= cache_bytes_ ? gain : too_large;
  }

  void apply(const Chain& chain) {
    for (const Link& link : chain.links) {
      Group& group = grouping_.groups[link.group];
      const graph::Bindings positions = within(link);
      for (const int id : group.instances) {
        for (Index& index : grouping_.instances[id].index) index = index.substitute(positions);
      }
      group.shape = link.extents;
      group.tiles = chain.tiles;
      group.origin = link.origin;
      group.feeds_next = &link != chain.links.begin();
      group.variable_count = chain.tiles.back().id + 1;
    }
  }

  const graph::Graph& graph_;
  const target::FusionCosts& costs_;
  const Readers& readers_;
  std::int64_t cache_bytes_;
  Grouping& grouping_;
  ChainCutter cutter_;
};

SMELT_INLINE void chain_groups(const Request& request, const Readers& readers, Grouping& grouping) {
  Chainer(request, readers, grouping).run();
}

}  // namespace smelt::fuse

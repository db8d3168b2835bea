#pragma once

#include <algorithm>

#include "smelt/fuse/chains.hpp"
#include "smelt/fuse/traits.hpp"

namespace smelt::fuse {

class Chainer {
 public:
  Chainer(const graph::Graph& graph, const core::Vector<graph::NodeId>& outputs, std::int64_t cache_bytes,
          Grouping& grouping)
      : graph_(graph), cache_bytes_(cache_bytes), grouping_(grouping), reader_(graph.size(), unread) {
    for (const Instance& instance : grouping.instances) {
      int& reader = reader_[instance.node];
      if (!instance.is_inlined) reader = reader == unread || reader == instance.group ? instance.group : shared;
    }
    for (const graph::NodeId output : outputs) reader_[output] = shared;
  }

  void run() {
    for (int last = 0; last < std::ssize(grouping_.groups); ++last) {
      Chain best;
      core::Vector<int> groups;
      for (int group = can_tile(last) ? last : -1; group >= 0 && groups.size() < longest; group = producer_of(group)) {
        groups.push_back(group);
        if (groups.size() > 1) try_tiles(groups, best);
      }
      if (best.links.empty()) continue;
      apply(best);
      last = best.links.back().group;
    }
  }

 private:
  using Index = graph::Index;
  using Variable = graph::Variable;

  static constexpr int unread = -1;
  static constexpr int shared = -2;
  static constexpr std::size_t longest = 4;
  // Costs are in cycles for 16 elements.
  static constexpr double trip_through_memory = 24;
  static constexpr double weights_from_cache = 2;

  /// A group's part of one tile.
  struct Link {
    int group = 0;
    graph::Indices origin = {};
    std::vector<std::int64_t> extents = {};
  };

  struct Chain {
    graph::Variables tiles = {};
    core::Vector<Link> links = {};  // from the last to run back
    double gain = 0;
  };

  const Group& group_of(const Link& link) const { return grouping_.groups[link.group]; }
  graph::NodeId root_of(const Group& group) const { return grouping_.instances[group.roots[0]].node; }
  std::int64_t bytes_of(graph::NodeId id) const { return graph_[id].shape.numel() * size_of(graph_[id].dtype); }

  bool is_load(const Instance& instance) const {
    return !instance.is_inlined || graph_[instance.node].primitive == graph::Primitive::input;
  }

  /// A long sum must stay free to split.
  bool can_tile(int id) const {
    constexpr std::int64_t long_sum = 1 << 12;
    const Group& group = grouping_.groups[id];
    bool can = !group.is_constant && !group.scatters;
    for (const int instance : group.instances) {
      const Instance& each = grouping_.instances[instance];
      can = can && volume(each.reduced) <= long_sum &&
            !(each.is_inlined && graph_[each.node].primitive == graph::Primitive::scatter);
    }
    return can;
  }

  /// The group that runs just before, if its result is too large for the caches and only this one reads it.
  int producer_of(int consumer) const {
    int id = consumer + 1;
    while (id < std::ssize(grouping_.groups) && grouping_.groups[id].is_constant) ++id;
    if (id == std::ssize(grouping_.groups) || grouping_.groups[id].roots.size() != 1) return -1;
    const graph::NodeId root = root_of(grouping_.groups[id]);
    return reader_[root] == consumer && 2 * bytes_of(root) > 3 * cache_bytes_ && can_tile(id) ? id : -1;
  }

  /// Cuts the first axis that can be cut, and where one position of it is still too much, the next as well.
  void try_tiles(const core::Vector<int>& groups, Chain& best) const {
    const Shape& shape = grouping_.groups[groups[0]].shape;
    std::vector<std::int64_t> extents(shape.begin(), shape.end());
    for (std::int64_t& extent : extents) {
      const std::int64_t whole = std::exchange(extent, 1);
      const std::optional<Chain> finest = cut(groups, extents);
      if (!finest) extent = whole;
      if (!finest || whole == 1) continue;
      const bool fits = finest->gain > -__builtin_inf();
      for (; fits && extent < whole; extent += 1 + extent / 32) {
        if (core::ceil_div(whole, core::ceil_div(whole, extent)) != extent && extent < 32) continue;
        std::optional<Chain> chain = cut(groups, extents);
        if (!chain || chain->gain == -__builtin_inf()) break;
        if (chain->gain > best.gain) best = std::move(*chain);
      }
      if (fits) return;
    }
  }

  /// Empty if the groups cannot be cut so. The gain is minus infinity if the tiles are too large.
  std::optional<Chain> cut(const core::Vector<int>& groups, const std::vector<std::int64_t>& extents) const {
    int next_id = 0;
    for (const int group : groups) next_id = std::max(next_id, grouping_.groups[group].variable_count);
    Chain chain{.links = {{groups[0], {}, extents}}};
    for (const Variable axis : graph::axes_of(group_of(chain.links[0]).shape)) {
      const Variable tile{next_id + axis.id, core::ceil_div(axis.extent, extents[axis.id])};
      if (tile.extent > 1) chain.tiles.push_back(tile);
      chain.links[0].origin.push_back(tile * extents[axis.id]);
    }
    for (std::size_t i = 1; i < groups.size(); ++i) {
      std::optional<Link> link = box_read_by(chain.links.back(), groups[i], chain.tiles);
      if (!link) return std::nullopt;
      chain.links.push_back(std::move(*link));
    }
    bool has_contraction = false;
    for (const Link& link : chain.links) {
      if (!keeps_schedule(link, chain.tiles)) return std::nullopt;
      has_contraction = has_contraction || contracts(group_of(link));
    }
    // Only a contraction tells which axis is the channels, which the lanes will need whole.
    if (!has_contraction) return std::nullopt;
    chain.gain = gain_of(chain);
    return chain;
  }

  static graph::Bindings within(const Link& link) {
    graph::Indices positions = link.origin;
    for (const Variable axis : graph::axes_of(link.extents)) positions[axis.id] = positions[axis.id] + axis;
    return graph::Bindings(positions);
  }

  static Index part_along(const graph::Variables& tiles, const Index& index) {
    Index part;
    for (const Variable tile : tiles) part = part + tile * index.stride(tile).value_or(0);
    return part;
  }

  std::optional<Link> box_read_by(const Link& consumer, int producer, const graph::Variables& tiles) const {
    Link link{producer};
    const graph::NodeId root = root_of(group_of(link));
    const graph::Bindings positions = within(consumer);
    for (const Variable axis : graph::axes_of(graph_[root].shape)) {
      std::optional<Index> moving;
      graph::Range reach{INT64_MAX, INT64_MIN};
      for (const int id : group_of(consumer).instances) {
        if (grouping_.instances[id].node != root) continue;
        const Index index = grouping_.instances[id].index[axis.id].substitute(positions);
        if (!moving) moving = part_along(tiles, index);
        const Index rest = index - *moving;
        for (const Variable tile : tiles) {
          if (rest.depends_on(tile)) return std::nullopt;
        }
        reach = {std::min(reach.low, rest.range().low), std::max(reach.high, rest.range().high)};
      }
      if (moving->is_constant()) reach = {0, axis.extent - 1};
      link.origin.push_back(*moving + reach.low);
      link.extents.push_back(reach.size());
    }
    return link;
  }

  bool contracts(const Group& group) const {
    bool found = false;
    for (const int id : group.instances) {
      const Instance& instance = grouping_.instances[id];
      found = found || (!instance.reduced.empty() && is_contraction(graph_, instance.node));
    }
    return found;
  }

  static bool moves_with(const Instance& instance, const graph::Bindings& positions, Variable tile) {
    bool moves = false;
    for (const Index& index : instance.index) moves = moves || index.substitute(positions).depends_on(tile);
    return moves;
  }

  /// Whether a contraction's factors each take a digit of an axis, as under groups or a transposed convolution's
  /// stride.
  static bool share_digits(const core::Vector<const Instance*>& factors, Variable axis) {
    int readers = 0;
    bool is_divided = false;
    for (const Instance* factor : factors) {
      bool reads = false;
      for (const Index& index : factor->index) {
        reads = reads || index.depends_on(axis);
        index.for_each_atom([&](const graph::Atom& atom) {
          const bool divides = atom.kind == graph::Atom::Kind::quotient || atom.kind == graph::Atom::Kind::remainder;
          is_divided = is_divided || (divides && atom.left.depends_on(axis));
        });
      }
      readers += reads ? 1 : 0;
    }
    return readers > 1 && is_divided;
  }

  /// A cut must not pass through a reduction's sharers, nor through a contraction's columns or an axis that it splits.
  bool keeps_schedule(const Link& link, const graph::Variables& tiles) const {
    const Group& group = group_of(link);
    for (int axis = 0; group.sharing && axis < group.shape.rank(); ++axis) {
      if ((*group.sharing)[axis] > 1 && !link.origin[axis].is_constant()) return false;
    }
    if (!contracts(group)) return true;
    core::Vector<const Instance*> factors;
    const Instance* largest = nullptr;
    for (const int id : group.instances) {
      const Instance& instance = grouping_.instances[id];
      bool is_factor = false;
      for (const Index& index : instance.index) {
        index.for_each_atom(
            [&](const graph::Atom& atom) { is_factor = is_factor || atom.variable.id >= group.shape.rank(); });
      }
      if (!is_load(instance) || !is_factor) continue;
      factors.push_back(&instance);
      if (largest == nullptr || bytes_of(instance.node) > bytes_of(largest->node)) largest = &instance;
    }
    bool keeps = largest != nullptr;
    for (const Variable axis : graph::axes_of(group.shape)) {
      keeps = keeps && (link.origin[axis.id].is_constant() || !share_digits(factors, axis));
    }
    for (const Variable tile : tiles) keeps = keeps && moves_with(*largest, within(link), tile);
    return keeps;
  }

  /// The bytes that each tile reads again: those of loads that stay put along the last cut.
  std::int64_t weight_bytes(const Link& link, const graph::Variables& tiles) const {
    const graph::Bindings positions = within(link);
    std::int64_t total = 0;
    for (const int id : group_of(link).instances) {
      const Instance& instance = grouping_.instances[id];
      if (!is_load(instance) || moves_with(instance, positions, tiles.back())) continue;
      std::int64_t bytes = bytes_of(instance.node);
      for (const Variable tile : tiles) bytes /= moves_with(instance, positions, tile) ? tile.extent : 1;
      total += bytes;
    }
    return total;
  }

  double cost_of(const Group& group) const {
    constexpr double epilogue = 6;
    double terms = 0;
    for (const int id : group.instances) {
      const graph::Variables& reduced = grouping_.instances[id].reduced;
      terms += reduced.empty() ? 0 : static_cast<double>(volume(reduced));
    }
    const auto sharers = static_cast<double>(group.sharing ? Shape(*group.sharing).numel() : 1);
    return epilogue + terms / sharers * (contracts(group) ? 0.5 : 1);
  }

  double gain_of(const Chain& chain) const {
    if (chain.tiles.empty()) return -__builtin_inf();
    const auto tiles = static_cast<double>(volume(chain.tiles));
    // Two threads are taken for granted, so that results do not depend on their number.
    const double idling = (static_cast<double>(volume(chain.tiles) % 2) + 0.3) / tiles;
    std::int64_t cached = 0;
    double gain = 0;
    for (const Link& link : chain.links) {
      const Group& group = group_of(link);
      const std::int64_t size = size_of(graph_[root_of(group)].dtype);
      const std::int64_t weights = weight_bytes(link, chain.tiles);
      const std::int64_t elements = Shape(link.extents).numel();
      const double computed = tiles * static_cast<double>(elements) * (1 + idling);
      gain -= (computed - static_cast<double>(group.shape.numel())) * cost_of(group);
      gain -= tiles * static_cast<double>(weights) / 4 * weights_from_cache;
      cached += weights;
      if (&link == chain.links.begin()) continue;
      gain += static_cast<double>(bytes_of(root_of(group))) / 4 * trip_through_memory;
      cached += elements * size;
    }
    return cached <= cache_bytes_ ? gain : -__builtin_inf();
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
  std::int64_t cache_bytes_;
  Grouping& grouping_;
  core::Vector<int> reader_;  // for each node, the one group that loads it
};

SMELT_INLINE void chain_groups(const graph::Graph& graph, const core::Vector<graph::NodeId>& outputs,
                               std::int64_t cache_bytes, Grouping& grouping) {
  Chainer(graph, outputs, cache_bytes, grouping).run();
}

}  // namespace smelt::fuse

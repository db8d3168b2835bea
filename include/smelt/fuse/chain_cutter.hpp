// Finds the tile of each kernel of a chain, from that of the last one.
#pragma once

#include <algorithm>

#include "smelt/fuse/grouping.hpp"
#include "smelt/fuse/kernel.hpp"

namespace smelt::fuse {

/// A group's part of one tile.
struct Link {
  int group = 0;
  graph::Indices origin = {};
  std::vector<std::int64_t> extents = {};
};

struct Chain {
  graph::Variables tiles = {};
  core::Vector<Link> links = {};  // from the last to run back
};

/// The positions in the whole result, for those in a tile at `origin`. Without an origin, they are the same.
inline graph::Indices positions_in(const Shape& tile, const graph::Indices& origin) {
  graph::Indices positions = graph::own_axes(tile);
  for (std::size_t axis = 0; axis < origin.size(); ++axis) positions[axis] = positions[axis] + origin[axis];
  return positions;
}

inline graph::Indices positions_of(const Group& group) { return positions_in(group.shape, group.origin); }
inline graph::Bindings within(const Link& link) { return graph::Bindings(positions_in(link.extents, link.origin)); }

/// Makes a group compute only its part of one tile.
inline void cut_group(const Chain& chain, const Link& link, Grouping& grouping) {
  Group& group = grouping.groups[link.group];
  const graph::Bindings positions = within(link);
  for (const int id : group.instances) {
    for (Index& index : grouping.instances[id].index) index = index.substitute(positions);
  }
  group.shape = link.extents;
  group.tiles = chain.tiles;
  group.origin = link.origin;
  group.feeds_next = &link != chain.links.begin();
  group.variable_count = chain.tiles.back().id + 1;
}

inline bool moves_with(const Instance& instance, const graph::Bindings& positions, Variable tile) {
  return depends_on(substituted(instance.index, positions), tile);
}

class ChainCutter {
 public:
  ChainCutter(const graph::Graph& graph, const Grouping& grouping) : graph_(graph), grouping_(grouping) {}

  /// Empty if the groups cannot be cut so.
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
      std::optional<Link> link = tile_read_by(chain, groups[i]);
      if (!link) return std::nullopt;
      chain.links.push_back(std::move(*link));
    }
    return chain;
  }

  /// Whether each group can still have the schedule of the whole. Only a contraction tells which axis is the channels,
  /// which the lanes will need whole.
  bool keeps_schedules(const Chain& chain) const {
    return std::ranges::any_of(chain.links, [&](const Link& link) { return group_of(link).contracts; }) &&
           std::ranges::all_of(chain.links, [&](const Link& link) { return keeps_schedule(link, chain.tiles); });
  }

  bool is_load(const Instance& instance) const {
    return !instance.is_inlined || graph_[instance.node].primitive == graph::Primitive::input;
  }

  std::int64_t bytes_of(graph::NodeId id) const { return graph_[id].shape.numel() * size_of(graph_[id].dtype); }
  const Group& group_of(const Link& link) const { return grouping_.groups[link.group]; }

 private:
  static Index part_along(const graph::Variables& tiles, const Index& index) {
    Index part;
    for (const Variable tile : tiles) part = part + tile * index.stride(tile).value_or(0);
    return part;
  }

  /// The positions at which the links so far load a group's results.
  core::Vector<graph::Indices> reads_of(const Group& producer, const Chain& chain) const {
    core::Vector<graph::Indices> reads;
    for (const Link& consumer : chain.links) {
      const graph::Bindings positions = within(consumer);
      for (const int id : group_of(consumer).instances) {
        const Instance& read = grouping_.instances[id];
        const auto is_read = [&](int root) { return grouping_.instances[root].node == read.node; };
        if (std::ranges::any_of(producer.roots, is_read)) reads.push_back(substituted(read.index, positions));
      }
    }
    return reads;
  }

  std::optional<Link> tile_read_by(const Chain& chain, int producer) const {
    Link link{producer};
    const core::Vector<graph::Indices> reads = reads_of(group_of(link), chain);
    for (const Variable axis : graph::axes_of(group_of(link).shape)) {
      const Index moving = part_along(chain.tiles, reads[0][axis.id]);
      graph::Range reach{INT64_MAX, INT64_MIN};
      for (const graph::Indices& read : reads) {
        const Index rest = read[axis.id] - moving;
        if (std::ranges::any_of(chain.tiles, [&](Variable tile) { return rest.depends_on(tile); })) return std::nullopt;
        reach = {std::min(reach.low, rest.range().low), std::max(reach.high, rest.range().high)};
      }
      if (moving.is_constant()) reach = {0, axis.extent - 1};
      link.origin.push_back(moving + reach.low);
      link.extents.push_back(reach.size());
    }
    return link;
  }

  /// Whether a contraction's operands each take a digit of an axis, as under groups or a transposed convolution's
  /// stride.
  static bool share_digits(const core::Vector<const Instance*>& operands, Variable axis) {
    int readers = 0;
    bool is_divided = false;
    for (const Instance* operand : operands) {
      for (const Index& index : operand->index) {
        index.for_each_atom([&](const graph::Atom& atom) {
          const bool divides = atom.kind == graph::Atom::Kind::quotient || atom.kind == graph::Atom::Kind::remainder;
          is_divided |= (divides && atom.left.depends_on(axis));
        });
      }
      readers += depends_on(operand->index, axis) ? 1 : 0;
    }
    return readers > 1 && is_divided;
  }

  /// The loads under a group's reductions.
  core::Vector<const Instance*> operands_of(const Group& group) const {
    core::Vector<const Instance*> operands;
    for (const int id : group.instances) {
      const Instance& instance = grouping_.instances[id];
      bool is_operand = false;
      for (const Index& index : instance.index) {
        index.for_each_atom([&](const graph::Atom& atom) { is_operand |= atom.variable.id >= group.shape.rank(); });
      }
      if (is_load(instance) && is_operand) operands.push_back(&instance);
    }
    return operands;
  }

  /// Whether several results of a group's reductions read the same elements, as they do a window's filter.
  static bool is_shared(const Instance& operand, const Group& group) {
    return std::ranges::any_of(graph::axes_of(group.shape), [&](Variable axis) {
      return axis.extent > (*group.sharing)[axis.id] && !depends_on(operand.index, axis);
    });
  }

  /// A cut must not pass through a reduction's sharers, nor through a filter, which is repacked for all tiles at once,
  /// nor through a contraction's N or an axis that it splits.
  bool keeps_schedule(const Link& link, const graph::Variables& tiles) const {
    const Group& group = group_of(link);
    if (!group.sharing) return true;
    for (int axis = 0; axis < group.shape.rank(); ++axis) {
      if ((*group.sharing)[axis] > 1 && !link.origin[axis].is_constant()) return false;
    }
    const core::Vector<const Instance*> operands = operands_of(group);
    const Instance* largest = nullptr;
    for (const Instance* operand : operands) {
      if (largest == nullptr || bytes_of(operand->node) > bytes_of(largest->node)) largest = operand;
    }
    if (!group.contracts) {
      return std::ranges::none_of(operands, [&](const Instance* operand) {
        const auto moves = [&](Variable tile) { return moves_with(*operand, within(link), tile); };
        return operand != largest && is_shared(*operand, group) && std::ranges::any_of(tiles, moves);
      });
    }
    const auto cuts_digits = [&](Variable axis) {
      return !link.origin[axis.id].is_constant() && share_digits(operands, axis);
    };
    return largest != nullptr && std::ranges::none_of(graph::axes_of(group.shape), cuts_digits) &&
           std::ranges::all_of(tiles, [&](Variable tile) { return moves_with(*largest, within(link), tile); });
  }

  const graph::Graph& graph_;
  const Grouping& grouping_;
};

}  // namespace smelt::fuse

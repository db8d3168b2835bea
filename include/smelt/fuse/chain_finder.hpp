// Finds the runs of groups that could be a chain, on any target.
#pragma once

#include <algorithm>

#include "smelt/fuse/chain_cutter.hpp"
#include "smelt/fuse/readers.hpp"

namespace smelt::fuse {

class ChainFinder {
 public:
  ChainFinder(const Request& request, const Readers& readers, const Grouping& grouping)
      : request_(request), readers_(readers), grouping_(grouping) {}

  /// From `last` back, the groups that run just before it and whose results nothing reads after it. Any front part of
  /// the list is such a run too.
  core::Vector<int> run_ending_with(int last, std::size_t longest) const {
    if (!can_tile(last)) return {};
    core::Vector<int> groups(1, last);
    for (int id = last + 1; id < std::ssize(grouping_.groups) && groups.size() < longest; ++id) {
      if (grouping_.groups[id].is_constant) continue;
      if (last_reader(id) < last || !can_tile(id)) break;
      groups.push_back(id);
    }
    return groups;
  }

  /// The last group to load any of a group's results, or -1 if one of those must be stored anyway.
  int last_reader(int group) const {
    int last = group;
    for (const int root : grouping_.groups[group].roots) {
      last = std::min(last, readers_.last_reader(grouping_.instances[root].node));
    }
    return last;
  }

  /// Whether a tile's results could overwrite an input that the earlier links of another tile have yet to read. Where
  /// a tile `runs_in_order`, those links may read the very elements that it will write.
  bool overwrites_input(const Chain& chain, bool runs_in_order) const {
    const Link& last = chain.links[0];
    const auto earlier_link = [&](const Instance& read) {
      return std::find_if(&last + 1, chain.links.end(), [&](const Link& link) { return link.group == read.group; });
    };
    const auto is_elsewhere = [&](const Instance& read) { return earlier_link(read) == chain.links.end(); };
    const auto is_harmless = [&](const Instance& read) {
      return is_elsewhere(read) ||
             (runs_in_order && lies_in(last, substituted(read.index, within(*earlier_link(read)))));
    };
    for (const int root : grouping_.groups[last.group].roots) {
      for (const int position : readers_.outputs_of(grouping_.instances[root].node)) {
        const Output& output = request_.outputs[position];
        if (!readers_.all_reads_of(output.overlaps, is_elsewhere)) return true;
        if (!readers_.all_reads_of(output.same_as, is_harmless)) return true;
      }
    }
    return false;
  }

 private:
  static bool lies_in(const Link& link, const graph::Indices& index) {
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (link.origin[axis].is_constant()) continue;
      if (!Mask().require_within(index[axis] - link.origin[axis], link.extents[axis]).always()) return false;
    }
    return true;
  }

  /// A long sum must stay free to split.
  bool can_tile(int id) const {
    constexpr std::int64_t long_sum = 1 << 12;
    const Group& group = grouping_.groups[id];
    return !group.is_constant && !group.scatters && !group.nests &&
           std::ranges::none_of(group.instances, [&](int instance) {
             const Instance& each = grouping_.instances[instance];
             return volume(each.reduced) > long_sum ||
                    (each.is_inlined && request_.graph[each.node].primitive == graph::Primitive::scatter);
           });
  }

  const Request& request_;
  const Readers& readers_;
  const Grouping& grouping_;
};

}  // namespace smelt::fuse

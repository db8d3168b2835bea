// Sorts each group's reductions into loops, as they are met from the outputs back.
//
//   sum(dy * x), then sum(dy), then the max(x) that sum(dy * x) waits for      =>      loop 1: both sums;  loop 2: max
//
// A reduction joins only the loop that was opened last, which runs first. So no loop needs a result of a later one.
#pragma once

#include <algorithm>

#include "smelt/fuse/contraction.hpp"
#include "smelt/fuse/grouping.hpp"
#include "smelt/fuse/sharing.hpp"

namespace smelt::fuse {

class SharedLoops {
 public:
  /// Without `fuses`, each reduction has a plain loop of its own.
  SharedLoops(const graph::Graph& graph, const target::FusionCosts& costs, bool fuses, Grouping& grouping)
      : graph_(graph), costs_(costs), fuses_(fuses), grouping_(grouping) {}

  /// Whether `reduction` can join a group's latest loop, as the `wanted` node or under it.
  bool can_join(const Instance& wanted, graph::NodeId reduction) const {
    constexpr std::size_t most_members = 6;
    const auto found = latest_.find(wanted.group);
    const Group& host = grouping_.groups[wanted.group];
    if (!fuses_ || found == latest_.end() || host.contracts || is_contraction(graph_, reduction)) return false;
    const Loop& loop = found->second;
    const Instance& other = grouping_.instances[loop.reduction];
    const bool is_in_step = wanted.node == reduction ? is_same_element(wanted, other)
                                                     : host.sharing == sharing_of(host.shape, wanted.index);
    return is_in_step && wanted.awaited_by < loop.number &&
           graph_[wanted.node].shape.numel() == graph_[reduction].shape.numel() &&
           gain_from_one_loop(graph_, reduction, other.node, costs_) &&
           loop.members + width_of(one_pass_folding(graph_, reduction, costs_).combiner) <= most_members;
  }

  /// Gives a reduction its folding, and the variables of the loop that it joins or opens. It will be the instance
  /// `use`. `others` are the uses of nodes in its group. Gives the loop's number.
  int enter(Instance& reduction, int use, const core::Vector<int>& others) {
    reduction.folding = choose_folding(reduction, others);
    const bool joins = can_join(reduction, reduction.node);
    Loop& loop = latest_[reduction.group];
    if (joins) {
      reduction.reduced = grouping_.instances[loop.reduction].reduced;
    } else {
      loop = {.number = loop.number + 1};
      for (const Variable axis : graph::axes_of(graph_[reduction.folding.terms].shape)) {
        if (axis.extent == graph_[reduction.node].shape[axis.id]) continue;
        reduction.reduced.push_back({grouping_.groups[reduction.group].variable_count++, axis.extent});
      }
    }
    loop.reduction = use;
    loop.members += width_of(reduction.folding.combiner);
    return loop.number;
  }

 private:
  struct Loop {
    int number = 0;
    int reduction = -1;  // an instance in it
    std::size_t members = 0;
  };

  bool is_same_element(const Instance& a, const Instance& b) const {
    const auto agree = [&](Variable axis) { return axis.extent == 1 || a.index[axis.id] == b.index[axis.id]; };
    return a.index.size() == b.index.size() && std::ranges::all_of(graph::axes_of(graph_[a.node].shape), agree);
  }

  /// Moments save nothing beside a loop that waits for the mean in any case, nor in a norm that keeps its terms.
  Folding choose_folding(const Instance& reduction, const core::Vector<int>& others) const {
    const graph::Node& node = graph_[reduction.node];
    const Folding folding = fuses_ ? one_pass_folding(graph_, reduction.node, costs_) : plain_folding(node);
    if (folding.combiner != Combiner::moments) return folding;
    const auto awaits_mean = [&](int use) {
      return grouping_.instances[use].node == folding.deviations && grouping_.instances[use].awaited_by > 0;
    };
    const std::int64_t terms = graph_[folding.terms].shape.numel() / node.shape.numel();
    const bool is_norm = Shape(sharing_of(grouping_.groups[reduction.group].shape, reduction.index)).numel() > 1;
    const bool is_held = is_norm && terms <= costs_.held_by_norm;
    return is_held || std::ranges::any_of(others, awaits_mean) ? plain_folding(node) : folding;
  }

  const graph::Graph& graph_;
  const target::FusionCosts& costs_;
  const bool fuses_;
  Grouping& grouping_;
  std::unordered_map<int, Loop> latest_;  // for each group that has any
};

}  // namespace smelt::fuse

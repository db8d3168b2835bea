#pragma once

#include <algorithm>
#include <unordered_map>

#include "smelt/fuse/contraction.hpp"
#include "smelt/fuse/product_joiner.hpp"
#include "smelt/fuse/shared_operands.hpp"

namespace smelt::fuse {

/// Contractions that differ only in one operand, and in that only along one axis, which counts from the end.
struct Siblings {
  int own_operand = 0;
  int axis = 0;
  core::Vector<graph::NodeId> sums = {};
};

/// The first axis of a sum along which only its `own` operand changes.
inline int own_axis(const Shape& sum, const Shape& own, const Shape& shared) {
  int axis = -own.rank();
  while (own[axis] == 1 || sum[axis] == 1 || (-axis <= shared.rank() && shared[axis] > 1)) ++axis;
  return axis;
}

/// All but the lone ones.
inline core::Vector<Siblings> find_siblings(const graph::Graph& graph) {
  core::Vector<Siblings> all;
  std::unordered_map<core::Words, std::size_t, core::WordsHash> places;
  for (graph::NodeId id = 0; id < graph.size(); ++id) {
    const graph::Node& sum = graph[id];
    if (sum.primitive != graph::Primitive::reduce || !is_contraction(graph, id)) continue;
    const core::Vector<graph::NodeId>& operands = graph[sum.operands[0]].operands;
    for (const int own : {1, 0}) {
      const Shape& shape = graph[operands[own]].shape;
      const int axis = own_axis(sum.shape, shape, graph[operands[1 - own]].shape);
      core::Words key{operands[1 - own], own, axis, sum.workspace_limit, shape.rank()};
      for (const Shape* each : {&sum.shape, &shape}) {
        for (const std::int64_t extent : graph::with_extent(*each, each->rank() + axis, 1)) key.push_back(extent);
      }
      const auto [place, is_new] = places.try_emplace(std::move(key), all.size());
      if (is_new) all.push_back({own, axis});
      all[place->second].sums.push_back(id);
    }
  }
  core::erase_if(all, [](const Siblings& siblings) { return siblings.sums.size() < 2; });
  return all;
}

class SiblingJoiner {
 public:
  explicit SiblingJoiner(const Request& request) : request_(request), is_taken_(request.graph.size(), 0) {
    for (NodeId id = 0; id < request.graph.size(); ++id)
      add_copy(work_, request.graph[id], [](NodeId same) { return same; });
    core::ensure(work_.size() == request.graph.size(), "a graph has no two equal nodes");
  }

  /// All results of one product are in memory at once, so it takes only a few.
  void join(const Siblings& siblings) {
    constexpr std::size_t most_products = 4;
    core::Vector<NodeId> sums;
    for (const NodeId sum : siblings.sums) {
      if (may_join(sum, siblings)) sums.push_back(sum);
      if (sums.size() == most_products) join_those_that_gain(std::exchange(sums, {}), siblings);
    }
    join_those_that_gain(sums, siblings);
  }

  /// Copies what the outputs now need into `result`, in the order that it had.
  std::optional<Request> finish(graph::Graph& result) const {
    if (slices_.empty()) return std::nullopt;
    core::Vector<NodeId> copies(work_.size(), -1);
    const auto copy_of = [&](NodeId id) { return copies[current(id)]; };
    const core::Vector<int> is_needed = find_needed();
    for (NodeId next = 0; next < request_.graph.size(); ++next) {
      if (is_needed[current(next)] == 0 && work_[next].primitive != graph::Primitive::input) continue;
      for (core::Vector<NodeId> stack(1, current(next)); !stack.empty();) {
        const graph::Node& node = work_[stack.back()];
        const auto missing = std::ranges::find(node.operands, -1, copy_of);
        if (missing != node.operands.end()) {
          stack.push_back(current(*missing));
          continue;
        }
        copies[stack.back()] = add_copy(result, node, copy_of);
        stack.pop_back();
      }
    }
    return request_.on(result, copy_of);
  }

 private:
  using NodeId = graph::NodeId;

  bool may_join(NodeId sum, const Siblings& siblings) const {
    constexpr std::int64_t vector_elements = 8;
    const core::Vector<NodeId>& operands = work_[work_[sum].operands[0]].operands;
    const NodeId own = operands[siblings.own_operand];
    if (is_taken_[sum] != 0 || !epilogues_.is_live(sum) || epilogues_.is_constant(operands[1 - siblings.own_operand]))
      return false;
    if (!epilogues_.is_given(own) || work_[own].lineage.is_expanded) return false;
    // A GPU reads operands where they lie, in aligned vectors. Joining them in every run would take a launch.
    return request_.costs->packs_operands ||
           (epilogues_.is_constant(own) && work_[sum].shape[siblings.axis] % vector_elements == 0);
  }

  void join_those_that_gain(core::Vector<NodeId> sums, const Siblings& siblings) {
    while (sums.size() > 1) {
      const ProductJoiner joiner(work_, epilogues_, !request_.costs->packs_operands, sums, siblings.own_operand,
                                 siblings.axis);
      const core::Vector<NodeId>& ends = joiner.ends();
      const auto loser = std::ranges::find_if(ends, [&](NodeId end) { return !epilogues_.may_end_at(end); });
      if (loser != ends.end()) {
        sums.erase(sums.begin() + (loser - ends.begin()));
        continue;
      }
      for (std::size_t which = 0; which < sums.size(); ++which) {
        slices_[ends[which]] = joiner.slice(which);
        is_taken_[sums[which]] = 1;
      }
      return;
    }
  }

  NodeId current(NodeId id) const {
    const auto slice = slices_.find(id);
    return slice != slices_.end() ? slice->second : id;
  }

  core::Vector<int> find_needed() const {
    core::Vector<int> is_needed(work_.size(), 0);
    core::Vector<NodeId> stack;
    for (const Output& output : request_.outputs) stack.push_back(output.node);
    while (!stack.empty()) {
      const NodeId id = current(stack.back());
      stack.pop_back();
      if (std::exchange(is_needed[id], 1) != 0) continue;
      for (const NodeId operand : work_[id].operands) stack.push_back(operand);
    }
    return is_needed;
  }

  const Request& request_;
  const Epilogues epilogues_{request_};
  graph::Graph work_;  // the request's nodes, and then the new ones
  core::Vector<int> is_taken_;
  graph::NodeMap slices_;  // that take the place of nodes
};

SMELT_INLINE std::optional<Request> with_products_joined(const Request& request, graph::Graph& joined) {
  const core::Vector<Siblings> all = request.fuses ? find_siblings(request.graph) : core::Vector<Siblings>();
  if (all.empty()) return std::nullopt;
  SiblingJoiner joiner(request);
  for (const Siblings& siblings : all) joiner.join(siblings);
  return joiner.finish(joined);
}

}  // namespace smelt::fuse

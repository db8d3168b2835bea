// Which kernels may have lost by fusion, and at which nodes it is worth trying to cut them.
#pragma once

#include <algorithm>
#include <span>
#include <unordered_set>

#include "smelt/core/sort.hpp"
#include "smelt/fuse/dequantized.hpp"
#include "smelt/fuse/family.hpp"
#include "smelt/fuse/grouping.hpp"

namespace smelt::fuse {

/// The points of a kernel's largest stage.
inline std::int64_t count_terms(const Kernel& kernel) {
  std::int64_t most = 0;
  for (const Stage& stage : kernel.stages) most = std::max(most, volume(stage.axes));
  return volume(kernel.tiles) * volume(kernel.outer) * most;
}

/// A GPU's kernel is a suspect only if it has lost a contraction.
inline bool is_suspect(const Group& group, const Kernel& kernel) {
  constexpr std::int64_t fewest_terms = 1 << 14;
  if (group.is_constant || group.nests || count_terms(kernel) < fewest_terms) return false;
  if (group.contracts && !kernel.contraction) return true;
  return kernel.costs->prices_vectors;
}

/// The nodes that one group computes, and which of them read which.
class CutFinder {
 public:
  CutFinder(const graph::Graph& graph, const Grouping& grouping, const Group& group, const Kernel& kernel)
      : graph_(graph) {
    for (const int id : group.instances) {
      const Instance& instance = grouping.instances[id];
      const graph::Node& node = graph[instance.node];
      ++instances_[instance.node];
      if (!instance.is_inlined || node.operands.empty()) {
        largest_ = std::max(largest_, node.primitive == Primitive::iota ? 0 : node.shape.numel());
      } else if (computed_.insert(instance.node).second) {
        order_.push_back(instance.node);
        for (const NodeId operand : node.operands) readers_[operand].push_back(instance.node);
      }
    }
    for (std::size_t left = order_.size(); left-- > 0;) {
      const graph::Node& node = graph[order_[left]];
      const bool joins = node.primitive == Primitive::map && (node.op == MapOp::select || node.op == MapOp::add) &&
                         assembled_.contains(node.operands.end()[-2]) && assembled_.contains(node.operands.back());
      if (joins || is_view(order_[left])) assembled_.insert(order_[left]);
      const auto is_reduced = [&](NodeId operand) { return reduced_.contains(operand); };
      if (node.primitive == Primitive::reduce || std::ranges::any_of(node.operands, is_reduced))
        reduced_.insert(order_[left]);
    }
    for (const int root : group.roots) {
      core::erase(order_, grouping.instances[root].node);
      largest_ = std::max(largest_, graph[grouping.instances[root].node].shape.numel());
    }
    // Under a window, it runs on one vector at a time.
    constexpr std::int64_t long_formula = 48;
    const core::Vector<TermId> epilogue = kernel.needed_by(kernel.stages.back());
    const auto draws = [&](TermId id) { return kernel.terms[id].kind == Term::Kind::random; };
    has_long_epilogue_ = kernel.family == Family::window &&
                         (kernel.cost_of(epilogue) >= long_formula || std::ranges::any_of(epilogue, draws));
  }

  /// The likeliest first: those behind which the rest of the group reads least, and then the latest.
  core::Vector<graph::NodeId> cuts(core::FunctionRef<bool(graph::NodeId)> is_constant) const {
    constexpr std::size_t most_judged = 96;
    constexpr std::size_t most_cuts = 4;
    std::unordered_set<std::uint64_t> joints;
    core::Vector<std::pair<int, NodeId>> ranked;
    for (const NodeId id : std::span(order_).first(std::min(order_.size(), most_judged))) {
      if (!may_store(id) || is_constant(id)) continue;
      const int leaks = count_leaks(id);
      if (!is_joint(id) && (leaks > 0 || !merges_views(id))) continue;
      joints.insert(id);
      // Of several joints in a row, the last stores the most work.
      const core::Vector<NodeId>& readers = readers_.at(id);
      // A part of a join is no smaller for being padded.
      if (is_view(id) && graph_[id].lineage.is_expanded && !is_view(readers[0]) && assembled_.contains(readers[0]))
        continue;
      ranked.emplace_back(leaks + (readers.size() == 1 && joints.contains(readers[0]) ? 2 : 0), id);
    }
    core::sort_by(ranked, [](const auto& cut) { return cut.first; });
    core::Vector<NodeId> nodes;
    for (const auto& [rank, id] : ranked) {
      if (nodes.size() < most_cuts) nodes.push_back(id);
    }
    return nodes;
  }

 private:
  using NodeId = graph::NodeId;
  using Primitive = graph::Primitive;

  /// It is neither a large window nor a statistic.
  bool has_fair_size(NodeId id) const {
    constexpr std::int64_t most_growth = 4;
    constexpr std::int64_t most_shrinkage = 64;
    const std::int64_t elements = graph_[id].shape.numel();
    return elements <= most_growth * largest_ && elements * most_shrinkage >= largest_;
  }

  bool may_store(NodeId id) const {
    const graph::Node& node = graph_[id];
    if (!readers_.contains(id) || !has_fair_size(id) || node.dtype == DType::boolean) return false;
    if (node.primitive == Primitive::materialize || node.lineage.source_elements == 1) return false;
    // Bytes are stored as they are.
    if (way_to_bytes(graph_, id).size() > 1) return false;
    // Neither a sum's products nor the taps that it reads.
    const auto is_summed = [&](NodeId each) {
      return readers_.contains(each) && graph_[readers_.at(each)[0]].primitive == Primitive::reduce;
    };
    const auto is_product = [&](NodeId each) { return graph_[each].op == MapOp::multiply && is_summed(each); };
    if (is_product(id) && node.lineage.is_expanded) return false;
    const bool adds_axes =
        node.primitive == Primitive::reindex && node.shape.rank() > graph_[node.operands[0]].shape.rank();
    return !adds_axes || !(is_summed(id) || is_product(readers_.at(id)[0]));
  }

  /// Whether it is where several views of one large node meet again, as a stencil's sum is.
  bool merges_views(NodeId id) const {
    bool has_views = false;
    walk_back(graph_, {id}, [&](NodeId behind) {
      has_views |= has_fair_size(behind) && instances_.contains(behind) && instances_.at(behind) > 1;
      return computed_.contains(behind);
    });
    return has_views && std::ranges::any_of(graph_[id].operands, [&](NodeId operand) {
             return computed_.contains(operand) && count_leaks(operand) > 0;
           });
  }

  /// Whether it is a view that does more than reshape.
  bool is_view(NodeId id) const {
    return graph_[id].primitive == Primitive::gather ||
           (graph_[id].primitive == Primitive::reindex && !only_reshapes(id));
  }

  /// Whether a view leaves each element at its row-major position.
  bool only_reshapes(NodeId id) const {
    const graph::Node& node = graph_[id];
    if (!node.mask.always()) return false;
    const Shape& source = graph_[node.operands[0]].shape;
    return source.numel() == node.shape.numel() && std::ssize(node.indices) == source.rank() &&
           flatten(graph::axes_of(source)).substitute(Bindings(node.indices)) == flatten(graph::axes_of(node.shape));
  }

  /// Between joints, pointwise work goes on at one index, and a cut would only add traffic.
  bool is_joint(NodeId id) const {
    const graph::Node& node = graph_[id];
    if (assembled_.contains(id) || (has_long_epilogue_ && node.primitive == Primitive::reduce)) return true;
    if (node.primitive == Primitive::reindex && !computed_.contains(node.operands[0])) return false;
    return std::ranges::any_of(readers_.at(id), [&](NodeId reader) {
      // A reshape of what is computed may keep two axes from merging, or lead into a product.
      const bool reshapes = graph_[reader].primitive == Primitive::reindex && node.primitive != Primitive::reduce;
      if (is_view(reader) || reshapes) return true;
      // The stages of one row belong together.
      if (reduced_.contains(id)) return false;
      return graph_[reader].primitive == Primitive::reduce || graph_[reader].shape.numel() > node.shape.numel() ||
             instances_.at(reader) < instances_.at(id);
    });
  }

  /// How often the rest of the group would still read the large nodes behind a cut.
  int count_leaks(NodeId cut) const {
    std::unordered_set<std::uint64_t> behind;
    int leaks = 0;
    walk_back(graph_, {cut}, [&](NodeId id) {
      behind.insert(id);
      if (id != cut && has_fair_size(id) && readers_.contains(id)) {
        for (const NodeId reader : readers_.at(id)) leaks += behind.contains(reader) ? 0 : 1;
      }
      return computed_.contains(id);
    });
    return leaks;
  }

  const graph::Graph& graph_;
  std::unordered_set<std::uint64_t> computed_;
  std::unordered_set<std::uint64_t> assembled_;  // views, and their sums and selections
  std::unordered_set<std::uint64_t> reduced_;    // reductions, and what follows them
  bool has_long_epilogue_ = false;
  core::Vector<NodeId> order_;  // those but for the roots, each before its operands
  std::unordered_map<NodeId, core::Vector<NodeId>> readers_;
  graph::NodeMap instances_;  // how many each node has
  std::int64_t largest_ = 0;  // the elements of a tensor that it loads or stores
};

}  // namespace smelt::fuse

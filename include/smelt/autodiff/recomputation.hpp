// Has a backward pass compute a block's activations again, from the block's inputs:
//
//   h = tanh(x w);  y = recomputed(h v, x);  dv = h dy      =>      dv = tanh(barrier(x) w) dy
//
// A barrier is a `materialize` with an identity. It costs nothing but storing x, and keeps hash-consing from merging
// the copies with their originals. Dropout's masks are drawn again from the same seeds, by nodes with that identity.
// Kernels run in the order of their nodes, so each copy is added just before its first reader.
#pragma once

#include <algorithm>
#include <unordered_set>

#include "smelt/graph/custom_gradient.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::autodiff {

class Recomputation {
 public:
  using NodeId = graph::NodeId;

  /// The sweep that started from `seeds`, its outputs and their cotangents, added the nodes from `first` on.
  static graph::Values apply(const graph::Values& gradients, const core::Vector<NodeId>& seeds, NodeId first) {
    graph::Graph& graph = gradients[0].graph();
    Recomputation pass(graph, seeds);
    if (pass.blocks_.empty()) return gradients;
    const NodeId end = graph.size();
    const graph::Provenance provenance = graph.exchange_provenance({.is_gradient = true});
    Block backward = pass.backward_pass_of(gradients);
    for (NodeId id = first; id < end; ++id) {
      if (backward.copies.contains(id)) pass.read_within(backward, id);
    }
    graph::Values results;
    for (const graph::Value gradient : gradients)
      results.emplace_back(graph, pass.read_within(backward, gradient.id()));
    graph.exchange_provenance(provenance);
    return results;
  }

 private:
  using Primitive = graph::Primitive;

  static constexpr NodeId uncopied = -1;

  /// Nodes that are copied as they are needed.
  struct Block {
    int identity = 0;
    graph::NodeMap copies = {};
    std::unordered_set<std::uint64_t> kept = {};  // those among them whose copies are barriers
  };

  Recomputation(graph::Graph& graph, const core::Vector<NodeId>& seeds)
      : graph_(graph), is_forward_(graph.size(), 0), block_of_(graph.size(), -1) {
    core::Vector<NodeId> markers;
    walk_back(graph_, seeds, [&](NodeId id) {
      is_forward_[id] = 1;
      if (graph_[id].primitive == Primitive::recomputed) markers.push_back(id);
      return true;
    });
    if (!markers.empty()) find_drawn();
    // An inner block comes before the one around it, and so gets its own nodes.
    for (; !markers.empty(); markers.pop_back()) add_block(graph_[markers.back()]);
  }

  void find_drawn() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const graph::Node& node = graph_[id];
      const auto is_drawn = [&](NodeId operand) { return is_drawn_[operand] != 0; };
      const auto is_drawn_or_free = [&](NodeId operand) {
        return is_drawn(operand) || graph_[operand].lineage.source_elements <= 1;
      };
      const bool is_elementwise = node.primitive == Primitive::map || node.primitive == Primitive::reindex;
      const bool follows = is_elementwise && std::ranges::any_of(node.operands, is_drawn) &&
                           std::ranges::all_of(node.operands, is_drawn_or_free);
      is_drawn_.push_back(node.primitive == Primitive::random || follows ? 1 : 0);
    }
  }

  /// Keeps a block's inputs. For a mask or a padded tensor it keeps the smaller ones that those are made from.
  NodeId keep_inputs(const graph::Node& marker, Block& block) const {
    NodeId earliest = graph_.size();
    walk_back(graph_, {marker.operands.begin() + 1, marker.operands.end()}, [&](NodeId id) {
      const graph::Node& node = graph_[id];
      if (node.lineage.is_expanded) return true;
      if (node.shape.numel() == 0 || (node.operands.empty() && node.primitive != Primitive::input)) return false;
      block.copies[id] = uncopied;
      block.kept.insert(id);
      earliest = id;
      return false;
    });
    return earliest;
  }

  /// A block is what its result needs and its inputs reach, with the random numbers that this reads.
  void add_block(const graph::Node& marker) {
    Block block{marker.identity};
    const NodeId earliest = keep_inputs(marker, block);
    core::Vector<NodeId> needed;
    walk_back(graph_, {marker.operands[0]}, [&](NodeId id) {
      if (id < earliest || block.kept.contains(id)) return false;
      needed.push_back(id);
      return true;
    });
    const auto is_inside = [&](NodeId id) { return block.copies.contains(id); };
    for (; !needed.empty(); needed.pop_back()) {
      const NodeId id = needed.back();
      const graph::Node& node = graph_[id];
      // Other processes would not repeat a host call.
      if (node.primitive == Primitive::host_call || std::ranges::none_of(node.operands, is_inside)) continue;
      walk_back(graph_, {id}, [&](NodeId part) {
        if ((part != id && is_drawn_[part] == 0) || !block.copies.try_emplace(part, uncopied).second) return false;
        // A gradient of a higher order by a watched value must reach that very node.
        if (graph::is_watched(graph_[part])) {
          block.kept.insert(part);
        } else if (block_of_[part] < 0) {
          block_of_[part] = static_cast<int>(blocks_.size());
        }
        return true;
      });
    }
    blocks_.push_back(std::move(block));
  }

  Block backward_pass_of(const graph::Values& gradients) const {
    Block backward;
    walk_back(graph_, graph::ids_of(gradients), [&](NodeId id) {
      if (is_forward_[id] == 0) backward.copies[id] = uncopied;
      return is_forward_[id] == 0;
    });
    return backward;
  }

  /// What the backward pass reads in place of a node of the forward pass.
  NodeId read(NodeId id) { return block_of_[id] < 0 ? id : read_within(blocks_[block_of_[id]], id); }

  NodeId read_within(Block& block, NodeId root) {
    const auto copy_of = [&](NodeId id) { return block.copies.contains(id) ? block.copies[id] : read(id); };
    core::Vector<NodeId> missing;
    walk_back(graph_, {root}, [&](NodeId id) {
      if (!block.copies.contains(id) || block.copies[id] != uncopied) return false;
      missing.push_back(id);
      return !block.kept.contains(id);
    });
    for (; !missing.empty(); missing.pop_back()) {
      const NodeId id = missing.back();
      graph::Node node = block.kept.contains(id) ? barrier(id, block.identity) : graph_[id];
      if (node.primitive == Primitive::random) node.identity = block.identity;
      // Calls are made in the order of their nodes, so all of them move if any does.
      if (node.primitive == Primitive::host_call) node.identity = graph_.size();
      const NodeId copy = add_copy(graph_, std::move(node),
                                   [&](NodeId operand) { return operand == id ? read(id) : copy_of(operand); });
      block.copies[id] = copy;
    }
    return copy_of(root);
  }

  graph::Node barrier(NodeId id, int identity) const {
    return {.primitive = Primitive::materialize,
            .dtype = graph_[id].dtype,
            .shape = graph_[id].shape,
            .operands = {id},
            .identity = identity,
            .origin = "recompute"};
  }

  graph::Graph& graph_;
  core::Vector<int> is_forward_;
  core::Vector<int> is_drawn_;  // made element by element from random numbers, and from no tensor
  core::Vector<int> block_of_;  // the innermost that computes each node, or -1
  core::Vector<Block> blocks_;
};

}  // namespace smelt::autodiff

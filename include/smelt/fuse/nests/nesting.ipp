#pragma once

#include "smelt/fuse/nests/nest.hpp"
#include "smelt/fuse/nests/nesting.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::fuse {

class NestFinder {
 public:
  explicit NestFinder(const Request& request)
      : context_{request.graph, Users(request), request.fuses},
        costs_(*request.costs),
        is_taken_(request.graph.size(), 0) {}

  core::Vector<Nest> run() {
    const graph::Graph& graph = context_.graph;
    for (NodeId id = 0; id < graph.size(); ++id) {
      note_source(context_.contraction_behind, is_short_contraction(graph, id));
      note_source(context_.draws_behind, graph[id].primitive == graph::Primitive::random);
    }
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (graph[id].primitive != graph::Primitive::reduce || graph[id].op != MapOp::maximum) continue;
      const NodeId contraction = context_.contraction_behind[graph[id].operands[0]];
      if (contraction < 0 || is_taken_[id] != 0 || std::exchange(is_taken_[contraction], 1) != 0) continue;
      if (const std::optional<Scores> scores = Scores::find(graph, context_.users, contraction)) {
        add_nests(*scores, volume(folded_axes(graph, graph[contraction])));
      }
    }
    return std::move(nests_);
  }

 private:
  static constexpr std::size_t most_later_nests = 8;

  /// Adds for the next node itself, or else the source of the first operand that it follows element by element.
  void note_source(core::Vector<NodeId>& sources, bool is_source) const {
    const auto id = static_cast<NodeId>(sources.size());
    const graph::Node& node = context_.graph[id];
    NodeId found = is_source ? id : -1;
    for (const NodeId operand : node.operands) {
      if (found < 0 && is_map_or_view(node) && context_.graph[operand].shape.numel() == node.shape.numel())
        found = sources[operand];
    }
    sources.push_back(found);
  }

  static bool try_to_add(Nest& nest, const Fold& fold) {
    Nest longer = nest;
    if (!longer.add(fold)) return false;
    nest = std::move(longer);
    return true;
  }

  /// So few rows take memory only in proportion to their length.
  bool starves_threads(const Scores& scores, const Fold& fold) const {
    constexpr std::int64_t far_longer = 8;
    constexpr std::int64_t tile_rows = 64;
    const std::int64_t rows = fold.tile[0].extent;
    return volume(scores.batch) * rows < costs_.least_nested_rows &&
           fold.along.extent > far_longer * std::max(rows, tile_rows);
  }

  /// All the folds get a nest, or none does.
  void add_nests(const Scores& scores, std::int64_t depth) {
    if (std::ranges::any_of(scores.folds, [&](const Fold& fold) { return starves_threads(scores, fold); })) return;
    core::Vector<Nest> found;
    core::Vector<Nest> later;
    for (const Fold& fold : scores.folds) {
      if (is_taken_[fold.result.node] != 0) continue;
      const bool is_maximum = context_.graph[fold.result.node].op == MapOp::maximum;
      const auto joins = [&](Nest& nest) { return try_to_add(nest, fold); };
      if (!is_maximum && (std::ranges::any_of(found, joins) || (!later.empty() && joins(later.back())))) continue;
      if (!(is_maximum ? found : later).emplace_back(context_, scores).add(fold)) return;
    }
    const std::int64_t count = volume(scores.batch) * scores.sides[0].extent * scores.sides[1].extent;
    if (later.size() > (count > costs_.most_stored_scores ? most_later_nests : 1)) return;
    // Without a product the softmax is a classifier's, whose scores are cheaper to store unless they dwarf its
    // operands.
    constexpr std::int64_t dwarfing = 8;
    const bool is_large = std::min(scores.sides[0].extent, scores.sides[1].extent) > dwarfing * depth;
    if (found.empty() || (std::ranges::none_of(found, &Nest::has_products) && !is_large)) return;
    for (Nest& nest : later) found.push_back(std::move(nest));
    for (const Fold& fold : scores.folds) is_taken_[fold.result.node] = 1;
    for (Nest& nest : found) {
      nest.add_epilogues();
      nests_.push_back(std::move(nest));
    }
  }

  NestContext context_;
  const target::FusionCosts& costs_;
  core::Vector<int> is_taken_;  // the contractions that were tried, and the folds that have a nest
  core::Vector<Nest> nests_;
};

/// Copies what the roots need of a graph, in its order but for the readers of a nest that is still short of operands.
class NestPlacer {
 public:
  NestPlacer(const graph::Graph& graph, const core::Vector<Nest>& nests, graph::Graph& nested)
      : graph_(graph), nests_(nests), nested_(nested) {
    for (int nest = 0; nest < std::ssize(nests_); ++nest) {
      for (const Nest::Result& result : nests_[nest].results) nest_of_[result.element.node] = nest;
    }
  }

  /// Gives the first nest that waits for another which waits for it, or -1.
  int place(const core::Vector<NodeId>& roots) {
    find_needed(roots);
    core::Vector<NodeId> waiting;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (is_needed_[id] == 0 && graph_[id].primitive != graph::Primitive::input) continue;
      if (!try_to_copy(id)) waiting.push_back(id);
      while (nest_of_[id] >= 0 && core::erase_if(waiting, [&](NodeId each) { return try_to_copy(each); }) > 0) {
      }
    }
    while (core::erase_if(waiting, [&](NodeId each) { return try_to_copy(each); }) > 0) {
    }
    const auto stuck = std::ranges::find_if(waiting, [&](NodeId id) { return nest_of_[id] >= 0; });
    return stuck == waiting.end() ? -1 : nest_of_[*stuck];
  }

  NodeId copy_of(NodeId id) const { return copies_[id]; }

  core::Vector<Kernel> bodies;

 private:
  core::Vector<NodeId> operands_of(NodeId id) const {
    if (nest_of_[id] < 0) return graph_[id].operands;
    core::Vector<NodeId> operands;
    for (const Element& operand : nests_[nest_of_[id]].operands) operands.push_back(operand.node);
    return operands;
  }

  void find_needed(core::Vector<NodeId> pending) {
    while (!pending.empty()) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (std::exchange(is_needed_[id], 1) != 0) continue;
      for (const NodeId operand : operands_of(id)) pending.push_back(operand);
    }
  }

  bool try_to_copy(NodeId id) {
    if (copies_[id] >= 0) return true;
    if (std::ranges::any_of(operands_of(id), [&](NodeId operand) { return copies_[operand] < 0; })) return false;
    if (nest_of_[id] < 0) {
      copies_[id] = add(graph_[id]);
    } else {
      add_nest(nests_[nest_of_[id]], graph_[id]);
    }
    return true;
  }

  NodeId add(graph::Node node) {
    return add_copy(nested_, std::move(node), [&](NodeId operand) { return copies_[operand]; });
  }

  void add_nest(const Nest& nest, const graph::Node& like) {
    graph::Node whole{.primitive = graph::Primitive::nest,
                      .identity = static_cast<int>(bodies.size()),
                      .origin = like.origin,
                      .provenance = like.provenance};
    for (const Element& operand : nest.operands) {
      whole.operands.push_back(operand.node);
      whole.indices.insert(whole.indices.end(), operand.index.begin(), operand.index.end());
    }
    const NodeId id = add(std::move(whole));
    Stage last;
    for (const auto& [element, value] : nest.results) {
      if (is_needed_[element.node] == 0) continue;
      const graph::Node& node = graph_[element.node];
      copies_[element.node] = nested_.add({.primitive = graph::Primitive::nest_result,
                                           .dtype = node.dtype,
                                           .shape = node.shape,
                                           .operands = {id},
                                           .result = static_cast<int>(last.stores.size()),
                                           .indices = element.index});
      last.stores.push_back({.value = value});
    }
    bodies.emplace_back(nest.body).stages.push_back(std::move(last));
  }

  const graph::Graph& graph_;
  const core::Vector<Nest>& nests_;
  graph::Graph& nested_;
  core::Vector<int> nest_of_ = core::Vector<int>(graph_.size(), -1);
  core::Vector<int> is_needed_ = core::Vector<int>(graph_.size(), 0);
  core::Vector<NodeId> copies_ = core::Vector<NodeId>(graph_.size(), -1);
};

SMELT_INLINE std::optional<Request> with_nests(const Request& request, graph::Graph& nested) {
  NestFinder finder(request);
  core::Vector<Nest> nests = finder.run();
  while (!nests.empty()) {
    nested = graph::Graph();
    NestPlacer placer(request.graph, nests, nested);
    if (const int stuck = placer.place(request.roots()); stuck >= 0) {
      nests.erase(nests.begin() + stuck);
      continue;
    }
    Request changed = request.on(nested, [&](NodeId id) { return placer.copy_of(id); });
    changed.nests = std::move(placer.bodies);
    return changed;
  }
  return std::nullopt;
}

}  // namespace smelt::fuse

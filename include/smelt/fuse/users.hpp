// Who reads each node of a request's graph, among the nodes that it needs.
#pragma once

#include "smelt/fuse/program.hpp"

namespace smelt::fuse {

struct Users {
  explicit Users(const Request& request) : of(request.graph.size()), is_root(request.graph.size(), 0) {
    const graph::Graph& graph = request.graph;
    const core::Vector<graph::NodeId> roots = request.roots();
    for (const graph::NodeId root : roots) is_root[root] = 1;
    walk_back(graph, roots, [&](graph::NodeId id) {
      for (const graph::NodeId operand : graph[id].operands) {
        if (of[operand].empty() || of[operand].back() != id) of[operand].push_back(id);
      }
      return true;
    });
  }

  /// The one node that needs `id`, or -1.
  graph::NodeId sole(graph::NodeId id) const { return of[id].size() == 1 && is_root[id] == 0 ? of[id][0] : -1; }

  core::Vector<core::Vector<graph::NodeId>> of;
  core::Vector<int> is_root;
};

}  // namespace smelt::fuse

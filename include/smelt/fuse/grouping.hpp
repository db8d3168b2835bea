// Decides which nodes are stored, and which are computed where they are used.
//
//   relu(conv(x) * s) -> pool      =>      group 0: conv, multiply, relu      group 1: pool, which loads group 0
//
// Nodes are visited from the outputs back, so a node's turn comes when all its uses are known, each with the index at
// which it is wanted. It is inlined into them if that is cheap enough, and otherwise becomes the root of a new group.
#pragma once

#include "smelt/fuse/tuples.hpp"
#include "smelt/graph/graph.hpp"
#include "smelt/target/costs.hpp"

namespace smelt::fuse {

/// A node at one index within one group.
struct Instance {
  graph::NodeId node = 0;
  int group = 0;
  graph::Indices index = {};
  bool is_inlined = false;  // or else loaded
  core::Vector<int> operands = {};
  graph::Variables reduced = {};  // reductions that share a loop have the same
  Folding folding = {};
  int awaited_by = 0;  // the last of its group's loops that needs it, counted from 1 in the order of their opening
};

/// A kernel to be. Variable i is axis i of its roots' shape, and the reductions' variables follow.
struct Group {
  Shape shape = {};
  bool is_constant = false;
  bool contracts = false;
  bool scatters = false;  // it has the shape of a scatter's updates, and the next group stores the base
  bool nests = false;     // it has no shape, and each root has its own index in the variables of its nest
  core::Vector<int> roots = {};
  core::Vector<int> instances = {};  // each before its operands
  int variable_count = 0;
  std::int64_t points = 0;  // the elements of the largest node in it that is not expanded
  /// For each axis, how many neighbours share the reductions' results, if there is any reduction.
  std::optional<std::vector<std::int64_t>> sharing = {};
  std::string_view barrier = {};  // why its first root is not inlined into its uses, if it has any

  // In a chain, `shape` is that of a tile, which lies at `origin` in the roots.
  graph::Variables tiles = {};
  graph::Indices origin = {};
  bool feeds_next = false;
};

struct Grouping {
  core::Vector<Instance> instances;
  core::Vector<Group> groups;  // each before those that it loads from

  graph::NodeId root_of(const Group& group) const { return instances[group.roots[0]].node; }
};

/// The nodes in `cuts` are stored.
Grouping group_nodes(const graph::Graph& graph, const core::Vector<graph::NodeId>& outputs,
                     const core::Vector<int>& constant_inputs, const target::FusionCosts& costs, bool fuses,
                     const core::Vector<graph::NodeId>& cuts);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/grouping.ipp"
#endif

// Keeps a run that meets a bad index from changing the outputs that must survive it.
//
//   w -= rate * gather(g, check(i))      =>      check(i)      then, unless that failed:      w -= rate * gather(g, i)
//
// The checks get kernels of their own, which run first with what they need. An output that is among that goes through
// a temporary. A CPU throws between two launches. A GPU's later kernels are gated: they end at once if a flag is set.
#pragma once

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "smelt/fuse/grouping.hpp"
#include "smelt/fuse/program.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::fuse {

/// The request with its checks apart from the values that they pass on, on the empty graph `apart`. Nothing if it has
/// none, or no output that must survive.
inline std::optional<Request> with_checks_apart(const Request& request, graph::Graph& apart) {
  const graph::Graph& graph = request.graph;
  const auto is_check = [&](graph::NodeId id) { return graph[id].primitive == graph::Primitive::check; };
  core::Vector<graph::NodeId> roots;
  bool has_survivor = false;
  for (const Output& output : request.outputs) {
    if (graph[output.node].shape.numel() == 0) continue;
    roots.push_back(output.node);
    has_survivor |= output.must_survive;
  }
  if (!has_survivor) return std::nullopt;
  core::Vector<graph::NodeId> checks;
  walk_back(graph, roots, [&](graph::NodeId id) {
    if (is_check(id)) checks.push_back(id);
    return true;
  });
  if (checks.empty()) return std::nullopt;

  core::Vector<graph::NodeId> copies;
  const auto copy_of = [&](graph::NodeId id) { return copies[id]; };
  for (graph::NodeId id = 0; id < graph.size(); ++id) {
    copies.push_back(is_check(id) ? copy_of(graph[id].operands[0]) : add_copy(apart, graph[id], copy_of));
  }
  Request changed = request.on(apart, copy_of);
  for (; !checks.empty(); checks.pop_back()) {
    graph::Node check = graph[checks.back()];
    check.operands[0] = check.operands[1];
    check.dtype = DType::boolean;
    check.shape = graph[check.operands[1]].shape;
    changed.checks.push_back(add_copy(apart, std::move(check), copy_of));
  }
  return changed;
}

/// Moves the groups of the request's `checks`, and those that they need, before all others. Gives how many follow them.
inline int run_checks_first(const Request& request, Grouping& grouping) {
  if (request.checks.empty()) return static_cast<int>(grouping.groups.size());
  core::Vector<int> is_needed(request.graph.size(), 0);
  for (const graph::NodeId check : request.checks) is_needed[check] = 1;
  core::Vector<Group> early;
  core::Vector<Group> late;
  for (Group& group : grouping.groups) {
    const bool is_early = std::any_of(group.roots.begin(), group.roots.end(),
                                      [&](int root) { return is_needed[grouping.instances[root].node] != 0; });
    for (const int id : group.instances) {
      if (is_early && !grouping.instances[id].is_inlined) is_needed[grouping.instances[id].node] = 1;
    }
    (is_early ? early : late).push_back(std::move(group));
  }
  const auto following = static_cast<int>(late.size());
  grouping.groups = std::move(late);
  for (Group& group : early) grouping.groups.push_back(std::move(group));
  for (int group = 0; group < std::ssize(grouping.groups); ++group) {
    for (const int id : grouping.groups[group].instances) grouping.instances[id].group = group;
  }
  return following;
}

/// If any kernel checks, gates those that write an output which must survive, and those that need what they write.
inline void gate_kernels(const Request& request, core::Vector<Kernel>& kernels) {
  std::unordered_set<std::uint64_t> unwritten;
  for (std::size_t output = 0; output < request.outputs.size(); ++output) {
    if (request.outputs[output].must_survive) unwritten.insert(request.inputs.size() + output);
  }
  bool may_have_failed = false;
  for (Kernel& kernel : kernels) {
    for (const Parameter& parameter : kernel.parameters) {
      kernel.is_gated |= (may_have_failed && unwritten.contains(parameter.buffer));
    }
    for (const Parameter& parameter : kernel.parameters) may_have_failed |= !parameter.fault_of.empty();
    if (!kernel.is_gated) continue;
    for (const Store& store : kernel.stages.back().stores) unwritten.insert(kernel.parameters[store.parameter].buffer);
  }
}

}  // namespace smelt::fuse

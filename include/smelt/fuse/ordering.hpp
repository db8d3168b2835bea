// Runs a kernel that writes only outputs as early as it can, which lets its operands die early. In a training step:
//
//   dx of layer 2, dx of layer 1, update 2, update 1      =>      dx of layer 2, update 2, dx of layer 1, update 1
#pragma once

#include <algorithm>

#include "smelt/fuse/grouping.hpp"
#include "smelt/fuse/program.hpp"

namespace smelt::fuse {

class Orderer {
 public:
  Orderer(const Request& request, Grouping& grouping)
      : request_(request), grouping_(grouping), writer_(request.graph.size(), -1), is_loaded_(request.graph.size(), 0) {
    for (const Instance& instance : grouping.instances) is_loaded_[instance.node] |= instance.is_inlined ? 0 : 1;
    for (int group = static_cast<int>(grouping.groups.size()) - 1; group >= 0; --group) {
      for (const int root : grouping.groups[group].roots) writer_[grouping.instances[root].node] = group;
    }
  }

  void run() {
    core::Vector<int> order;  // as the groups are: the last to run first
    for (int group = static_cast<int>(grouping_.groups.size()) - 1; group >= 0; --group) {
      const core::Vector<int> earlier = must_follow(group);
      const auto latest = std::find_first_of(order.begin(), order.end(), earlier.begin(), earlier.end());
      order.insert(earlier.empty() ? order.begin() : latest, group);
    }
    core::Vector<Group> groups;
    for (const int group : order) {
      for (const int instance : grouping_.groups[group].instances) {
        grouping_.instances[instance].group = static_cast<int>(groups.size());
      }
      groups.push_back(std::move(grouping_.groups[group]));
    }
    grouping_.groups = std::move(groups);
  }

 private:
  /// The groups that write what `group` loads, or read what it overwrites. None if it had better stay in its place.
  core::Vector<int> must_follow(int group) const {
    core::Vector<int> earlier;
    for (const int id : grouping_.groups[group].instances) {
      const Instance& instance = grouping_.instances[id];
      if (!instance.is_inlined) earlier.push_back(writer_[instance.node]);
    }
    if (earlier.empty()) return {};
    core::Vector<int> overwritten;
    for (const int root : grouping_.groups[group].roots) {
      const graph::NodeId node = grouping_.instances[root].node;
      if (is_loaded_[node] != 0 || request_.graph[node].primitive == graph::Primitive::scatter) return {};
      for (const Output& output : request_.outputs) {
        if (output.node != node) continue;
        overwritten.insert(overwritten.end(), output.same_as.begin(), output.same_as.end());
        overwritten.insert(overwritten.end(), output.overlaps.begin(), output.overlaps.end());
      }
    }
    for (const Instance& read : grouping_.instances) {
      const graph::Node& node = request_.graph[read.node];
      if (node.primitive != graph::Primitive::input || read.group == group) continue;
      if (std::find(overwritten.begin(), overwritten.end(), node.slot) == overwritten.end()) continue;
      if (read.group < group) return {};
      earlier.push_back(read.group);
    }
    return earlier;
  }

  const Request& request_;
  Grouping& grouping_;
  core::Vector<int> writer_;  // for each node, the last group to write it
  core::Vector<int> is_loaded_;
};

}  // namespace smelt::fuse

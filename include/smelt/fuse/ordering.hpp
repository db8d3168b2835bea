// Runs a kernel that writes only outputs as early as it can, which lets its operands die early. In a training step:
//
//   dx of layer 2, dx of layer 1, update 2, update 1      =>      dx of layer 2, update 2, dx of layer 1, update 1
#pragma once

#include <algorithm>

#include "smelt/fuse/readers.hpp"

namespace smelt::fuse {

/// A group's anchor is one that stays in its place: itself, or the last such that it must follow. Groups then run in
/// the order of their anchors, and those of one anchor in the order that they had.
class Orderer {
 public:
  Orderer(const Request& request, const Readers& readers, Grouping& grouping)
      : request_(request),
        readers_(readers),
        grouping_(grouping),
        writer_(request.graph.size(), -1),
        anchors_(grouping.groups.size()) {}

  void run() {
    core::Vector<core::Vector<int>> anchored(anchors_.size());
    for (int group = static_cast<int>(anchors_.size()) - 1; group >= 0; --group) {
      anchors_[group] = anchor_of(group);
      anchored[anchors_[group]].push_back(group);
      for (const int root : grouping_.groups[group].roots) writer_[grouping_.instances[root].node] = group;
    }
    core::Vector<Group> groups;  // the last to run first
    for (core::Vector<int>& followers : anchored) {
      for (; !followers.empty(); followers.pop_back()) {
        Group& group = grouping_.groups[followers.back()];
        for (const int id : group.instances) grouping_.instances[id].group = static_cast<int>(groups.size());
        groups.push_back(std::move(group));
      }
    }
    grouping_.groups = std::move(groups);
  }

 private:
  /// A group must follow those that write what it loads, and those that read what it overwrites.
  int anchor_of(int group) const {
    constexpr int none = INT32_MAX;
    int anchor = none;
    for (const int id : grouping_.groups[group].instances) {
      const Instance& instance = grouping_.instances[id];
      if (!instance.is_inlined) anchor = std::min(anchor, anchors_[writer_[instance.node]]);
    }
    if (anchor == none) return group;
    const auto follow = [&](const Instance& read) {
      if (read.group > group) anchor = std::min(anchor, anchors_[read.group]);
      return read.group >= group;
    };
    for (const int root : grouping_.groups[group].roots) {
      const graph::NodeId node = grouping_.instances[root].node;
      if (readers_.is_loaded(node) || request_.graph[node].primitive == graph::Primitive::scatter) return group;
      for (const int position : readers_.outputs_of(node)) {
        const Output& output = request_.outputs[position];
        if (!readers_.all_reads_of(output.same_as, follow) || !readers_.all_reads_of(output.overlaps, follow)) {
          return group;
        }
      }
    }
    return anchor;
  }

  const Request& request_;
  const Readers& readers_;
  Grouping& grouping_;
  core::Vector<int> writer_;  // for each node, the last group to write it
  core::Vector<int> anchors_;
};

}  // namespace smelt::fuse

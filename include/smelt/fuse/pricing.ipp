#pragma once

#include <algorithm>

#include "smelt/fuse/pricing.hpp"
#include "smelt/fuse/suspects.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::fuse {

/// Some groups of a draft as a request of their own. What other groups store are its inputs.
class Excerpt {
 public:
  Excerpt(const Request& whole, const Draft& draft, const core::Vector<graph::NodeId>& roots,
          const graph::NodeMap& output_of)
      : request{graph_, {}, {}, 0, whole.costs} {
    core::Vector<graph::NodeId> nodes;
    const auto is_loaded = [&](graph::NodeId id) {
      return draft.buffer_of[id] >= 0 && std::find(roots.begin(), roots.end(), id) == roots.end();
    };
    walk_back(whole.graph, roots, [&](graph::NodeId id) {
      nodes.push_back(id);
      return !is_loaded(id);
    });
    for (; !nodes.empty(); nodes.pop_back()) {
      const graph::Node& node = whole.graph[nodes.back()];
      int& copy = copies_[nodes.back()];
      if (is_loaded(nodes.back())) {
        copy = add_input(node, draft.program.buffers[draft.buffer_of[nodes.back()]]);
      } else if (node.primitive == graph::Primitive::input) {
        copy = add_input(node, draft.program.buffers[node.argument]);
      } else if (node.primitive == graph::Primitive::scalar) {
        copy = graph::scalar(graph_, graph_.size(), node.dtype).id();
      } else {
        copy = add_copy(graph_, node, [&](graph::NodeId operand) { return copies_.at(operand); });
      }
    }
    for (graph::NodeId id = 0; id < graph_.size(); ++id) note(key_of(graph_[id]));
    for (const graph::NodeId root : roots) {
      key.push_back(copy_of(root));
      // A result that nothing is said of gets the layout that suits its kernel.
      if (!output_of.contains(root)) {
        request.checks.push_back(copy_of(root));
        continue;
      }
      request.outputs.push_back({copy_of(root), whole.outputs[output_of.at(root)].placement});
      note(request.outputs.back().placement.strides);
    }
  }

  /// -1 if the node is not in it.
  graph::NodeId copy_of(graph::NodeId id) const { return copies_.contains(id) ? copies_.at(id) : -1; }

 private:
  void note(const auto& words) {
    key.push_back(std::ssize(words));
    for (const std::int64_t word : words) key.push_back(word);
  }

  graph::NodeId add_input(const graph::Node& node, const Buffer& buffer) {
    Input input{{{}, buffer.parameter.alignment}, buffer.parameter.is_constant};
    for (const Variable axis : graph::axes_of(node.shape)) {
      input.placement.strides.push_back(first_step(buffer.layout, axis));
    }
    note(input.placement.strides);
    key.push_back(input.is_constant ? 1 : 0);
    request.inputs.push_back(std::move(input));
    return graph::input(graph_, static_cast<int>(request.inputs.size()) - 1, node.dtype, node.shape).id();
  }

  graph::Graph graph_;
  graph::NodeMap copies_;

 public:
  Request request;
  core::Words key;  // equal for excerpts that are fused alike, as a network's layers are
};

class Pricer {
 public:
  Pricer(const Request& request, Drafter drafter) : request_(request), drafter_(drafter) {
    for (int output = 0; output < std::ssize(request.outputs); ++output) {
      output_of_[request.outputs[output].node] = output;
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const graph::Node& node = graph_[id];
      varies_.push_back(node.primitive == graph::Primitive::scalar ||
                        (node.primitive == graph::Primitive::input && !request.inputs[node.argument].is_constant));
      for (const NodeId operand : node.operands) varies_[id] = varies_[id] || varies_[operand];
    }
  }

  /// A round cuts each kernel at most once, and its pieces are then suspects in their turn.
  Program run() {
    constexpr int most_rounds = 4;
    Draft draft = drafter_(request_, stored_);
    for (int round = 0; round < most_rounds && add_cuts(draft); ++round) draft = drafter_(request_, stored_);
    return std::move(draft.program);
  }

 private:
  using NodeId = graph::NodeId;

  // The part of a price that a cut must save, since the estimates are rough.
  static constexpr double doubt = 0.05;
  // Those of small kernels are the roughest, so there it is so many cycles, up to a larger part.
  static constexpr double least_gain = 1 << 14;
  static constexpr double most_doubt = 0.15;
  static constexpr double clearly_more = 1.3;
  // A trial lowers a few kernels, and so takes a millisecond or two. Equal layers share theirs.
  static constexpr int most_trials = 48;

  // A price's key ends with the node that is cut, or with one of these.
  static constexpr NodeId as_it_is = -1;
  static constexpr NodeId as_chain = -2;

  struct Cut {
    NodeId node = -1;
    double gain = 0;
  };

  struct Suspect {
    int group = 0;
    core::Vector<NodeId> cuts;
    double excess = 0;  // of its price over that of its multiply-adds
  };

  /// Those that have the most to gain come first.
  core::Vector<Suspect> find_suspects(const Draft& draft) {
    core::Vector<Suspect> suspects;
    for (int id = 0; id < std::ssize(draft.grouping.groups); ++id) {
      if (draft.kernel_of[id] < 0) continue;
      const Group& group = draft.grouping.groups[id];
      const Kernel& kernel = draft.program.kernels[draft.kernel_of[id]];
      if (!is_suspect(group, kernel)) continue;
      core::Vector<NodeId> cuts =
          CutFinder(graph_, draft.grouping, group, kernel).cuts([&](NodeId node) { return !varies_[node]; });
      core::erase_if(cuts, [&](NodeId node) {
        return graph_[node].shape.numel() * size_of(graph_[node].dtype) > kernel.workspace_limit;
      });
      if (cuts.empty()) continue;
      const double price = price_of(Excerpt(request_, draft, roots_of(draft, {id}), output_of_), {});
      const double products = kernel.contraction ? static_cast<double>(count_terms(kernel)) : 0;
      const double excess = price - products * request_.costs->instruction / request_.costs->lanes;
      suspects.push_back({id, std::move(cuts), excess});
    }
    std::sort(suspects.begin(), suspects.end(), [](const Suspect& a, const Suspect& b) {
      return a.excess != b.excess ? a.excess > b.excess : a.group < b.group;
    });
    return suspects;
  }

  /// False if there are none.
  bool add_cuts(const Draft& draft) {
    const core::Vector<Group>& groups = draft.grouping.groups;
    const std::size_t known = stored_.size();
    core::Vector<bool> is_changed(groups.size(), false);
    hosts_.clear();
    for (const Suspect& suspect : find_suspects(draft)) {
      Cut best;
      for (const NodeId node : suspect.cuts) {
        if (std::ranges::any_of(hosts_of(draft, node), [&](int host) { return is_changed[host]; })) continue;
        // Of cuts that gain about as much, the likelier stands.
        if (const double gain = gain_of(draft, node); gain > clearly_more * best.gain) best = {node, gain};
      }
      if (best.node < 0) continue;
      stored_.push_back(best.node);
      for (const int host : hosts_of(draft, best.node)) is_changed[host] = true;
    }
    core::Vector<int> chain;
    for (int group = static_cast<int>(groups.size()) - 1; group >= 0; --group) {
      if (groups[group].tiles.empty()) continue;
      chain.push_back(group);
      if (groups[group].feeds_next) continue;
      if (std::ranges::none_of(chain, [&](int link) { return is_changed[link]; })) break_if_it_loses(draft, chain);
      chain.clear();
    }
    return stored_.size() > known;
  }

  /// A chain's small tiles may leave its kernels worse schedules. What it saves beyond its own results' traffic, such
  /// as room in the caches, has no price here, so it gets more benefit of the doubt.
  void break_if_it_loses(const Draft& draft, const core::Vector<int>& chain) {
    constexpr double chain_doubt = 2 * doubt;
    const Excerpt apart(request_, draft, roots_of(draft, chain), output_of_);
    core::Vector<int> cached;
    const core::Vector<NodeId> passed = roots_of(draft, {chain.begin(), chain.end() - 1});
    for (const NodeId node : passed) cached.push_back(draft.buffer_of[node]);
    const auto [entry, is_new] = prices_.try_emplace(key_of(apart, as_chain), 0);
    double& chained = entry->second;
    for (const int link : chain) {
      if (is_new) chained += request_.price(draft.program.kernels[draft.kernel_of[link]], cached);
    }
    if ((1 - chain_doubt) * chained > price_of(apart, {})) stored_.insert(stored_.end(), passed.begin(), passed.end());
  }

  static core::Vector<NodeId> roots_of(const Draft& draft, const core::Vector<int>& groups) {
    core::Vector<NodeId> roots;
    for (const int group : groups) {
      for (const int root : draft.grouping.groups[group].roots) {
        const NodeId id = draft.grouping.instances[root].node;
        if (std::find(roots.begin(), roots.end(), id) == roots.end()) roots.push_back(id);
      }
    }
    return roots;
  }

  /// The groups that compute a node.
  const core::Vector<int>& hosts_of(const Draft& draft, NodeId node) {
    if (!hosts_.empty()) return hosts_[node];
    hosts_.resize(graph_.size());
    for (int group = 0; group < std::ssize(draft.grouping.groups); ++group) {
      for (const int id : draft.grouping.groups[group].instances) {
        core::Vector<int>& hosts = hosts_[draft.grouping.instances[id].node];
        if (hosts.empty() || hosts.back() != group) hosts.push_back(group);
      }
    }
    return hosts_[node];
  }

  /// What storing a node saves beyond doubt.
  double gain_of(const Draft& draft, NodeId node) {
    constexpr std::size_t most_hosts = 8;
    const core::Vector<int>& hosts = hosts_of(draft, node);
    const auto nests = [&](int host) { return draft.grouping.groups[host].nests; };
    if (hosts.size() > most_hosts || std::ranges::any_of(hosts, nests)) return 0;
    const Excerpt excerpt(request_, draft, roots_of(draft, hosts), output_of_);
    if (excerpt.copy_of(node) < 0) return 0;
    if (!prices_.contains(key_of(excerpt, excerpt.copy_of(node))) && ++trials_ > most_trials) return 0;
    const double fused = price_of(excerpt, {});
    return fused - std::clamp(least_gain, doubt * fused, most_doubt * fused) -
           price_of(excerpt, {excerpt.copy_of(node)});
  }

  static core::Words key_of(const Excerpt& excerpt, NodeId cut) {
    core::Words key = excerpt.key;
    key.push_back(cut);
    return key;
  }

  double price_of(const Excerpt& excerpt, const core::Vector<NodeId>& stored) {
    const auto [entry, is_new] = prices_.try_emplace(key_of(excerpt, stored.empty() ? as_it_is : stored[0]), 0);
    if (!is_new) return entry->second;
    const Draft draft = drafter_(excerpt.request, stored);
    for (const Kernel& kernel : draft.program.kernels) {
      if (!kernel.result().is_constant) entry->second += request_.price(kernel, {});
    }
    return entry->second;
  }

  const Request& request_;
  const graph::Graph& graph_ = request_.graph;
  Drafter drafter_;
  graph::NodeMap output_of_;
  core::Vector<bool> varies_;
  core::Vector<NodeId> stored_;
  int trials_ = 0;
  core::Vector<core::Vector<int>> hosts_;  // of the current draft, once they are needed
  std::unordered_map<core::Words, double, core::WordsHash> prices_;
};

SMELT_INLINE Program cheapest_program(const Request& request, Drafter draft) {
  return request.price != nullptr && request.fuses ? Pricer(request, draft).run() : draft(request, {}).program;
}

}  // namespace smelt::fuse

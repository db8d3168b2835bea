#pragma once

#include <algorithm>

#include "smelt/fuse/grouping.hpp"
#include "smelt/fuse/shared_loops.hpp"
#include "smelt/fuse/sharing.hpp"
#include "smelt/fuse/traits.hpp"

namespace smelt::fuse {

class Grouper {
 public:
  static constexpr std::string_view costly_repeat =
      "its readers would repeat work that costs more than a trip through memory";

  Grouper(const graph::Graph& graph, core::Vector<Traits> traits, const target::FusionCosts& costs, bool fuses,
          const core::Vector<graph::NodeId>& cuts)
      : graph_(graph),
        costs_(costs),
        fuses_(fuses),
        traits_(std::move(traits)),
        uses_(graph.size()),
        is_gathered_(graph.size(), 0),
        is_materialized_(graph.size(), 0),
        is_cut_(graph.size(), 0),
        is_held_apart_(graph.size(), 0) {
    for (const NodeId cut : cuts) is_cut_[cut] = 1;
    for (NodeId id = 0; id < graph.size() && !fuses; ++id) {
      for (const NodeId operand : graph[id].operands)
        is_held_apart_[operand] |= graph[operand].origin != graph[id].origin;
    }
  }

  Grouping run() {
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (graph_[id].primitive == Primitive::nest) add_nest(id);
      if (traits_[id].is_output ? graph_[id].shape.numel() > 0 : !uses_[id].empty()) place(id);
    }
    return std::move(result_);
  }

 private:
  using NodeId = graph::NodeId;
  using Primitive = graph::Primitive;

  // A kernel's size bounds its compile time, and its arguments must fit in a launch.
  static constexpr int most_instances = 400;
  static constexpr int most_arguments = 48;

  struct Budget {
    int instances = 0;
    int arguments = 0;
    bool is_exclusive = false;  // its reduction needs a kernel to itself
    int previous_alike = -1;    // the group before it with its shape
    core::Vector<int> uses = {};
  };

  void place(NodeId id) {
    const core::Vector<int> uses = uses_[id];
    if (graph_[id].primitive == Primitive::nest_result) {
      for (const int use : uses) group_of(use).instances.push_back(use);
      return;
    }
    const bool is_leaf = graph_[id].operands.empty();
    const bool is_output = traits_[id].is_output;
    const bool is_scatter = graph_[id].primitive == Primitive::scatter;
    // What `materialize` stores is its operand, so that other readers of that load it too. An output needs no copy.
    const bool materializes = graph_[id].primitive == Primitive::materialize;
    if (materializes) is_materialized_[is_output ? id : graph_[id].operands[0]] = 1;
    const bool is_load = graph_[id].primitive == Primitive::input || (materializes && !is_output);
    const bool needs_memory = is_scatter || ((is_gathered_[id] != 0 || is_materialized_[id] != 0) && !is_load);
    const bool inlines =
        !needs_memory && (is_leaf || is_load || (can_inline(id) && (!is_output || can_store_from_use(id))));
    const std::string_view barrier = inlines || uses.empty() ? "" : barrier_at(id);
    const int keeper = inlines || needs_memory ? -1 : use_to_store_from(id);
    for (const int use : uses) {
      if (inlines || use == keeper) {
        expand(use);
      } else {
        group_of(use).instances.push_back(use);
      }
    }
    if (keeper >= 0) {
      ++budgets_[result_.instances[keeper].group].arguments;
      return group_of(keeper).roots.push_back(keeper);
    }
    if (inlines && !is_output) return;
    if (inlines && !is_leaf) return group_of(uses[0]).roots.push_back(uses[0]);

    if (const int group = group_to_share_loop(id); group >= 0) {
      ++budgets_[group].arguments;
      return add_root(id, group, own_axes(id));
    }
    if (is_scatter) add_updates(id);
    add_root(id, uses.empty() && !is_scatter ? sibling_or_new_group(id) : new_group(id), own_axes(id));
    if (!barrier.empty()) result_.groups.back().barrier = barrier;
  }

  /// What keeps a node from being inlined, for `explain`.
  std::string_view barrier_at(NodeId id) {
    if (graph_[id].primitive == Primitive::scatter) return "a scatter works in memory";
    if (is_materialized_[id] != 0) return "it is materialized";
    if (is_gathered_[id] != 0) return "a gather reads it, at positions that come from data";
    if (is_cut_[id] != 0) return "fusing it would cost its readers more than storing it does";
    if (traits_[id].is_output) return "it is an output";
    for (const int use : uses_[id]) {
      if (!has_room(use)) return "its reader is as large as a kernel may be";
    }
    if (traits_[id].reduction < 0) return costly_repeat;
    if (uses_[id].size() > 1) return "it is read in several places, and each would repeat its reduction";
    const Instance& use = result_.instances[uses_[id][0]];
    const Group& reader = result_.groups[use.group];
    if (!has_only_axes_of(reader, use.index)) return "its reader reduces over it, and reductions do not nest";
    if (budgets_[use.group].is_exclusive || traits_[traits_[id].reduction].is_exclusive) {
      return "a contraction or a long sum needs a kernel to itself";
    }
    return reader.sharing ? "its reader reduces along other axes" : "its reader would repeat its reduction";
  }

  /// A scatter's updates have a kernel to themselves, with no reduction in it.
  void add_updates(NodeId scatter) {
    const NodeId values = graph_[scatter].operands[2];
    const int group = new_group(values);
    result_.groups[group].is_constant = false;
    result_.groups[group].scatters = true;
    budgets_[group].is_exclusive = true;
    add_root(scatter, group, own_axes(values));
  }

  /// A nest stores all its results, which follow it in the graph.
  void add_nest(NodeId id) {
    const int group = new_group(id);
    budgets_[group].is_exclusive = true;
    const int nest = add_instance(id, group, {});
    Group& own = result_.groups[group];
    own.nests = true;
    own.barrier = "a nested kernel stores its results";
    for (NodeId next = id + 1; next < graph_.size() && graph_[next].primitive == Primitive::nest_result; ++next) {
      own.roots.push_back(add_instance(next, group, graph_[next].indices));
    }
    own.instances = own.roots;
    own.instances.push_back(nest);
    for (const int instance : own.instances) result_.instances[instance].is_inlined = true;
    auto index = graph_[id].indices.begin();
    for (const NodeId operand : graph_[id].operands) {
      const int rank = graph_[operand].shape.rank();
      const int use = want(operand, group, {index, index + rank});
      result_.instances[nest].operands.push_back(use);
      index += rank;
    }
  }

  void add_root(NodeId id, int group, const graph::Indices& index) {
    const int root = add_instance(id, group, index);
    result_.groups[group].roots.push_back(root);
    expand(root);
  }

  Group& group_of(int instance) { return result_.groups[result_.instances[instance].group]; }

  graph::Indices own_axes(NodeId id) const { return graph::own_axes(graph_[id].shape); }

  int new_group(NodeId root) {
    const Shape& shape = graph_[root].shape;
    const int group = static_cast<int>(budgets_.size());
    result_.groups.push_back(
        {.shape = shape, .is_constant = traits_[root].is_constant, .variable_count = shape.rank()});
    budgets_.push_back({.previous_alike = std::exchange(latest_with(shape), group)});
    return group;
  }

  /// The head of the list of the groups that have this shape, or -1.
  int& latest_with(const Shape& shape) { return latest_.try_emplace({shape.begin(), shape.end()}, -1).first->second; }

  /// An output that nothing reads may share a kernel with others of its shape.
  int sibling_or_new_group(NodeId id) {
    int& latest = latest_with(graph_[id].shape);
    while (latest >= 0 && (result_.groups[latest].is_constant || budgets_[latest].is_exclusive)) {
      latest = budgets_[latest].previous_alike;
    }
    if (latest < 0 || !can_join(id, latest)) return new_group(id);
    ++budgets_[latest].arguments;
    return latest;
  }

  bool can_join(NodeId output, int group) const {
    const Group& sibling = result_.groups[group];
    const Budget& budget = budgets_[group];
    const Traits& first = traits_[result_.root_of(sibling)];
    const NodeId reduction = traits_[output].reduction;
    // A check must not wait for an output's operands.
    if (graph_[result_.root_of(sibling)].primitive == Primitive::check &&
        graph_[output].primitive != Primitive::check) {
      return false;
    }
    if (2 * budget.instances >= most_instances || 2 * budget.arguments >= most_arguments) return false;
    if (first.reduction >= 0 && traits_[first.reduction].is_exclusive) return false;
    // The one that is ready first would keep all its terms in memory while it waits for the other.
    bool folds = reduction >= 0 || sibling.sharing;
    bool waits = false;
    for (const int root : sibling.roots) {
      const Traits& other = traits_[result_.instances[root].node];
      folds |= other.reduction >= 0;
      waits |= other.latest_contraction != traits_[output].latest_contraction;
    }
    if (folds && waits) return false;
    return reduction < 0 || (!traits_[reduction].is_exclusive && can_stage(output, group, own_axes(output)));
  }

  /// The first reader of a stored statistic, if that reduces along the same axes, and so can compute and store it on
  /// the way; or -1. So the kernel of a variance also gives the mean that it waits for.
  int use_to_store_from(NodeId id) const {
    const Traits& traits = traits_[id];
    if (traits.reduction < 0 || traits_[traits.reduction].is_exclusive || uses_[id].empty() || !fuses_) return -1;
    // Longer rows would not stay in the cache from one loop to the next.
    const graph::Node& reduction = graph_[traits.reduction];
    if (graph_[reduction.operands[0]].shape.numel() > costs_.held_row * reduction.shape.numel()) return -1;
    const auto group_with = [&](int use) { return result_.instances[use].group; };
    const int first = std::ranges::max(uses_[id], {}, group_with);
    const Group& host = result_.groups[group_with(first)];
    const bool is_alike = host.shape == graph_[id].shape && host.is_constant == traits.is_constant && host.sharing;
    if (!is_alike || host.nests || budgets_[group_with(first)].is_exclusive || !has_room(first)) return -1;
    if (graph_[id].primitive == Primitive::check || graph_[result_.root_of(host)].primitive == Primitive::check)
      return -1;
    const bool is_alone = std::ranges::count(uses_[id], group_with(first), group_with) == 1;
    const graph::Indices& index = result_.instances[first].index;
    return is_alone && index == own_axes(id) && can_stage(id, group_with(first), index) ? first : -1;
  }

  /// A recent group that runs before all the readers of a node that is stored, and in whose loop the node's reduction
  /// can run; or -1. So a norm's mean is stored beside its variance.
  int group_to_share_loop(NodeId id) const {
    constexpr int most_tried = 8;
    const auto is_plain = [&](NodeId node) {
      return graph_[node].primitive != Primitive::scatter && graph_[node].primitive != Primitive::check;
    };
    if (traits_[id].reduction < 0 || !is_plain(id)) return -1;
    const int groups = static_cast<int>(budgets_.size());
    int first = std::max(groups - most_tried, 0);
    for (const int use : uses_[id]) first = std::max(first, result_.instances[use].group + 1);
    for (int group = groups - 1; group >= first; --group) {
      const Group& host = result_.groups[group];
      const bool is_alike = host.shape == graph_[id].shape && host.is_constant == traits_[id].is_constant;
      if (is_alike && is_plain(result_.root_of(host)) && has_room(host.roots[0]) &&
          can_share_loop(id, group, own_axes(id))) {
        return group;
      }
    }
    return -1;
  }

  /// Whether the reduction under `id` can join the tuple of a group's latest loop.
  bool can_share_loop(NodeId id, int group, const graph::Indices& index) const {
    const int use = find_use(id, group, &index);
    return loops_.can_join(use < 0 ? Instance{id, group, index} : result_.instances[use], traits_[id].reduction);
  }

  bool can_store_from_use(NodeId id) {
    if (uses_[id].size() != 1 || group_of(uses_[id][0]).scatters || group_of(uses_[id][0]).nests) return false;
    const int use = uses_[id][0];
    return group_of(use).shape == graph_[id].shape && result_.instances[use].index == own_axes(id);
  }

  bool can_inline(NodeId id) {
    const Traits& traits = traits_[id];
    if (is_held_apart_[id] != 0 || is_cut_[id] != 0) return false;
    for (const int use : uses_[id]) {
      if (!has_room(use) || (traits.is_foldable && !group_of(use).is_constant)) return false;
    }
    if (graph_[id].primitive == Primitive::reindex || graph_[id].lineage.is_expanded) return true;
    // Stored wider, a narrow float would take twice the traffic, and a byte four times.
    if (widens_narrow_float(graph_, id) || traits.dequantizing_steps > 0) return true;
    if (traits.reduction < 0) return is_cheap_to_repeat(id);
    return uses_[id].size() == 1 &&
           can_stage(id, result_.instances[uses_[id][0]].group, result_.instances[uses_[id][0]].index);
  }

  /// A kernel is not cut at a window or a product, which would store far more than it saves, until it is far too big.
  bool has_room(int use) const {
    const Instance& instance = result_.instances[use];
    const Budget& budget = budgets_[instance.group];
    const graph::Node& node = graph_[instance.node];
    const bool is_costly_cut =
        node.lineage.is_expanded && node.shape.numel() > result_.groups[instance.group].shape.numel();
    const int slack = is_costly_cut ? 4 : 1;
    return budget.instances < slack * most_instances && budget.arguments < slack * most_arguments &&
           complexity_of(instance.index) < slack * graph::most_index_atoms;
  }

  bool is_cheap_to_repeat(NodeId id) {
    const std::int64_t cost = traits_[id].cost;
    double evaluations = 0;
    for (const int use : uses_[id]) {
      // A nest computes an operand again for each tile that it meets.
      if (group_of(use).nests && cost > costs_.most_nested_instructions) return false;
      if (const std::optional<std::int64_t> rows = rows_sharing(use); rows && cost <= costs_.most_row_instructions) {
        evaluations += static_cast<double>(*rows);
        continue;
      }
      const std::int64_t points = graph::volume(variables_in(result_.instances[use].index));
      if (points < group_of(use).shape.numel() && cost > costs_.most_broadcast_instructions) return false;
      if (traits_[id].follows_stored && is_repeated_for_long(use, cost)) return false;
      evaluations += static_cast<double>(points) * share_computed(use);
    }
    const double repeats = evaluations / static_cast<double>(graph_[id].shape.numel()) - 1;
    return repeats * static_cast<double>(cost) <= costs_.in_instructions(costs_.memory_round_trip);
  }

  /// A CPU computes a part of a join only at the points that lie in it. Pricing finds where it cannot.
  double share_computed(int use) const {
    const Instance& instance = result_.instances[use];
    double share = 1;
    for (int axis = 0; costs_.prices_vectors && axis < std::ssize(instance.index); ++axis) {
      const auto reach = static_cast<double>(instance.index[axis].range().size());
      share *= std::min(static_cast<double>(graph_[instance.node].shape[axis]) / reach, 1.0);
    }
    return share;
  }

  /// If a use is the same wherever its group's reductions are, how many results those have. It is computed once for
  /// each.
  std::optional<std::int64_t> rows_sharing(int use) {
    const Group& group = group_of(use);
    const graph::Indices& index = result_.instances[use].index;
    if (!group.sharing || !has_only_axes_of(group, index) || sharing_of(group.shape, index) != *group.sharing)
      return std::nullopt;
    return group.shape.numel() / Shape(*group.sharing).numel();
  }

  /// Whether an index is free of the variables of a group's reductions.
  static bool has_only_axes_of(const Group& group, const graph::Indices& index) {
    for (const graph::Variable variable : variables_in(index)) {
      if (variable.id >= group.shape.rank()) return false;
    }
    return true;
  }

  /// Whether a batch's statistic is used so often that a launch for it costs less than not hoisting it might.
  bool is_repeated_for_long(int use, std::int64_t cost) {
    constexpr std::int64_t many = 64;
    const std::int64_t points = group_of(use).points;
    return points / many > graph_[result_.instances[use].node].shape.numel() &&
           static_cast<double>(cost) * static_cast<double>(points) >
               costs_.in_instructions(costs_.extra_kernel) * costs_.lanes;
  }

  /// Whether the reduction under `id` can be a stage of `group`, with none of its results computed twice.
  bool can_stage(NodeId id, int group, const graph::Indices& index) const {
    const Group& host = result_.groups[group];
    if (!has_only_axes_of(host, index)) return false;
    const std::vector<std::int64_t> sharing = sharing_of(host.shape, index);
    const std::int64_t sharers = Shape(sharing).numel();
    if (host.shape.numel() / sharers > graph_[id].shape.numel()) return false;
    if (budgets_[group].is_exclusive) return can_share_loop(id, group, index);
    if (traits_[traits_[id].reduction].is_contraction && tangles_axes(host.shape, index)) return false;
    if (traits_[traits_[id].reduction].is_exclusive) return !host.sharing && sharers == 1;
    return !host.sharing || host.sharing == sharing;
  }

  int add_instance(NodeId id, int group, const graph::Indices& index) {
    result_.instances.push_back({id, group, index});
    ++budgets_[group].instances;
    return static_cast<int>(result_.instances.size()) - 1;
  }

  /// The first use of a node in a group, at `index` unless that is null; or -1.
  int find_use(NodeId id, int group, const graph::Indices* index = nullptr) const {
    // It is in both lists. A node may be used all along a graph, but a group's size is bounded.
    const core::Vector<int>& in_group = budgets_[group].uses;
    for (const int use : uses_[id].size() < in_group.size() ? uses_[id] : in_group) {
      const Instance& instance = result_.instances[use];
      if (instance.node == id && instance.group == group && (index == nullptr || instance.index == *index)) return use;
    }
    return -1;
  }

  /// Records that `group` wants a node at `index`. Until it is inlined, the node counts as an argument.
  int want(NodeId id, int group, const graph::Indices& index) {
    if (const int known = find_use(id, group, &index); known >= 0) return known;
    if (find_use(id, group) < 0) ++budgets_[group].arguments;
    const int use = add_instance(id, group, index);
    uses_[id].push_back(use);
    budgets_[group].uses.push_back(use);
    return use;
  }

  /// Computes an instance in its group, which then wants its operands.
  void expand(int use) {
    Instance instance = result_.instances[use];
    const graph::Node& node = graph_[instance.node];
    Group& group = result_.groups[instance.group];
    instance.is_inlined = true;
    group.instances.push_back(use);
    if (!node.lineage.is_expanded) group.points = std::max(group.points, node.shape.numel());
    const bool stays_argument = node.primitive == Primitive::input || node.primitive == Primitive::scalar;
    if (!stays_argument && find_use(instance.node, instance.group) == use) --budgets_[instance.group].arguments;
    int awaited_by = instance.awaited_by;
    if (node.primitive == Primitive::reduce) {
      awaited_by = loops_.enter(instance, use, budgets_[instance.group].uses);
      group.sharing = sharing_of(group.shape, instance.index);
      group.contracts |= traits_[instance.node].is_contraction;
      budgets_[instance.group].is_exclusive = traits_[instance.node].is_exclusive;
    }
    for (std::size_t position = 0; position < node.operands.size(); ++position) {
      if (node.primitive == Primitive::scatter && group.scatters == (position == 0)) continue;
      const NodeId operand = node.primitive == Primitive::reduce ? instance.folding.terms : node.operands[position];
      const bool is_gathered = node.primitive == Primitive::gather && position == 0;
      if (is_gathered) is_gathered_[operand] = 1;
      const bool is_indexed = is_gathered || node.primitive == Primitive::reindex;
      instance.operands.push_back(
          want(operand, instance.group, operand_index(instance, graph_[operand].shape, is_indexed)));
      Instance& wanted = result_.instances[instance.operands.back()];
      wanted.awaited_by = std::max(wanted.awaited_by, awaited_by);
    }
    result_.instances[use] = std::move(instance);
  }

  graph::Indices operand_index(const Instance& instance, const Shape& operand, bool is_indexed) const {
    const graph::Variable* reduced = instance.reduced.begin();
    const graph::Node& node = graph_[instance.node];
    const int added_axes = node.shape.rank() - operand.rank();
    graph::Indices index;
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (operand[axis] == 1) {
        index.emplace_back(0);
      } else if (is_indexed) {
        index.push_back(node.indices[axis].substitute(graph::Bindings(instance.index)));
      } else if (node.primitive == Primitive::reduce && node.shape[axis] == 1) {
        index.emplace_back(*reduced++);
      } else {
        index.push_back(instance.index[axis + added_axes]);
      }
    }
    return index;
  }

  const graph::Graph& graph_;
  const target::FusionCosts& costs_;
  const bool fuses_;
  core::Vector<Traits> traits_;
  core::Vector<core::Vector<int>> uses_;
  core::Vector<int> is_gathered_;
  core::Vector<int> is_materialized_;
  core::Vector<int> is_cut_;
  core::Vector<int> is_held_apart_;  // another operator reads it, and fusion is off
  core::Vector<Budget> budgets_;
  std::unordered_map<core::Words, int, core::WordsHash> latest_;
  Grouping result_;
  SharedLoops loops_{graph_, costs_, fuses_, result_};
};

SMELT_INLINE Grouping group_nodes(const graph::Graph& graph, const core::Vector<graph::NodeId>& outputs,
                                  const core::Vector<int>& constant_inputs, const target::FusionCosts& costs,
                                  bool fuses, const core::Vector<graph::NodeId>& cuts) {
  // An epilogue is stored so as to stay with its reduction. That is in vain where the reduction has other readers and
  // is stored anyway, which is known only afterwards: so a first pass finds those, and a second one uses them. Likewise
  // what follows a costly value is cheap to repeat, once that is stored.
  core::Vector<int> stored(graph.size(), 0);
  for (const graph::NodeId cut : cuts) stored[cut] = 1;
  const auto group_all = [&] {
    return Grouper(graph, find_traits(graph, outputs, constant_inputs, stored), costs, fuses, cuts).run();
  };
  Grouping first = group_all();
  core::Vector<int> is_loaded(graph.size(), 0);
  for (const Instance& instance : first.instances) is_loaded[instance.node] |= instance.is_inlined ? 0 : 1;
  bool has_found_any = false;
  for (const Group& group : first.groups) {
    if (!group.sharing && group.barrier != Grouper::costly_repeat) continue;
    stored[first.root_of(group)] = 1;
    for (const int root : group.roots) stored[first.instances[root].node] |= is_loaded[first.instances[root].node];
    has_found_any = true;
  }
  if (!has_found_any) return first;
  first = {};
  return group_all();
}

}  // namespace smelt::fuse

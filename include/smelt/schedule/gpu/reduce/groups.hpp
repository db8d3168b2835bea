// How many threads share a reduction, and how they sit in a block.
#pragma once

#include "smelt/schedule/gpu/reduce/row_copies.hpp"
#include "smelt/schedule/gpu/threads.hpp"
#include "smelt/schedule/gpu/traffic.hpp"
#include "smelt/schedule/pass_cutter.hpp"
#include "smelt/schedule/passes.hpp"

namespace smelt::schedule::gpu {

/// The elements of a reduction that one thread keeps in registers, for the later stages.
inline constexpr std::int64_t most_held = 32;
inline constexpr int largest_block = 512;

/// A reduction group folds the reductions of one vector of outer points. Neighbouring threads belong to `across`
/// neighbouring groups, which makes the loads of columns coalesce. For rows the lanes run along the row instead, and
/// that is one unless the rows are interleaved.
struct ReductionGroups {
  int outer_lanes = 1;
  int row_lanes = 1;  // at most
  int across = 1;
  int size = 1;             // in one block
  int cluster = 1;          // the blocks that a reduction group spans
  int down = 1;             // such sets of groups in a block
  std::int64_t rounds = 1;  // in each of which the block takes new points
  int copied_in = -1;       // parameters whose rows are kept in shared memory
  int copied_out = -1;

  int threads() const { return across * size * down; }
  /// The outer points of one block.
  std::int64_t points() const { return rounds * outer_lanes * across * down; }
  std::int64_t blocks(const fuse::Kernel& kernel) const {
    return core::ceil_div(volume(kernel.outer), points()) * cluster;
  }
  /// The consecutive terms of a stage that each block of a cluster takes. They are whole turns of its threads.
  std::int64_t share(std::int64_t length, const Target& target) const {
    if (cluster == 1) return length;
    const std::int64_t a_turn = std::int64_t{row_lanes} * size;
    const std::int64_t turns = core::ceil_div(length, a_turn * cluster);
    return a_turn * (target.is_dynamic ? core::round_up_to_power_of_two(turns) : turns);
  }
};

inline int power_of_two_within(std::int64_t wanted, std::int64_t least, std::int64_t most) {
  return static_cast<int>(core::round_up_to_power_of_two(std::min(std::max(wanted, least), most)));
}

inline std::int64_t longest_stage(const fuse::Kernel& kernel) {
  std::int64_t length = 1;
  for (const fuse::Stage& stage : kernel.stages) length = std::max(length, volume(stage.axes));
  return length;
}

/// Whether another pass goes over what the first one has read.
inline bool reads_again(const fuse::Kernel& kernel) {
  return passes_of(kernel).size() > 1 || !kernel.stages.back().axes.empty();
}

inline int cluster_of(const Target& target, const ReduceConfig& config) {
  return target.has(Feature::clusters) ? std::max(config.blocks, 1) : 1;
}

inline ReductionGroups column_groups(const fuse::Kernel& kernel, const Target& target, const ReduceConfig& config) {
  constexpr std::int64_t fewest_turns = 8;
  constexpr std::int64_t most_turns = 1024;
  constexpr int least_across = 8;
  ReductionGroups groups{.outer_lanes = outer_lanes(kernel, target)};
  // Each reduction keeps its result in registers, and folds through shared memory of its own.
  constexpr std::int64_t most_result_bytes = 160;
  std::int64_t result_bytes = 0;
  for (int stage = 0; stage < kernel.reductions(); ++stage) {
    for (const fuse::Member& member : kernel.stages[stage].members())
      result_bytes += size_of(computed_as(kernel, member.value));
  }
  while (groups.outer_lanes > 1 && groups.outer_lanes * result_bytes > most_result_bytes) groups.outer_lanes /= 2;
  const std::int64_t vectors = volume(kernel.outer) / groups.outer_lanes;
  groups.cluster = result_bytes > most_result_bytes ? 1 : cluster_of(target, config);
  const std::int64_t length = core::ceil_div(longest_stage(kernel), groups.cluster);
  const std::int64_t to_fill_the_gpu =
      std::min(core::ceil_div(target.gpu_costs->enough_threads, vectors * groups.cluster), length / fewest_turns);
  const std::int64_t turns = reads_again(kernel) ? most_held / groups.outer_lanes : most_turns;
  groups.size = power_of_two_within(scaled(to_fill_the_gpu, config.width),
                                    std::max<std::int64_t>(core::ceil_div(length, turns), groups.cluster),
                                    usual_block / power_of_two_within(vectors, 1, least_across));
  if (result_bytes > most_result_bytes) groups.size = 1;
  groups.across = power_of_two_within(vectors, 1, std::min(usual_block / groups.size, warp_size));
  const int set = groups.across * groups.size;
  groups.down =
      power_of_two_within(core::ceil_div(vectors, groups.across), core::ceil_div(warp_size, set), usual_block / set);
  return groups;
}

inline bool has_odd_rows(const fuse::Kernel& kernel, const ReductionGroups& groups) {
  return lanes_dividing(kernel.stages[0].axes, groups.row_lanes) < groups.row_lanes;
}

/// Keeps rows in shared memory where that saves reading them again, or moving them an element at a time.
inline void choose_copies(ReductionGroups& groups, const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t room_for_partials = 1024;
  const std::int64_t length = volume(kernel.stages[0].axes);
  const fuse::Term* source = source_of(kernel, kernel.stages[0]);
  const bool is_odd = has_odd_rows(kernel, groups);
  const std::int64_t share = groups.share(length, target);
  const bool is_long = share > most_held * groups.size;
  if (source == nullptr || !(is_long ? reads_again(kernel) : is_odd)) return;

  std::int64_t room = target.shared_bytes - room_for_partials * kernel.members_before(kernel.reductions());
  const auto take = [&](int parameter) {
    const std::int64_t bytes = RowCopy::bytes_for(share * groups.down, kernel.parameters[parameter].dtype);
    if (bytes > room || !holds_plain_rows(kernel, parameter, length, target)) return -1;
    room -= bytes;
    return parameter;
  };
  const core::Vector<fuse::Store>& stores = kernel.stages.back().stores;
  if (groups.cluster > 1) {
    // The last block's share may run on into the next row, so it can only be read.
    const auto writes_source = [&](const fuse::Store& store) { return store.parameter == source->parameter; };
    if (std::none_of(stores.begin(), stores.end(), writes_source)) groups.copied_in = take(source->parameter);
    return;
  }
  groups.copied_in = take(source->parameter);
  // The copy for a result starts empty, so it cannot stand in for one that is also read.
  const bool is_read = std::ranges::any_of(kernel.terms, [&](const fuse::Term& term) {
    return term.kind == fuse::Term::Kind::load && term.parameter == stores[0].parameter;
  });
  if (is_odd && !is_long && !is_read) groups.copied_out = take(stores[0].parameter);
  for (const fuse::Store& store : stores) {
    if (store.parameter == groups.copied_in) groups.copied_out = store.parameter;
  }
}

/// Rows that take turns in memory, as the groups of a channels-last image do, fill sectors only together. A warp takes
/// several of them, while the block holds them all in registers and most multiprocessors still have a block.
inline void join_interleaved_rows(ReductionGroups& groups, const fuse::Kernel& kernel, const Target& target) {
  const fuse::Stage& first = kernel.stages[0];
  const std::optional<Variable> continuation = continuation_of(kernel, first);
  if (target.is_dynamic || !continuation || *continuation != kernel.outer.back()) return;
  // Turns of whole vectors, which these rows do not fill, would leave the cluster's last block idle.
  groups.row_lanes = lanes_dividing(first.axes, groups.row_lanes);
  const std::int64_t line_bytes = first.axes.back().extent * size_of(source_of(kernel, first)->dtype);
  while (groups.across * line_bytes < target.gpu_costs->cache_line_bytes && 2 * groups.across < warp_size &&
         continuation->extent % (2 * groups.across) == 0 && 2 * groups.threads() <= largest_block &&
         groups.blocks(kernel) > target.processors) {
    groups.across *= 2;
  }
}

/// A cluster takes one row, with as many threads as hold it in registers, if that can be.
inline ReductionGroups cluster_groups(const fuse::Kernel& kernel, const Target& target, const ReduceConfig& config) {
  ReductionGroups groups{.row_lanes = widest_lanes(kernel, target), .cluster = cluster_of(target, config)};
  const std::int64_t share = core::ceil_div(longest_stage(kernel), groups.cluster);
  const std::int64_t wanted = std::min<std::int64_t>(scaled(usual_block, config.width), share / groups.row_lanes);
  groups.size =
      power_of_two_within(wanted, std::max<std::int64_t>(core::ceil_div(share, most_held), warp_size), largest_block);
  join_interleaved_rows(groups, kernel, target);
  choose_copies(groups, kernel, target);
  return groups;
}

inline ReductionGroups row_groups(const fuse::Kernel& kernel, const Target& target, const ReduceConfig& config) {
  constexpr std::int64_t rows_for_each_weight = 16;
  ReductionGroups groups{.row_lanes = widest_lanes(kernel, target)};
  const std::int64_t rows = volume(kernel.outer);
  const std::int64_t length = longest_stage(kernel);
  const std::int64_t vectors = core::ceil_div(length, groups.row_lanes);
  // A short row is shared as widely as a warp allows, so that a warp's loads are contiguous, unless it will be read
  // from shared memory. A few rows are shared more widely.
  const fuse::Term* source = source_of(kernel, kernel.stages[0]);
  const bool is_copied =
      source != nullptr && has_odd_rows(kernel, groups) && holds_plain_rows(kernel, source->parameter, length, target);
  const std::int64_t wanted =
      std::max<std::int64_t>(is_copied ? 1 : warp_size, std::int64_t{target.processors} * 64 / rows);
  groups.size = power_of_two_within(std::min(vectors, scaled(wanted, config.width)), core::ceil_div(length, most_held),
                                    largest_block);

  // A block takes enough rows that what they all read, such as a weight for each column, is a small part of its
  // traffic.
  std::int64_t common = 0;
  std::int64_t own = 1;
  const fuse::Stage& last = kernel.stages.back();
  for (const fuse::Term* load : kernel.loads_of(kernel.needed_by(last))) {
    const bool is_common = kernel.outer.empty() || !load->index.depends_on(kernel.outer.back());
    (is_common ? common : own) += bytes_touched(load->index, load->dtype, last.axes, in_elements);
  }
  own += volume(last.axes) * size_of(kernel.result().dtype);
  const std::int64_t rows_a_block =
      std::min(core::ceil_div(rows_for_each_weight * common, own), 2 * rows_for_each_weight);
  const int most_down =
      std::max(power_of_two_within(rows_a_block, 1, largest_block / groups.size), usual_block / groups.size);
  groups.down = power_of_two_within(rows, core::ceil_div(warp_size, groups.size), most_down);
  groups.rounds = std::max<std::int64_t>(std::min(rows_a_block, rows / (2 * target.processors)) / groups.down, 1);
  choose_copies(groups, kernel, target);
  return groups;
}

inline ReductionGroups reduction_groups_for(const fuse::Kernel& kernel, const Target& target,
                                            const ReduceConfig& config) {
  if (kernel.family != fuse::Family::row) return column_groups(kernel, target, config);
  return cluster_of(target, config) > 1 ? cluster_groups(kernel, target, config) : row_groups(kernel, target, config);
}

}  // namespace smelt::schedule::gpu

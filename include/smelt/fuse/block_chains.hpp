// Offers a GPU's schedules the chains that a block could run, in the tiles that fill the M of the first one's GEMM.
//
//   t = conv;   y[h, w, c] = max over r, s of t[2*h + r - 1, 2*w + s - 1, c]
//     =>   7x8 results read 15x17 positions, which fill an M of 256
#pragma once

#include <algorithm>

#include "smelt/fuse/axes.hpp"
#include "smelt/fuse/chain_finder.hpp"

namespace smelt::fuse {

/// Finds the fewest tiles in which the first of some groups computes at most so many positions, with all its channels.
class BlockTiler {
 public:
  BlockTiler(const ChainCutter& cutter, const core::Vector<int>& groups, const Shape& last, Variable channel)
      : cutter_(cutter), groups_(groups), whole_(last), channel_(channel), all_positions_(positions_with(0, last[0])) {
    for (const Variable axis : graph::axes_of(last)) {
      const double first = positions_with(axis.id, 1) / all_positions_;
      const double second = axis.extent > 2 && first < 1 ? positions_with(axis.id, 2) / all_positions_ : 1;
      shares_.push_back({std::min(first, 1.0), std::min(second, 1.0) - first});
    }
  }

  std::optional<Chain> cut(int positions) {
    fewest_ = INT64_MAX;
    search(0, (positions + 0.5) / all_positions_, 1);
    std::optional<Chain> chain = fewest_ < INT64_MAX ? cutter_.cut(groups_, best_) : std::nullopt;
    return chain && !chain->tiles.empty() && positions_in(chain) <= positions ? chain : std::nullopt;
  }

 private:
  /// The part of the first group's positions that one result along an axis needs, and what each further one adds.
  struct Share {
    double first = 1;
    double further = 0;
  };

  double positions_in(const std::optional<Chain>& chain) const {
    if (!chain || !chain->links.back().origin[channel_.id].is_constant()) return __builtin_inf();
    return static_cast<double>(Shape(chain->links.back().extents).numel()) / static_cast<double>(channel_.extent);
  }

  double positions_with(int axis, std::int64_t extent) const {
    return positions_in(cutter_.cut(groups_, graph::with_extent(whole_, axis, extent).extents()));
  }

  /// Tries each way to cut the axes from `axis` on into even pieces. Together they may need a share of `room`.
  void search(int axis, double room, std::int64_t tiles) {
    double least = 1;
    for (int later = axis; later < whole_.rank(); ++later) least *= shares_[later].first;
    if (tiles >= fewest_ || room < least) return;
    if (axis == whole_.rank()) {
      fewest_ = tiles;
      best_ = extents_;
      return;
    }
    const auto [first, further] = shares_[axis];
    for (std::int64_t pieces = first < 1 ? whole_[axis] : 1;; pieces = (whole_[axis] - 1) / extents_[axis]) {
      extents_[axis] = core::ceil_div(whole_[axis], pieces);
      const double share = pieces == 1 ? 1 : first + further * static_cast<double>(extents_[axis] - 1);
      search(axis + 1, room / share, tiles * core::ceil_div(whole_[axis], extents_[axis]));
      if (pieces == 1) return;
    }
  }

  const ChainCutter& cutter_;
  const core::Vector<int>& groups_;
  const Shape whole_;
  const Variable channel_;
  const double all_positions_;
  core::Vector<Share> shares_;  // for each axis of the last group
  std::vector<std::int64_t> extents_ = whole_.extents();
  std::vector<std::int64_t> best_;
  std::int64_t fewest_ = INT64_MAX;
};

class BlockChainWriter {
 public:
  /// Makes a group's kernel again, as the group and the program's buffers are now.
  using Rewriter = core::FunctionRef<Kernel(int group)>;

  /// `kernel_of` has each group's position among the program's kernels, or -1, and `buffer_of` each node's buffer.
  BlockChainWriter(const Request& request, const Readers& readers, Grouping& grouping, Program& program,
                   const core::Vector<int>& kernel_of, const core::Vector<int>& buffer_of)
      : tallest_(request.costs->block_rows),
        grouping_(grouping),
        program_(program),
        kernel_of_(kernel_of),
        buffer_of_(buffer_of),
        finder_(request, readers, grouping),
        cutter_(request.graph, grouping) {}

  /// In the order of their first kernels.
  void write(Rewriter rewrite) {
    for (int last = static_cast<int>(grouping_.groups.size()) - 1; last >= 0; --last) {
      if (!is_of(last, Family::window) && !is_of(last, Family::contraction)) continue;
      const core::Vector<int> groups = finder_.run_ending_with(last, is_of(last, Family::window) ? 2 : 3);
      if (!has_form(groups)) continue;
      BlockTiler tiler(cutter_, groups, grouping_.groups[last].shape, order_of(groups.back()).back());
      for (const int rows : {tallest_, tallest_ / 2}) {
        const std::optional<Chain> chain = tiler.cut(rows);
        if (chain && !finder_.overwrites_input(*chain, false)) program_.block_chains.push_back(offer(*chain, rewrite));
      }
    }
  }

 private:
  bool is_of(int group, Family family) const {
    return kernel_of_[group] >= 0 && program_.kernels[kernel_of_[group]].family == family;
  }

  /// Whether a contraction feeds a window, and each result is read only by the kernel after it.
  bool has_form(const core::Vector<int>& groups) const {
    if (groups.size() < 2 || !is_of(groups.back(), Family::contraction) || !is_of(groups.end()[-2], Family::window)) {
      return false;
    }
    for (std::size_t i = 1; i < groups.size(); ++i) {
      const Group& group = grouping_.groups[groups[i]];
      if (group.roots.size() > 1 || finder_.last_reader(groups[i]) != groups[i - 1]) return false;
    }
    return grouping_.groups[groups[0]].shape.rank() > 0;
  }

  Buffer& result_of(int group) const {
    return program_.buffers[buffer_of_[grouping_.root_of(grouping_.groups[group])]];
  }

  /// The axes of a group's result, as they lie in memory.
  Variables order_of(int group) const {
    Variables order = graph::axes_of(grouping_.groups[group].shape);
    sort_by_step(order, result_of(group).layout);
    return order;
  }

  Variables tile_of(const Link& link) const {
    Variables tile = order_of(link.group);
    for (Variable& axis : tile) axis.extent = link.extents[axis.id];
    return tile;
  }

  BlockChain offer(const Chain& chain, Rewriter rewrite) {
    const Link& first = chain.links.back();
    BlockChain offered{.tiles = chain.tiles, .positions = tile_of(first)};
    const Variable channel = offered.positions.back();
    offered.positions.pop_back();
    offered.channels = channel.extent;
    offered.row = result_of(first.group).layout.substitute({channel, 0}).substitute(within(first)) / channel.extent;

    // The groups and their buffers are cut only while the kernels are written.
    core::Vector<std::pair<Buffer*, Buffer>> whole_buffers;
    for (const Link& link : std::span(chain.links).subspan(1)) {
      const Index layout = flatten(tile_of(link));
      Buffer& buffer = result_of(link.group);
      whole_buffers.emplace_back(&buffer, buffer);
      buffer.layout = layout - layout.substitute(Bindings(link.origin));
      buffer.parameter.offsets = layout.range();
      buffer.parameter.is_tile = true;
    }
    for (auto link = chain.links.rbegin(); link != chain.links.rend(); ++link) {
      offered.kernels.push_back(kernel_of_[link->group]);
      if (&*link != &first) offered.readers.push_back(write_cut(chain, *link, rewrite));
    }
    for (const auto& [buffer, whole] : whole_buffers) *buffer = whole;
    return offered;
  }

  Kernel write_cut(const Chain& chain, const Link& link, Rewriter rewrite) {
    Group& group = grouping_.groups[link.group];
    const Group whole = group;
    core::Vector<graph::Indices> indices;
    for (const int id : whole.instances) indices.push_back(grouping_.instances[id].index);
    cut_group(chain, link, grouping_);
    Kernel kernel = rewrite(link.group);
    group = whole;
    for (std::size_t i = 0; i < indices.size(); ++i) grouping_.instances[whole.instances[i]].index = indices[i];
    return kernel;
  }

  const int tallest_;
  Grouping& grouping_;
  Program& program_;
  const core::Vector<int>& kernel_of_;
  const core::Vector<int>& buffer_of_;
  const ChainFinder finder_;
  const ChainCutter cutter_;
};

}  // namespace smelt::fuse

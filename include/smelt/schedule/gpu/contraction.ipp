// Convolution and matrix multiplication on a GPU, as an implicit GEMM. One block:
//
//   fetch both factors' first tiles into registers, with their padding and prologues
//   for each tile of depth:
//     publish the fetched tiles in shared memory, and start fetching the next
//     multiply the shared tiles into each thread's register tile
//   run the epilogue on the registers
#pragma once

#include <algorithm>

#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::gpu {

/// A thread's results come in squares of this side, so that it reads shared memory and stores in whole vectors.
inline constexpr int quad = 4;

/// The contraction with its columns on the side along which the result is contiguous.
inline fuse::Contraction facing_result(const fuse::Kernel& kernel, fuse::Contraction contraction) {
  if (contains(contraction.rows, kernel.outer.back())) {
    std::swap(contraction.left, contraction.right);
    std::swap(contraction.rows, contraction.columns);
  }
  return contraction;
}

class ContractionWriter {
 public:
  ContractionWriter(const fuse::Kernel& kernel, const fuse::Contraction& contraction, const Target& target,
                    const Tiling& tiling)
      : evaluator_(kernel, target),
        contraction_(contraction),
        depth_(tiling.tile_depth),
        rows_{contraction.left, contraction.rows, tiling.tile_rows, tiling.register_rows / quad},
        columns_{contraction.right, contraction.columns, tiling.tile_columns, tiling.register_columns} {}

  Launch write() {
    locate_thread();
    for (Side* side : {&rows_, &columns_}) prepare(*side);
    sums_.resize(std::size_t{quad} * rows_.quads * columns_.quads);
    for (Local& sum : sums_) sum = builder_.local(zero(builder_, {dtype_, quad}));

    const std::int64_t tiles = core::ceil_div(volume(contraction_.depth), depth_);
    fetch_tiles(0);
    builder_.loop(tiles, [&](const Index& tile) {
      publish_tiles();
      builder_.barrier();
      builder_.when(Mask().require_within(tile + 1, tiles), [&] { fetch_tiles(builder_.let(tile + 1, tiles)); });
      multiply_tiles();
      builder_.barrier();
    });
    store_epilogue();
    return evaluator_.finish(core::format("{}x{}x{} in shared memory, {}x{} in registers, blocks of {}", rows_.extent,
                                          columns_.extent, depth_, quad * rows_.quads, quad * columns_.quads,
                                          threads_));
  }

 private:
  /// One factor, and the axes of the result that only it depends on.
  struct Side {
    fuse::TermId factor;
    const Variables& axes;
    int extent;  // of the tile
    int quads;   // for each thread

    Index first = {};  // the tile's first position
    Index seat = {};   // this thread's place among the `threads()` along this side
    int shared = 0;
    int lanes = 1;
    bool is_along_depth = false;  // whether neighbouring threads fetch neighbours in depth
    std::vector<Local> fetched = {};

    int threads() const { return extent / (quad * quads); }
    // A spare vector a row spreads the stores of a tile that was fetched along depth over the banks.
    std::int64_t pitch() const { return extent + quad; }
    // A thread's quads are far apart, so that a warp's vectors are contiguous.
    Index position(int which) const { return (seat + std::int64_t{which} * threads()) * quad; }
  };

  /// What a thread fetches in one turn.
  struct Slot {
    Index position;
    Index depth;
    Mask exists;
  };

  void locate_thread() {
    const std::int64_t row_tiles = core::ceil_div(volume(rows_.axes), rows_.extent);
    const std::int64_t column_tiles = core::ceil_div(volume(columns_.axes), columns_.extent);
    const Index task = builder_.task(volume(contraction_.batch) * row_tiles * column_tiles);
    batch_ = Point().at(contraction_.batch, task / (row_tiles * column_tiles));
    rows_.first = builder_.let(task / column_tiles % row_tiles, row_tiles) * rows_.extent;
    columns_.first = builder_.let(task % column_tiles, column_tiles) * columns_.extent;
    thread_ = builder_.thread(threads_);
    rows_.seat = thread_ / columns_.threads();
    columns_.seat = thread_ % columns_.threads();
  }

  /// Fetches along whichever way the factor is contiguous, in vectors if those are aligned and never partly masked.
  void prepare(Side& side) {
    if (const fuse::Term* load = evaluator_.kernel.largest_load(evaluator_.kernel.needed_by({side.factor}))) {
      const auto step = [&](Variable axis) { return std::abs(fuse::first_step(load->index, axis)); };
      side.is_along_depth = step(contraction_.depth.back()) < step(side.axes.back());
      const Variable axis = side.is_along_depth ? contraction_.depth.back() : side.axes.back();
      const Index in_vectors =
          load->index.substitute({axis, Variable{axis.id, axis.extent / quad} * quad + lane(quad)}) - lane(quad);
      const bool is_aligned =
          evaluator_.kernel.parameters[load->slot].alignment >= std::min<std::int64_t>(quad * size_of(load->dtype), 16);
      if (axis.extent % quad == 0 && is_aligned && in_vectors.is_multiple_of(quad) &&
          !in_vectors.depends_on(lane(quad)) && !load->mask.depends_on(axis)) {
        side.lanes = quad;
      }
    }
    side.shared = builder_.scratch(dtype_, side.pitch() * depth_);
    side.fetched.resize(core::ceil_div(side.extent * depth_, side.lanes * threads_));
    for (Local& vector : side.fetched) vector = builder_.local(zero(builder_, {dtype_, side.lanes}));
  }

  Slot slot_of(const Side& side, std::size_t turn) const {
    const Index vector = thread_ + static_cast<std::int64_t>(turn) * threads_;
    const std::int64_t in_a_line = (side.is_along_depth ? depth_ : side.extent) / side.lanes;
    const Index along = vector % in_a_line * side.lanes + lane(side.lanes);
    const Index across = vector / in_a_line;
    return {side.is_along_depth ? across : along, side.is_along_depth ? along : across,
            Mask().require_within(vector, side.extent * depth_ / side.lanes)};
  }

  void fetch_tiles(const Index& tile) {
    for (const Side* side : {&rows_, &columns_}) {
      for (std::size_t turn = 0; turn < side->fetched.size(); ++turn) {
        const Slot slot = slot_of(*side, turn);
        const Point point =
            batch_.at(side->axes, side->first + slot.position).at(contraction_.depth, tile * depth_ + slot.depth);
        builder_.when(slot.exists, [&] {
          // Past the end of the depth a load gives zero, but a prologue need not keep it so.
          const Register value = evaluator_.value(side->factor, point);
          const Mask counts = point.within(contraction_.depth);
          side->fetched[turn].set(counts.always() ? value : select(builder_.holds(counts), value, 0));
        });
      }
    }
  }

  void publish_tiles() {
    for (const Side* side : {&rows_, &columns_}) {
      for (std::size_t turn = 0; turn < side->fetched.size(); ++turn) {
        const Slot slot = slot_of(*side, turn);
        builder_.store(side->shared, slot.depth * side->pitch() + slot.position, side->fetched[turn].get(),
                       slot.exists);
      }
    }
  }

  std::vector<Register> read_quads(const Side& side, std::int64_t depth) {
    std::vector<Register> quads(side.quads);
    for (int which = 0; which < side.quads; ++which) {
      quads[which] = builder_.load(side.shared, side.position(which) + lane(quad) + depth * side.pitch());
    }
    return quads;
  }

  void multiply_tiles() {
    for (std::int64_t depth = 0; depth < depth_; ++depth) {
      const std::vector<Register> left = read_quads(rows_, depth);
      const std::vector<Register> right = read_quads(columns_, depth);
      auto sum = sums_.begin();
      for (int row = 0; row < quad * rows_.quads; ++row) {
        for (const Register vector : right) {
          sum->set(fma(extract(left[row / quad], row % quad), vector, sum->get()));
          ++sum;
        }
      }
    }
  }

  void store_epilogue() {
    auto sum = sums_.begin();
    for (int row = 0; row < quad * rows_.quads; ++row) {
      const Index position = rows_.first + rows_.position(row / quad) + row % quad;
      builder_.when(Mask().require_within(position, volume(rows_.axes)), [&] {
        const Point line = batch_.at(rows_.axes, builder_.let(position, volume(rows_.axes)));
        for (int which = 0; which < columns_.quads; ++which) {
          Point point = line.at(columns_.axes, columns_.first + columns_.position(which) + lane(quad));
          point.results.push_back(sum[which].get());
          evaluator_.store(point);
        }
      });
      sum += columns_.quads;
    }
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Contraction& contraction_;
  const DType dtype_ = evaluator_.dtype_of(evaluator_.kernel.stages[0]);
  const std::int64_t depth_;
  Side rows_;
  Side columns_;
  const int threads_ = rows_.threads() * columns_.threads();
  Point batch_;
  Index thread_;
  std::vector<Local> sums_;
};

SMELT_INLINE ContractionSchedule schedule_contraction(const fuse::Kernel& kernel, const Target& target,
                                                      const Tiling& tiling) {
  constexpr std::int64_t widest_panel = 64;
  fuse::Contraction contraction = fuse::as_contraction(kernel).value();
  if (const fuse::Term* load = kernel.largest_load(kernel.needed_by({contraction.left}))) {
    fuse::sort_by_step(contraction.depth, load->index);
  }
  if (!contraction.right_is_constant) {
    return {std::nullopt, ContractionWriter(kernel, facing_result(kernel, contraction), target, tiling).write()};
  }
  KernelPair kernels =
      pack_right(kernel, contraction, std::min(core::round_up(contraction.columns.back().extent, quad), widest_panel));
  return {std::move(kernels.first),
          ContractionWriter(kernels.second, facing_result(kernel, contraction), target, tiling).write()};
}

/// Larger tiles reuse more, but waste more at the edges and may leave multiprocessors idle.
SMELT_INLINE std::vector<Tiling> contraction_tilings(const fuse::Kernel& kernel, const Target& target) {
  constexpr Tiling shapes[] = {{128, 128, 8, 8, 2}, {128, 64, 8, 8, 1},  {64, 128, 8, 4, 2}, {64, 64, 16, 4, 1},
                               {128, 16, 16, 4, 1}, {16, 128, 16, 4, 1}, {32, 32, 16, 4, 1}};
  const fuse::Contraction contraction = facing_result(kernel, fuse::as_contraction(kernel).value());
  const auto cost = [&](const Tiling& tiling) {
    constexpr std::int64_t instructions_to_fetch = 12;
    const std::int64_t blocks = volume(contraction.batch) * core::ceil_div(volume(contraction.rows), tiling.tile_rows) *
                                core::ceil_div(volume(contraction.columns), tiling.tile_columns);
    return core::ceil_div(blocks, target.processors) *
           (tiling.tile_rows * tiling.tile_columns + instructions_to_fetch * (tiling.tile_rows + tiling.tile_columns));
  };
  std::vector<Tiling> tilings;
  for (const Tiling& shape : shapes) {
    const bool would_spill =
        kernel.terms[contraction.left].dtype == DType::f64 && shape.register_rows * shape.register_columns > quad;
    if (would_spill) continue;
    auto place = tilings.begin();
    while (place != tilings.end() && cost(*place) <= cost(shape)) ++place;
    tilings.insert(place, shape);
  }
  return tilings;
}

}  // namespace smelt::schedule::gpu

// The taps are spread once. Then one task:
//
//   for each vector of channels:
//     stage the box's inputs, with their padding and prologue, and with channels in the lanes
//     spread each patch of them
//   for each panel of columns:
//     for each of a patch's products:   a matrix product of [patches, channels] and [channels, columns]
//     gather each patch's results, and run the epilogue on them
#pragma once

#include "smelt/schedule/cpu/gemm/register_tiles.hpp"
#include "smelt/schedule/cpu/gemm/winograd/filter_transform.hpp"
#include "smelt/schedule/cpu/gemm/winograd/input_transform.hpp"
#include "smelt/schedule/cpu/gemm/winograd/winograd.hpp"

namespace smelt::schedule::cpu {

class WinogradWriter {
 public:
  WinogradWriter(const fuse::Kernel& kernel, const fuse::Contraction& contraction, const Filter& filter,
                 const PatchBox& patches, const SpreadTaps& taps, const Target& target)
      : evaluator_(kernel, target), contraction_(contraction), filter_(filter), patches_(patches), taps_(taps) {}

  Launch write() {
    inputs_.write();
    const std::size_t cut = patches_.cut;
    const std::int64_t whole = axes_[cut].extent;
    const Span span(builder_, box_.spans[cut].first / tile_.rows[cut].extent, whole, filter_.patches[cut].extent);
    const CutLine line(builder_, span, whole, registers_.rows, volume(axes_) / whole);
    box_.for_each_panel([&](const Index& first_column) {
      builder_.loop(filter_.products(), [&](const Index& product) {
        line.for_each_tile([&](const Index& first_patch,
                               std::int64_t height) { multiply_tile(first_column, product, first_patch, height); },
                           [](const Index&, const Index&) {});
      });
      for_each_patch([&](const Bindings& patch) { gather(patch); });
      box_.finish(first_column);
    });
    Variables results;
    for (const Sliding& window : filter_.windows) results.push_back({window.row.id, filter_.results_along(window.row)});
    Launch launch =
        evaluator_.finish(core::format("Winograd F({},{}), {}x{} in registers, {} patches x{} a task",
                                       describe_box(results), describe_box(filter_.taps()), registers_.rows,
                                       registers_.columns(), volume(axes_), tile_.panels * registers_.columns()));
    launch.mixes_neighbours = true;
    return launch;
  }

 private:
  TaskTile in_rows() const {
    TaskTile tile = patches_.tile;
    for (Variable& axis : tile.rows) axis.extent *= filter_.results_along(axis);
    return tile;
  }

  Index place_of(const Index& patch, const Index& product, const Index& vector) const {
    return patch * patch_pitch_ + (vector * filter_.products() + product) * registers_.lanes + lane(registers_.lanes);
  }

  void multiply_tile(const Index& first_column, const Index& product, const Index& first_patch, std::int64_t height) {
    const std::int64_t channels = filter_.depth.back().extent;
    const int memory = evaluator_.memory_of(taps_.slot());
    const RegisterSums sums(builder_, {DType::f32, registers_.lanes}, height, registers_.vectors);
    builder_.loop(volume(filter_.depth) / channels, [&](const Index& other) {
      builder_.loop(channels, [&](const Index& channel) {
        const Index step = other * channels + channel;
        const Index offset = taps_.offset(box_.corner.positions, first_column, product, step);
        prefetch_next_block(builder_, memory, offset, registers_, volume(filter_.depth), step, volume(axes_),
                            first_patch);
        sums.add_products([&](std::int64_t row) { return inputs_.load(product, first_patch + row, other, channel); },
                          load_vectors(builder_, registers_, memory, offset));
      });
    });
    sums.for_each([&](std::int64_t row, std::int64_t vector, const Local& sum) {
      builder_.store(products_, place_of(first_patch + row, product, vector), sum.get());
    });
  }

  void for_each_patch(BindingsVisitor visit) {
    const auto walk = [&](std::size_t level, const Bindings&, Builder::LoopBody take) {
      inputs_.for_each_patch(level, take);
    };
    walk_nest(axes_, {}, walk, visit);
  }

  void gather(const Bindings& patch) {
    Variables within = axes_;
    for (Variable& each : within) each.extent = filter_.results_along(each);
    builder_.loop(registers_.vectors, [&](const Index& vector) {
      core::Vector<Register> values;
      for (std::int64_t product = 0; product < filter_.products(); ++product) {
        values.push_back(builder_.load(products_, place_of(ordinal(axes_, patch), product, vector)));
      }
      values = transform_patch(filter_, &ToomCook::gather, values, filter_.points);
      for (std::int64_t result = 0; result < std::ssize(values); ++result) {
        Bindings row = Bindings().bind_digits(within, result);
        for (const Variable each : within) row.bind(each, *patch.find(each) * each.extent + *row.find(each));
        builder_.store(box_.sums, box_.place_of(row, vector), values[result]);
      }
    });
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Contraction& contraction_;
  const Filter& filter_;
  const PatchBox& patches_;
  const SpreadTaps& taps_;
  const Variables& axes_ = patches_.tile.rows;
  const RegisterTile& registers_ = patches_.registers;
  const TaskTile tile_ = in_rows();
  TaskBox box_{evaluator_, contraction_, registers_, tile_};
  SpreadInputs inputs_{evaluator_, contraction_, filter_, axes_, box_};
  const std::int64_t patch_pitch_ = uncrowded(filter_.products() * registers_.columns(), registers_.lanes);
  const int products_ = builder_.scratch(DType::f32, volume(axes_) * patch_pitch_);
};

SMELT_INLINE ContractionSchedule schedule_winograd(const fuse::Kernel& kernel, const fuse::Contraction& contraction,
                                                   const Filter& filter, const Target& target, const Tiling& tiling) {
  const PatchBox patches = fit_patches(contraction, filter, target, tiling);
  fuse::Kernel extended = kernel;
  const SpreadTaps taps(extended, contraction, filter, patches.registers);
  return {.launch = WinogradWriter(extended, contraction, filter, patches, taps, target).write(),
          .preparation = Lowered{extended.parameters, {taps.write(extended, target)}}};
}

}  // namespace smelt::schedule::cpu

// The taps are spread once. Then one task:
//
//   for each vector of channels:
//     stage the box's inputs, with their padding and prologue, and with channels in the lanes
//     spread each patch of them
//   for each panel of columns:
//     for each of a patch's products:   a matrix product of [patches, channels] and [channels, columns]
//     gather each patch's results, and run the epilogue on them
#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/schedule/cpu/register_tiles.hpp"
#include "smelt/schedule/cpu/task_box.hpp"
#include "smelt/schedule/cpu/winograd.hpp"
#include "smelt/schedule/toom_cook.hpp"

namespace smelt::schedule::cpu {

using Transform = ToomCook::Registers (ToomCook::*)(const ToomCook::Registers&) const;

/// Applies a transform along each of the filter's windows. `values` is row-major, with `width` along the last window.
inline core::Vector<Register> transform_patch(const Filter& filter, Transform transform, core::Vector<Register> values,
                                              std::size_t width) {
  for (std::size_t window = filter.windows.size(); window-- > 0;) {
    const ToomCook algorithm(filter.points, filter.windows[window].tap.extent);
    const std::size_t lines = values.size() / width;
    core::Vector<Register> turned;
    for (std::size_t line = 0; line < lines; ++line) {
      const core::Vector<Register> results =
          (algorithm.*transform)({values.begin() + line * width, values.begin() + (line + 1) * width});
      turned.resize(lines * results.size());
      for (std::size_t i = 0; i < results.size(); ++i) turned[i * lines + line] = results[i];
    }
    values = std::move(turned);
    width = lines;
  }
  return values;
}

/// The right factor, spread: [batch, panel, product, depth, column].
class SpreadTaps {
 public:
  /// Adds it to the kernel's parameters.
  SpreadTaps(fuse::Kernel& kernel, const fuse::Contraction& contraction, const Filter& filter,
             const RegisterTile& registers)
      : contraction_(contraction),
        filter_(filter),
        registers_(registers),
        slot_(static_cast<int>(kernel.parameters.size())) {
    const core::Vector<fuse::TermId> needed = kernel.needed_by({contraction.right});
    for (const Variable axis : contraction.batch) {
      if (kernel.depends_on(needed, axis)) blocks_.push_back(axis);
    }
    blocks_.push_back({column_.id, core::ceil_div(column_.extent, registers.columns())});
    const std::int64_t elements = volume(blocks_) * filter.products() * volume(filter.depth) * registers.columns();
    kernel.parameters.push_back(
        {-1, DType::f32, {0, elements - 1}, core::buffer_alignment, contraction.right_is_constant});
  }

  int slot() const { return slot_; }

  /// Where the columns of a panel start. `step` counts along the depth.
  Index offset(Bindings batch, const Index& first_column, const Index& product, const Index& step) const {
    const Index block = ordinal(blocks_, batch.bind(column_, first_column / registers_.columns()));
    return ((block * filter_.products() + product) * volume(filter_.depth) + step) * registers_.columns();
  }

  Launch write(fuse::Kernel kernel, Target target) const {
    constexpr std::int64_t steps_in_a_task = 16;
    kernel.stages.assign(1, {.stores = {{slot_, 0, contraction_.right}}});
    target.is_flexible = false;
    Evaluator evaluator(kernel, target);
    Builder& builder = evaluator.builder;
    const Variable run = kernel.new_variable(core::ceil_div(volume(filter_.depth), steps_in_a_task));
    Variables digits = blocks_;
    digits.push_back(run);
    Point corner;
    corner.positions = task_among(builder, digits);
    const Index first_column = *corner.positions.find(column_) * registers_.columns();
    Span(builder, *corner.positions.find(run), steps_in_a_task, volume(filter_.depth))
        .for_each(builder, [&](const Index& step) {
          builder.loop(registers_.vectors, [&](const Index& vector) {
            const Index column = vector * registers_.lanes + lane(registers_.lanes);
            const core::Vector<Register> values =
                spread(evaluator, corner.at(filter_.depth, step).at(column_, first_column + column));
            for (std::int64_t product = 0; product < std::ssize(values); ++product) {
              builder.store(evaluator.memory_of(slot_), offset(corner.positions, first_column, product, step) + column,
                            values[product]);
            }
          });
        });
    Launch launch = evaluator.finish("spread the taps");
    launch.work = kernel.parameters[slot_].offsets.size();
    return launch;
  }

 private:
  core::Vector<Register> spread(Evaluator& evaluator, const Point& point) const {
    Variables taps;
    for (const Sliding& window : filter_.windows) taps.push_back(window.tap);
    core::Vector<Register> values;
    for (std::int64_t position = 0; position < volume(taps); ++position) {
      Point tap = point.at(taps, position);
      for (const Sliding& window : filter_.windows) {
        tap.positions.bind(window.tap, (*tap.positions.find(window.tap) - window.origin()) * window.dilation);
      }
      values.push_back(evaluator.value(contraction_.right, tap));
    }
    return transform_patch(filter_, &ToomCook::spread_taps, values, taps.back().extent);
  }

  const fuse::Contraction& contraction_;
  const Filter& filter_;
  const RegisterTile& registers_;
  const Variable column_ = contraction_.columns[0];
  int slot_;
  Variables blocks_;
};

/// The left factor for one task, spread: [product, patch, depth].
class SpreadInputs {
 public:
  SpreadInputs(Evaluator& evaluator, const fuse::Contraction& contraction, const Filter& filter,
               const Variables& patches, TaskBox& box)
      : evaluator_(evaluator), contraction_(contraction), filter_(filter), patches_(patches), box_(box) {}

  void write() {
    const Variables others(filter_.depth.begin(), filter_.depth.end() - 1);
    box_.for_each_line(first_window_, patches_.size(), [&](const Bindings& line) {
      Point corner = box_.corner;
      for (std::size_t axis = 0; axis < first_window_; ++axis) {
        corner.positions.bind(patches_[axis], box_.spans[axis].first + *line.find(patches_[axis]));
      }
      builder_.loop(volume(others), [&](const Index& other) {
        builder_.loop(padded_channels_ / lanes_, [&](const Index& vector) {
          stage(corner.at(others, other), vector * lanes_);
          spread(line, other * padded_channels_ + vector * lanes_ + lane(lanes_));
        });
      });
    });
  }

  Register load(const Index& product, const Index& patch, const Index& other, const Index& channel) const {
    return builder_.load(spread_, product * product_pitch_ + patch * patch_pitch_ + other * padded_channels_ + channel);
  }

  /// Visits the patches of the box's part along a row axis.
  void for_each_patch(std::size_t axis, Builder::LoopBody visit) const {
    const std::int64_t results = filter_.results_along(patches_[axis]);
    builder_.loop((box_.spans[axis].count + (results - 1)) / results, visit);
  }

 private:
  /// The inputs along a window that the box's patches read.
  std::int64_t inputs_along(std::size_t axis) const {
    return (patches_[axis].extent - 1) * filter_.results_along(patches_[axis]) + filter_.points;
  }

  /// Moves to one of those. Past the last that any result reads, the factor may have no value.
  Point at_input(Point point, std::size_t axis, const Index& input) const {
    const Sliding& window = filter_.windows[axis - first_window_];
    point.positions.bind(window.tap, (input - window.origin()) * window.dilation);
    point.guards.push_back({window.row, window.span(window.row.extent) - 1 - box_.spans[axis].first - input});
    return point;
  }

  /// A patch mixes its inputs, so those that have no value must be zeros.
  Register value(const Point& point) const {
    return select(builder_.holds(point.within(contraction_.rows)), evaluator_.value(contraction_.left, point), 0);
  }

  void stage(const Point& corner, const Index& first_channel) {
    const fuse::Term* source = evaluator_.kernel.largest_load(evaluator_.kernel.needed_by({contraction_.left}));
    const bool has_channels_last = source == nullptr || source->index.stride(channel_) == 1;
    builder_.loop(height_, [&](const Index& y) {
      const Point line = is_planar_ ? at_input(corner, last_ - 1, y) : corner;
      const auto store = [&](const Index& x, Register vector) {
        builder_.store(staged_, (y * width_ + x) * lanes_ + lane(lanes_), vector);
      };
      if (has_channels_last) {
        return builder_.loop(inputs_along(last_), [&](const Index& x) {
          store(x, value(at_input(line, last_, x).at(channel_, first_channel + lane(lanes_))));
        });
      }
      builder_.loop(width_ / lanes_, [&](const Index& vector) {
        builder_.loop(lanes_, [&](const Index& channel) {
          const Point point =
              at_input(line, last_, vector * lanes_ + lane(lanes_)).at(channel_, first_channel + channel);
          builder_.store(square_, channel * lanes_ + lane(lanes_), value(point));
        });
        const core::Vector<Register> turned = load_transposed(builder_, square_, 0, lanes_, lanes_);
        for (int x = 0; x < lanes_; ++x) store(vector * lanes_ + x, turned[x]);
      });
    });
  }

  /// Spreads the inputs from `first` on, which are `pitch` vectors apart, along one window.
  core::Vector<Register> spread_from(int memory, const Index& first, std::int64_t pitch, const Sliding& window) const {
    core::Vector<Register> inputs;
    for (std::int64_t i = 0; i < filter_.points; ++i)
      inputs.push_back(builder_.load(memory, (first + i * pitch) * lanes_ + lane(lanes_)));
    return ToomCook(filter_.points, window.tap.extent).spread_inputs(inputs);
  }

  /// A row of patches is first spread down its columns, which neighbours share.
  void spread(const Bindings& line, const Index& depth) {
    const auto spread_across = [&](int memory, const Index& row, const Bindings& patch_row) {
      for_each_patch(last_, [&](const Index& x) {
        const Index first = row * width_ + x * filter_.results_along(patches_[last_]);
        const core::Vector<Register> values = spread_from(memory, first, 1, filter_.windows.back());
        const Index place = ordinal(patches_, Bindings(patch_row).bind(patches_[last_], x)) * patch_pitch_ + depth;
        for (int i = 0; i < filter_.points; ++i)
          builder_.store(spread_, (row * filter_.points + i) * product_pitch_ + place, values[i]);
      });
    };
    if (!is_planar_) return spread_across(staged_, 0, line);
    for_each_patch(last_ - 1, [&](const Index& y) {
      builder_.loop(inputs_along(last_), [&](const Index& x) {
        const Index first = y * filter_.results_along(patches_[last_ - 1]) * width_ + x;
        const core::Vector<Register> values = spread_from(staged_, first, width_, filter_.windows[0]);
        for (int i = 0; i < filter_.points; ++i)
          builder_.store(halfway_, (i * width_ + x) * lanes_ + lane(lanes_), values[i]);
      });
      builder_.loop(filter_.points, [&](const Index& row) {
        spread_across(halfway_, row, Bindings(line).bind(patches_[last_ - 1], y));
      });
    });
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Contraction& contraction_;
  const Filter& filter_;
  const Variables& patches_;
  TaskBox& box_;
  const int lanes_ = builder_.target().lanes(DType::f32);
  const Variable channel_ = filter_.depth.back();
  const std::int64_t padded_channels_ = core::round_up(channel_.extent, lanes_);
  const std::size_t last_ = patches_.size() - 1;
  const std::size_t first_window_ = patches_.size() - filter_.windows.size();
  const bool is_planar_ = filter_.windows.size() == 2;
  const std::int64_t width_ = core::round_up(inputs_along(last_), lanes_);
  const std::int64_t height_ = is_planar_ ? inputs_along(last_ - 1) : 1;
  const std::int64_t patch_pitch_ = uncrowded(volume(filter_.depth) / channel_.extent * padded_channels_, lanes_);
  const std::int64_t product_pitch_ = uncrowded(volume(patches_) * patch_pitch_, lanes_);
  const int square_ = builder_.scratch(DType::f32, lanes_* lanes_);
  const int staged_ = builder_.scratch(DType::f32, height_* width_* lanes_);
  const int halfway_ = builder_.scratch(DType::f32, filter_.points* width_* lanes_);
  const int spread_ = builder_.scratch(DType::f32, filter_.products() * product_pitch_);
};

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
      gather();
      box_.finish(first_column);
    });
    std::string results;
    std::string taps;
    for (const Sliding& window : filter_.windows) {
      results += core::format("{}{}", results.empty() ? "" : "x", filter_.results_along(window.row));
      taps += core::format("{}{}", taps.empty() ? "" : "x", window.tap.extent);
    }
    Launch launch = evaluator_.finish(core::format("Winograd F({},{}), {}x{} in registers, {} patches x{} a task",
                                                   results, taps, registers_.rows, registers_.columns(), volume(axes_),
                                                   tile_.panels * registers_.columns()));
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
    const RegisterSums sums(builder_, DType::f32, registers_, height);
    builder_.loop(volume(filter_.depth) / channels, [&](const Index& other) {
      builder_.loop(channels, [&](const Index& channel) {
        const Index step = other * channels + channel;
        const Index offset = taps_.offset(box_.corner.positions, first_column, product, step);
        prefetch_next_block(builder_, memory, offset, registers_, volume(filter_.depth), step, volume(axes_),
                            first_patch);
        sums.add_products([&](std::int64_t row) { return inputs_.load(product, first_patch + row, other, channel); },
                          memory, offset);
      });
    });
    sums.for_each([&](std::int64_t row, std::int64_t vector, const Local& sum) {
      builder_.store(products_, place_of(first_patch + row, product, vector), sum.get());
    });
  }

  void gather(std::size_t axis = 0, const Bindings& patch = {}) {
    if (axis < axes_.size()) {
      return inputs_.for_each_patch(
          axis, [&](const Index& position) { gather(axis + 1, Bindings(patch).bind(axes_[axis], position)); });
    }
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

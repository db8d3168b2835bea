// Winograd's input transform, which is A's tile loader. Each task runs it for itself:
//
//   for each vector of channels:
//     stage the tile's inputs, with their padding and prologue, and with channels in the lanes
//     transform each patch of them
#pragma once

#include "smelt/schedule/cpu/gemm/task_tile.hpp"
#include "smelt/schedule/cpu/gemm/winograd/patches.hpp"

namespace smelt::schedule::cpu {

/// The result is [product, patch, k].
class InputTransform {
 public:
  InputTransform(const Task& task, const Filter& filter, const Variables& patches)
      : task_(task), filter_(filter), patches_(patches) {}

  void start_task() const {
    const Variables others(filter_.k.begin(), filter_.k.end() - 1);
    task_.for_each_line(first_window_, patches_.size(), [&](const Bindings& line) {
      const Point corner = task_.point_at(line);
      builder_.loop(volume(others), [&](const Index& other) {
        builder_.loop(padded_channels_ / lanes_, [&](const Index& vector) {
          stage(corner.at(others, other), vector * lanes_);
          transform(line, other * padded_channels_ + vector * lanes_ + lane(lanes_));
        });
      });
    });
  }

  Register load(const Index& product, const Index& patch, const Index& other, const Index& channel) const {
    return builder_.load(transformed_,
                         product * product_pitch_ + patch * patch_pitch_ + other * padded_channels_ + channel);
  }

 private:
  /// Visits the patches of the task's span of an axis.
  void for_each_patch(std::size_t axis, Builder::LoopBody visit) const {
    builder_.loop(filter_.patches_in(task_.spans[axis], patches_[axis]), visit);
  }

  /// The inputs along a window that the tile's patches read.
  std::int64_t inputs_along(std::size_t axis) const {
    return (patches_[axis].extent - 1) * filter_.results_along(patches_[axis]) + filter_.points;
  }

  /// Moves to one of those. Past the last that any result reads, A may have no value.
  Point at_input(Point point, std::size_t axis, const Index& input) const {
    const Sliding& window = filter_.windows[axis - first_window_];
    point.positions.bind(window.tap, (input - window.origin()) * window.dilation);
    point.guards.push_back({window.row, window.span(window.row.extent) - 1 - task_.spans[axis].first - input});
    return point;
  }

  /// A patch mixes its inputs, so those that have no value must be zeros.
  Register value(const Point& point) const {
    return select(builder_.holds(point.within(task_.contraction.m)), task_.evaluator.value(task_.contraction.a, point),
                  0);
  }

  void stage(const Point& corner, const Index& first_channel) const {
    const fuse::Term* source = source_of(task_.kernel, task_.contraction.a);
    const bool has_channels_last = source == nullptr || source->index.stride(channel_) == 1;
    builder_.loop(height_, [&](const Index& y) {
      const Point line = has_two_windows_ ? at_input(corner, last_ - 1, y) : corner;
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

  /// Transforms the inputs from `first` on, which are `pitch` vectors apart, along one window.
  core::Vector<Register> transform_from(int memory, const Index& first, std::int64_t pitch,
                                        const Sliding& window) const {
    core::Vector<Register> inputs;
    for (std::int64_t i = 0; i < filter_.points; ++i)
      inputs.push_back(builder_.load(memory, (first + i * pitch) * lanes_ + lane(lanes_)));
    return ToomCook(filter_.points, window.tap.extent).transform_input(inputs);
  }

  /// A row of patches is first transformed down its columns, which neighbours share.
  void transform(const Bindings& line, const Index& k) const {
    const auto transform_across = [&](int memory, const Index& row, const Bindings& patch_row) {
      for_each_patch(last_, [&](const Index& x) {
        const Index first = row * width_ + x * filter_.results_along(patches_[last_]);
        const core::Vector<Register> values = transform_from(memory, first, 1, filter_.windows.back());
        const Index place = ordinal(patches_, Bindings(patch_row).bind(patches_[last_], x)) * patch_pitch_ + k;
        for (int i = 0; i < filter_.points; ++i)
          builder_.store(transformed_, (row * filter_.points + i) * product_pitch_ + place, values[i]);
      });
    };
    if (!has_two_windows_) return transform_across(staged_, 0, line);
    for_each_patch(last_ - 1, [&](const Index& y) {
      builder_.loop(inputs_along(last_), [&](const Index& x) {
        const Index first = y * filter_.results_along(patches_[last_ - 1]) * width_ + x;
        const core::Vector<Register> values = transform_from(staged_, first, width_, filter_.windows[0]);
        for (int i = 0; i < filter_.points; ++i)
          builder_.store(halfway_, (i * width_ + x) * lanes_ + lane(lanes_), values[i]);
      });
      builder_.loop(filter_.points, [&](const Index& row) {
        transform_across(halfway_, row, Bindings(line).bind(patches_[last_ - 1], y));
      });
    });
  }

  const Task& task_;
  Builder& builder_ = task_.builder;
  const Filter& filter_;
  const Variables& patches_;

  const int lanes_ = builder_.target().lanes(DType::f32);
  const Variable channel_ = filter_.k.back();
  const std::int64_t padded_channels_ = core::round_up(channel_.extent, lanes_);
  const std::size_t last_ = patches_.size() - 1;
  const std::size_t first_window_ = patches_.size() - filter_.windows.size();
  const bool has_two_windows_ = filter_.windows.size() == 2;
  const std::int64_t width_ = core::round_up(inputs_along(last_), lanes_);
  const std::int64_t height_ = has_two_windows_ ? inputs_along(last_ - 1) : 1;
  const std::int64_t patch_pitch_ =
      uncrowded(volume(filter_.k) / channel_.extent * padded_channels_, lanes_, *builder_.target().cpu_costs);
  const std::int64_t product_pitch_ = uncrowded(volume(patches_) * patch_pitch_, lanes_, *builder_.target().cpu_costs);
  const int square_ = builder_.scratch(DType::f32, lanes_* lanes_);
  const int staged_ = builder_.scratch(DType::f32, height_* width_* lanes_);
  const int halfway_ = builder_.scratch(DType::f32, filter_.points* width_* lanes_);
  const int transformed_ = builder_.scratch(DType::f32, filter_.products() * product_pitch_);
};

}  // namespace smelt::schedule::cpu

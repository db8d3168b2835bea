// Windows, and pointwise kernels whose neighbouring points share memory. A thread loads all that its tile of points
// reads, in vectors, and then computes them from registers.
#pragma once

#include <numeric>

#include "smelt/schedule/gpu/elementwise/thread_tiles.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::gpu {

class TileWriter {
 public:
  TileWriter(const fuse::Kernel& kernel, const Target& target, const ThreadTiles& tiles)
      : evaluator_(kernel, target), tiles_(tiles) {}

  Launch write() {
    const Variables blocks = in_tiles(kernel_.outer, tiles_.block);
    const Bindings block = builder_.target().is_dynamic ? task_among(builder_, blocks)
                                                        : Bindings().bind_digits(blocks, builder_.task(volume(blocks)));
    graph::Indices corner = place_in_block(builder_.thread(static_cast<int>(tiles_.threads())));
    Mask exists;
    for (std::size_t axis = 0; axis < blocks.size(); ++axis) {
      corner[axis] = corner[axis] + *block.find(blocks[axis]) * tiles_.threads_along(axis);
      exists.require_within(corner[axis], tiles_along(axis));
    }
    builder_.when(exists, [&] { run_tile(corner); });
    return evaluator_.finish(core::format("{} points a thread, {} a block, {} blocks of {}",
                                          describe_tile(tiles_.thread), describe_tile(tiles_.block), volume(blocks),
                                          tiles_.threads()));
  }

 private:
  std::int64_t tiles_along(std::size_t axis) const { return kernel_.outer[axis].extent / tiles_.thread[axis].extent; }

  /// Threads run along the last axis first. Where the source or the result is contiguous along another, a warp covers
  /// some of both, so that neither side's accesses are scattered.
  graph::Indices place_in_block(const Index& thread) const {
    const std::size_t last = kernel_.outer.size() - 1;
    const std::size_t across = axis_across(kernel_).value_or(last);

    graph::Indices place(last + 1);
    Index rest = thread;
    const auto digit = [&](std::int64_t count) { return std::exchange(rest, rest / count) % count; };
    const std::int64_t half_line = std::max<std::int64_t>(64 / (lanes_ * size_of(kernel_.result().dtype)), 1);
    const std::int64_t first =
        across == last ? 1 : std::gcd(tiles_.threads_along(last), std::min<std::int64_t>(half_line, 16));
    place[last] = digit(first);
    if (across != last) place[across] = digit(tiles_.threads_along(across));
    place[last] = place[last] + digit(tiles_.threads_along(last) / first) * first;
    for (std::size_t axis = last; axis-- > 0;) {
      if (axis != across) place[axis] = digit(tiles_.threads_along(axis));
    }
    return place;
  }

  void run_tile(const graph::Indices& corner) {
    core::Vector<Point> points(1);
    for (std::size_t axis = 0; axis < corner.size(); ++axis) {
      const std::int64_t extent = tiles_.thread[axis].extent;
      const Index first = builder_.place(corner[axis], tiles_along(axis)) * extent;
      const bool is_last = axis + 1 == corner.size();
      points = repeat_along(points, kernel_.outer[axis], is_last ? first + lane(lanes_) : first, is_last ? 1 : extent);
    }
    for (int position = 0; position < kernel_.reductions(); ++position) {
      const fuse::Stage& stage = kernel_.stages[position];
      evaluator_.reduce(stage, points, lanes_, [&](Accumulators& totals) { fold(stage, points, totals); });
    }
    preload(kernel_.stages.back(), points);
    evaluator_.store(points);
  }

  /// Each of `points` at `count` positions of an axis.
  static core::Vector<Point> repeat_along(const core::Vector<Point>& points, Variable axis, const Index& first,
                                          std::int64_t count) {
    core::Vector<Point> all;
    for (const Point& point : points) {
      for (std::int64_t step = 0; step < count; ++step) all.push_back(point.at(axis, first + step, 0));
    }
    return all;
  }

  /// Loops over a stage's axes, but for those that are unrolled.
  void fold(const fuse::Stage& stage, const core::Vector<Point>& results, Accumulators& totals) {
    const Variables unrolled = unrolled_axes(kernel_, stage, lanes_);
    const Variables looped(stage.axes.begin(), stage.axes.end() - unrolled.size());
    totals.loop_over(looped, volume(unrolled), [&](const Bindings& taps) {
      core::Vector<Point> points;
      for (const Point& result : results) points.push_back(result.with(looped, taps));
      for (const Variable axis : unrolled) points = repeat_along(points, axis, 0, axis.extent);
      preload(stage, points);
      // Products join a sum for nothing, a maximum's lines would cost registers, and a loop's turns share no lines.
      const bool sums_lines = stage.op == MapOp::add && !kernel_.sums_products(stage) && unrolled.size() > 1;
      const std::size_t line = sums_lines ? unrolled.back().extent : 1;
      for (std::size_t i = 0; i < points.size(); i += line) {
        fold_line(stage, {&points[i], line}, totals[i / volume(unrolled)]);
      }
    });
  }

  /// A line of taps is summed by itself, so that the windows which overlap there share that sum.
  void fold_line(const fuse::Stage& stage, std::span<const Point> taps, const Local& total) {
    if (taps.size() == 1) return evaluator_.accumulate(stage, taps[0], total);
    Register line = evaluator_.value(stage.value, taps[0]);
    for (const Point& tap : taps.subspan(1)) line = line + evaluator_.value(stage.value, tap);
    total.set(total.get() + line);
  }

  void preload(const fuse::Stage& stage, const core::Vector<Point>& points) {
    if (bytes_loaded(kernel_, stage, tiles_.thread, {}, in_elements) <= most_preloaded_bytes)
      evaluator_.preload(stage, points);
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Kernel& kernel_ = evaluator_.kernel;
  const ThreadTiles& tiles_;
  const int lanes_ = static_cast<int>(tiles_.thread.back().extent);
};

}  // namespace smelt::schedule::gpu

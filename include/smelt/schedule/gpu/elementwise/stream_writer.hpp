// Pointwise kernels as one stream of vectors, which may run on from one line into the next: what is contiguous stays
// so, whatever the lines' length.
#pragma once

#include "smelt/schedule/gpu/threads.hpp"
#include "smelt/schedule/gpu/traffic.hpp"

namespace smelt::schedule::gpu {

class StreamWriter {
 public:
  StreamWriter(const fuse::Kernel& kernel, const Target& target) : evaluator_(kernel, target) {}

  /// About the points that one block covers.
  Variables block_tile() const { return innermost_tile(kernel_.outer, std::int64_t{block_} * turns_ * lanes_); }

  Launch write() {
    const std::int64_t a_block = std::int64_t{block_} * turns_;
    const std::int64_t blocks = core::ceil_div(vectors_, a_block);
    const std::int64_t whole = points_ / lanes_;
    const Index task = builder_.task(blocks);
    const Index thread = builder_.thread(block_);
    const auto run_last_block = [&] {
      builder_.loop(turns_, [&](const Index& turn) {
        const Index vector = task * a_block + turn * block_ + thread;
        builder_.when(Mask().require_within(vector, whole), [&] { run_vector(builder_.let(vector, whole)); });
        if (whole < vectors_)
          builder_.when(Mask().require_within(vector - whole, 1), [&] { run({at(builder_.place(whole, vectors_))}); });
      });
    };
    const auto run_full_block = [&] {
      core::Vector<Point> points(turns_);
      const Index first = builder_.let(task, whole / a_block) * a_block + thread;
      for (int turn = 0; turn < turns_; ++turn) points[turn] = at(first + std::int64_t{turn} * block_);
      run(points);
    };
    builder_.when(Mask().require_within(task, turns_ > 1 ? whole / a_block : 0), run_full_block, run_last_block);
    return evaluator_.finish(core::format("{} elements a thread, {} blocks of {}", lanes_ * turns_, blocks, block_));
  }

 private:
  Point at(const Index& vector) const { return Point().at(kernel_.outer, vector * lanes_ + lane(lanes_)); }

  bool fits_registers(int turns) const {
    const Variables vector(1, Variable{kernel_.outer.empty() ? -1 : kernel_.outer.back().id, lanes_});
    return turns * bytes_loaded(kernel_, kernel_.stages[0], vector, {}, in_elements) <= most_preloaded_bytes / 2;
  }

  /// Two vectors a thread keep more bytes in flight, where there are threads to spare.
  int count_turns() const {
    constexpr std::int64_t most_cost = 64;
    const bool is_light = cost_of(kernel_, kernel_.stages[0]) <= most_cost && fits_registers(2);
    return vectors_ >= 4 * builder_.target().gpu_costs->enough_threads && is_light &&
                   lanes_dividing(kernel_.outer, lanes_) == lanes_
               ? 2
               : 1;
  }

  void run(const core::Vector<Point>& points) {
    if (fits_registers(static_cast<int>(points.size()))) evaluator_.preload(kernel_.stages[0], points);
    evaluator_.store(points);
  }

  /// A vector that runs on into the next line computes for each lane what depends on the line alone. Most vectors of a
  /// long line do not, and take a shorter way.
  void run_vector(const Index& vector) {
    constexpr std::int64_t long_line = 512;
    const std::int64_t length = kernel_.outer.size() > 1 ? kernel_.outer.back().extent : 0;
    if (length % lanes_ == 0 || length < long_line) return run({at(vector)});
    const Variables lines(kernel_.outer.begin(), kernel_.outer.end() - 1);
    const Index line = builder_.let(vector * lanes_ / length, volume(lines));
    const Index column = vector * lanes_ - line * length;
    Point point = Point().at(lines, line);
    point.positions.bind(kernel_.outer.back(), column + lane(lanes_));
    builder_.when(
        Mask().require_nonnegative(length - lanes_ - column), [&] { run({point}); }, [&] { run({at(vector)}); });
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Kernel& kernel_ = evaluator_.kernel;
  const std::int64_t points_ = volume(kernel_.outer);
  const int widest_ = widest_lanes(kernel_, builder_.target());
  const int lanes_ = points_ < widest_ ? lanes_dividing(kernel_.outer, widest_) : widest_;
  const std::int64_t vectors_ = core::ceil_div(points_, lanes_);
  const int block_ = builder_.target().is_dynamic
                         ? usual_block
                         : static_cast<int>(std::min<std::int64_t>(usual_block, core::round_up(vectors_, warp_size)));
  const int turns_ = count_turns();
};

}  // namespace smelt::schedule::gpu

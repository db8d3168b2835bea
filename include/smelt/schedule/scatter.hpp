// A scatter's updates. Each element of the result has one owner, which applies its updates in order, so the result is
// that of a plain loop and takes no atomics. An owner has a vector of lines. Where lines are too few to fill a GPU,
// several share them: each reads all the positions, and takes those that leave its own remainder.
#pragma once

#include <algorithm>

#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/extents.hpp"

namespace smelt::schedule {

class ScatterWriter {
 public:
  ScatterWriter(const fuse::Kernel& kernel, const Target& target) : evaluator_(kernel, target) {}

  Launch write() {
    constexpr std::int64_t largest_block = 128;
    Variables vectors = kernel_.outer;
    const std::int64_t width = lanes_ > 1 ? lanes_ : band_width();
    if (width > 1) vectors.back().extent = core::ceil_div(vectors.back().extent, width);
    const std::int64_t count = volume(vectors);
    const std::int64_t parts = count_parts(count);
    const auto run = [&](const Index& owner) {
      evaluator_.for_each_point(stage_, stage_.axes, Point().at(vectors, owner % count), [&](const Point& point) {
        if (width == 1) return update(point, owner / count, parts);
        const Variable axis = kernel_.outer.back();
        const Index first = *point.positions.find(axis) * width;
        if (lanes_ > 1) return update(point.at(axis, first + lane(lanes_)), owner / count, parts);
        builder_.loop(graph::min(width, axis.extent - first), [&](const Index& line) {
          update(point.at(axis, builder_.let(first + line, axis.extent)), owner / count, parts);
        });
      });
    };
    const std::int64_t owners = count * parts;
    if (builder_.target().is_gpu) {
      const std::int64_t block = std::min(largest_block, core::round_up(owners, warp_size));
      const Index task = builder_.task(core::ceil_div(owners, block));
      const Index owner = task * block + builder_.thread(static_cast<int>(block));
      builder_.when(Mask().require_within(owner, owners), [&] { run(builder_.let(owner, owners)); });
    } else {
      run(builder_.task(owners));
    }
    return evaluator_.finish(
        core::format("{} updates of {} lines, {} owners", volume(stage_.axes), volume(kernel_.outer), owners));
  }

 private:
  /// Neighbouring lines go together only if their positions are the same.
  int count_lanes() const {
    constexpr int registers = 4;
    if (kernel_.outer.empty() || kernel_.depends_on(kernel_.needed_by({stage_.value}), kernel_.outer.back())) return 1;
    const Target& target = builder_.target();
    const int lanes = target.lanes(core::arithmetic_type(kernel_.result().dtype));
    if (target.is_gpu) return lanes_dividing(kernel_.outer, lanes);
    return lanes_for(kernel_.outer.back().extent, std::min(lanes, target.lanes(DType::f32)) * registers);
  }

  /// On a CPU, lines that share cache lines take each update in turn, even if their positions differ.
  std::int64_t band_width() const {
    constexpr std::int64_t band = 32;
    if (builder_.target().is_gpu || kernel_.outer.empty()) return 1;
    return store_.offset.stride(kernel_.outer.back()) == 1 ? band : 1;
  }

  std::int64_t count_parts(std::int64_t vectors) const {
    constexpr std::int64_t threads_a_processor = 512;
    constexpr std::int64_t fewest_updates = 8;
    if (!builder_.target().is_gpu) return 1;
    const std::int64_t parts = std::min(
        {builder_.target().processors * threads_a_processor / vectors, volume(stage_.axes) / fewest_updates, extent_});
    return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(parts, 1)));
  }

  void update(const Point& point, const Index& part, std::int64_t parts) {
    // A vector's first line exists, and stands for the others.
    Point first = point;
    first.guards.clear();
    const Register position = evaluator_.value(stage_.value, first);
    Register is_mine = less_unsigned(position, extent_);
    if (parts > 1) {
      is_mine = is_mine & equal(cast(position, DType::i32) & (parts - 1), builder_.value_of(part, DType::i32));
    }
    builder_.when(is_mine, [&] {
      const Index offset = store_.offset.substitute(
          Bindings(point.positions).bind(graph::picked(extent_), builder_.name(position, extent_)));
      const Mask mask = point.within(kernel_.outer);
      const int memory = evaluator_.memory_of(store_.parameter);
      Register value = evaluator_.value(store_.value, point);
      if (stage_.op != MapOp::select) value = apply(stage_.op, builder_.load(memory, offset, mask), value);
      builder_.store(memory, offset, value, mask);
    });
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Kernel& kernel_ = evaluator_.kernel;
  const fuse::Stage& stage_ = kernel_.stages[0];
  const fuse::Store& store_ = stage_.stores[0];
  const std::int64_t extent_ = stage_.scattered_extent;
  const int lanes_ = count_lanes();
};

}  // namespace smelt::schedule

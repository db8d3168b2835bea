// Runs a kernel's last stage along one line, as a fast copy would.
//
//   | masked head | whole vectors, several at a time, each aligned in the result | masked tail |
//
// A long formula is a chain of waits, which several vectors at a time overlap. A store that is aligned touches one
// cache line and not two, and may go past the caches, which spares reading the line first.
#pragma once

#include <algorithm>

#include "smelt/schedule/cpu/elementwise/vectors.hpp"

namespace smelt::schedule::cpu {

/// Whether the line may start at any position at no loss. Quotients and Philox's blocks need theirs aligned instead.
inline bool can_align(const fuse::Kernel& kernel, Variable axis) {
  constexpr std::int64_t shortest = 256;
  const fuse::Stage& stage = kernel.stages.back();
  const auto is_affine = [&](fuse::TermId id) {
    const fuse::Term& term = kernel.terms[id];
    return term.kind != fuse::Term::Kind::random && term.index.stride(axis) && !term.mask.depends_on(axis);
  };
  return axis.extent >= shortest && stage.stores[0].offset.stride(axis) == 1 &&
         !stage.stores[0].mask.depends_on(axis) && std::ranges::all_of(kernel.needed_by(stage), is_affine);
}

/// The axis of the lines, if the kernel's last stage runs in sweeps.
inline std::optional<Variable> swept_axis(const fuse::Kernel& kernel) {
  const Variables& axes = kernel.family == fuse::Family::row ? kernel.stages.back().axes : kernel.outer;
  const bool is_swept = kernel.family == fuse::Family::row || kernel.family == fuse::Family::pointwise;
  return is_swept && !axes.empty() ? std::optional(axes.back()) : std::nullopt;
}

/// Whether stores that go past the caches are worth a trial.
inline bool can_stream(const fuse::Kernel& kernel, const Target& target) {
  const std::optional<Variable> axis = swept_axis(kernel);
  return kernel.writes_large_output && !target.is_gpu && !target.is_arm() && axis && can_align(kernel, *axis);
}

class Sweep {
 public:
  /// With `rereads`, each line loads the same parameters again. A short formula then keeps up with memory better one
  /// vector at a time.
  Sweep(Evaluator& evaluator, Variable axis, int lanes, bool streams, bool rereads = false)
      : evaluator_(evaluator), axis_(axis), lanes_(lanes), streams_(streams && can_stream(kernel_, builder_.target())) {
    constexpr std::int64_t least_cost = 24;
    constexpr std::int64_t long_cost = 44;
    constexpr std::int64_t most_cost = 256;
    const std::int64_t cost = cost_of(kernel_, kernel_.stages.back());
    const int vectors = builder_.target().vector_registers / 8;
    const bool overlaps = ((aligns_ && !rereads) || cost >= least_cost) && cost <= most_cost &&
                          lanes <= builder_.target().lanes(DType::f32);
    if (!overlaps) return;
    if (axis.extent >= std::int64_t{2} * vectors * lanes) wide_ = vectors * lanes;
    // One iteration of a very long formula fills the window of instructions in flight, so it must overlap more itself.
    const bool is_very_long =
        cost >= long_cost && 2 * cost <= most_cost && axis.extent >= std::int64_t{16} * vectors * lanes;
    const int widest = (is_very_long ? 2 : 1) * vectors * lanes;
    while (cost >= least_cost && wide_ < widest && 2 * wide_ <= axis.extent) wide_ *= 2;
  }

  /// It will also fetch the element so much further on than `source` reads, for the line that comes next.
  void fetch_ahead(const fuse::Term* source, std::int64_t distance) {
    fetched_ = source;
    distance_ = distance;
  }

  void write(const Point& line, const Index& first, const Index& count) const {
    const auto store = [&](const Index& position, const Index& room) {
      evaluator_.store(line.at(axis_, first + position, room));
    };
    const Index head = aligns_ ? builder_.place(graph::min(until_aligned(line.at(axis_, first, 0)), count), lanes_) : 0;
    const Index whole = builder_.place((count - head) / wide_, count.range().high / wide_ + 1);
    builder_.loop(whole, [&](const Index& vector) {
      const Index start = first + head + vector * wide_;
      prefetch(line.at(axis_, start, 0));
      Point point = line.at(axis_, start + lane(wide_), 0);
      point.streams_at = streams_ ? lanes_ : 0;
      evaluator_.store(point);
    });
    if (!aligns_ && wide_ == lanes_) return for_last_lanes(builder_, count, lanes_, store);

    // The head is one more vector of the tail, which saves a copy of the code.
    const Index tail = head + whole * wide_;
    const Index vectors = builder_.place((count - tail + (lanes_ - 1)) / lanes_, wide_ / lanes_ + 1);
    builder_.loop(vectors + graph::min(head, 1), [&](const Index& vector) {
      const Register is_head = builder_.holds(Mask().require_nonnegative(vector - vectors));
      const auto either = [&](const Index& in_head, const Index& in_tail) {
        return builder_.name(
            select(is_head, builder_.value_of(in_head, DType::i64), builder_.value_of(in_tail, DType::i64)),
            count.range().high + 1);
      };
      const Index position = either(0, tail + vector * lanes_) + lane(lanes_);
      store(position, either(head, count) - 1 - position);
    });
  }

  const char* summary() const { return streams_ ? ", stored past the caches" : ""; }

 private:
  Index until_aligned(const Point& start) const {
    const fuse::Store& target = kernel_.stages.back().stores[0];
    const Register position = builder_.position_in_address_space(evaluator_.memory_of(target.parameter)) +
                              builder_.value_of(target.offset.substitute(start.positions), DType::i64);
    return builder_.name(-position & (lanes_ - 1), lanes_);
  }

  void prefetch(const Point& start) const {
    const std::int64_t line_bytes = builder_.target().cpu_costs->cache_line_bytes;
    const fuse::Term* source = fetched_;
    if (distance_ == 0 || source == nullptr || source->kind != fuse::Term::Kind::load) return;
    for (std::int64_t ahead = 0; ahead < wide_; ahead += line_bytes / size_of(source->dtype)) {
      builder_.prefetch(evaluator_.memory_of(source->parameter),
                        source->index.substitute(start.positions) + (distance_ + ahead));
    }
  }

  Evaluator& evaluator_;
  const fuse::Kernel& kernel_ = evaluator_.kernel;
  Builder& builder_ = evaluator_.builder;
  Variable axis_;
  int lanes_;
  int wide_ = lanes_;
  bool aligns_ = can_align(kernel_, axis_);
  bool streams_;
  const fuse::Term* fetched_ = nullptr;
  std::int64_t distance_ = 0;
};

}  // namespace smelt::schedule::cpu

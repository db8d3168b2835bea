// How a CPU's main loops get their operands.
#pragma once

#include "smelt/fuse/contraction.hpp"
#include "smelt/schedule/cpu/gemm/k_loop.hpp"

namespace smelt::schedule::cpu {

/// So many vectors, which start at `offset` in `memory`.
inline core::Vector<Register> load_vectors(Builder& builder, int memory, const Index& offset, std::int64_t count,
                                           int lanes) {
  core::Vector<Register> vectors(count);
  for (std::int64_t vector = 0; vector < count; ++vector) {
    vectors[vector] = builder.load(memory, offset + vector * lanes + lane(lanes));
  }
  return vectors;
}

/// One step of a block of packed B, at `offset`. The block that follows streams in meanwhile at an even rate: each of
/// the `rows` that use this one fetches a slice of it.
inline core::Vector<Register> load_packed_step(Builder& builder, int memory, const Index& offset,
                                               const MicroTile& micro, std::int64_t steps, const Index& step,
                                               std::int64_t rows, const Index& rows_done) {
  const std::int64_t elements_in_a_line = builder.target().cpu_costs->cache_line_bytes / size_of(DType::f32);
  const std::int64_t columns = micro.nr();
  const std::int64_t rate = std::min(core::ceil_div(columns * micro.mr, rows), columns);
  const Index next =
      offset + (steps - step) * columns + rows_done * core::ceil_div(steps * columns, rows) + step * rate;
  const std::int64_t fetched = builder.target().is_dynamic ? 1 : rate;
  for (std::int64_t ahead = 0; ahead < fetched; ahead += elements_in_a_line) builder.prefetch(memory, next + ahead);
  return load_vectors(builder, memory, offset, micro.vectors, micro.lanes);
}

/// Stages A's footprint in scratch memory, with its padding and prologue. An A that lies in memory as it would be
/// staged is read in place, unless many panels share the copy.
class ALoader {
 public:
  /// A main loop that `reads_vectors` may read one past the end of a line.
  ALoader(const Task& task, const Footprint& footprint, bool reads_vectors)
      : task_(task), footprint_(footprint), is_in_place_(!reads_vectors && can_read_in_place()) {
    if (is_in_place_) return;
    const DType dtype = computed_as(task.kernel, task.contraction.a);
    staged_ = builder_.scratch(dtype, footprint.elements() + (reads_vectors ? lanes_ : 0));
    if (!reads_vectors && splits_bytes(task.kernel)) odd_bytes_ = builder_.scratch(dtype, footprint.elements());
  }

  /// One of these two stages the footprint, as it is whole or cut into blocks of K.
  void start_task() const {
    if (!is_in_place_ && footprint_.blocks() == 1) stage(0);
  }

  void start_block(const Index& block) const {
    if (!is_in_place_ && footprint_.blocks() > 1) stage(block);
  }

  Register element(const Index& block, const Bindings& k, const Bindings& row) const {
    if (!is_in_place_) return staged_element(offset_of(k, row) - footprint_.start_of(block));
    const int memory = task_.evaluator.memory_of(term_.parameter);
    const Index offset = term_.index.substitute(k).substitute(task_.point_at(row).positions);
    if (!words_) return builder_.load(memory, offset);
    const Index elements = offset.substitute({words_->within, lane(words_->instruction->k)});
    return as_words(builder_.load(memory, elements), term_.dtype);
  }

  /// Along M, from `row` on.
  core::Vector<Register> vectors(const Bindings& k, const Bindings& row, std::int64_t count) const {
    return load_vectors(builder_, staged_, offset_of(k, row), count, lanes_);
  }

 private:
  Index offset_of(const Bindings& k, const Bindings& row) const {
    return footprint_.offset().substitute(k).substitute(row);
  }

  void stage(const Index& block) const {
    const auto keep = [&](const Index& offset, Register value) {
      if (odd_bytes_ < 0) return builder_.store(staged_, offset, value);
      builder_.store(staged_, offset, even_bytes(value, term_.dtype));
      builder_.store(odd_bytes_, offset, even_bytes(value >> 8, term_.dtype));
    };
    footprint_.stage(task_.evaluator, keep, task_.corner, block);
  }

  Register staged_element(const Index& offset) const {
    if (odd_bytes_ < 0) return builder_.load(staged_, offset);
    const Register even = broadcast(builder_.load(staged_, offset), task_.micro.lanes);
    return join_lanes(even, broadcast(builder_.load(odd_bytes_, offset), task_.micro.lanes));
  }

  bool can_read_in_place() const {
    constexpr std::int64_t most_n = 256;
    if (splits_bytes(task_.kernel)) return false;

    if (term_.kind != fuse::Term::Kind::load || !term_.mask.always()) return false;
    if (words_ ? term_.index.stride(words_->within) != 1 : term_.dtype != task_.dtype) return false;
    const std::int64_t in_word = words_ ? words_->instruction->k : 1;
    const std::optional<std::int64_t> pitch = term_.index.stride(task_.contraction.m[task_.micro.axis]);
    const bool is_few = builder_.target().is_dynamic || task_.tile.panels * task_.micro.nr() <= most_n;
    return term_.index.stride(task_.contraction.k.back()) == in_word && pitch &&
           (*pitch / in_word % builder_.target().cpu_costs->aliased_pitch != 0 || task_.micro.mr <= 6) && is_few;
  }

  const Task& task_;
  Builder& builder_ = task_.builder;
  const std::optional<fuse::Interleaving>& words_ = task_.contraction.interleaving;
  const fuse::Term& term_ = task_.kernel.terms[words_ ? words_->elements : task_.contraction.a];
  const int lanes_ = builder_.target().lanes(task_.dtype);
  const Footprint& footprint_;
  const bool is_in_place_;
  int staged_ = 0;
  int odd_bytes_ = -1;  // if there are any, `staged_` has the even ones
};

/// Reads B's packed panels. Of a compressed B, it first expands each block into scratch memory.
class BLoader {
 public:
  BLoader(const Task& task, const KLoop& k_loop) : task_(task), k_loop_(k_loop) {
    if (is_compressed_) expanded_ = builder_.scratch(task.dtype, k_loop.steps() * micro_.nr());
  }

  /// Only the last panel's loads are masked, since a masked load of bytes is slow.
  void start_block(const Index& first_n, const Index& block) const {
    if (!is_compressed_) return;
    const Index spare = task_.n.extent - micro_.nr() - first_n;
    builder_.when(Mask().require_nonnegative(spare), [&] { expand(first_n, block, true); });
    builder_.when(Mask().require_nonnegative(-1 - spare), [&] { expand(first_n, block, false); });
  }

  /// A row of the panel, for a micro-tile that follows so many of the task's rows.
  core::Vector<Register> vectors(const Index& first_n, const Bindings& k, const Index& step,
                                 const Index& rows_done) const {
    if (is_compressed_) return load_vectors(builder_, expanded_, step * micro_.nr(), micro_.vectors, micro_.lanes);
    return load_packed_step(builder_, task_.evaluator.memory_of(term_.parameter), offset_of(first_n, k), micro_,
                            k_loop_.steps(), step, volume(task_.tile.m), rows_done);
  }

  Register element(const Index& first_n, const Bindings& k, std::int64_t column) const {
    return builder_.load(task_.evaluator.memory_of(term_.parameter), offset_of(first_n, k) + column);
  }

 private:
  /// Narrow floats that serve only a few rows are widened as they are loaded.
  fuse::TermId loaded_term() const {
    constexpr std::int64_t few_rows = 32;
    const fuse::TermId b = task_.contraction.b;
    const bool is_few = volume(task_.tile.m) <= few_rows && !builder_.target().is_dynamic;
    const std::optional<fuse::TermId> narrow = is_few ? fuse::narrow_operand(task_.kernel, b) : std::nullopt;
    const bool is_plain = narrow && is_map(task_.kernel.terms[b], MapOp::cast) && task_.dtype == DType::f32;
    return is_plain ? *narrow : b;
  }

  Index offset_of(const Index& first_n, const Bindings& k) const {
    return term_.index.substitute({task_.n, first_n}).substitute(k).substitute(task_.corner.positions);
  }

  void expand(const Index& first_n, const Index& block, bool is_whole) const {
    const auto expand_step = [&](const Bindings& k, const Index& step) {
      for (std::int64_t vector = 0; vector < micro_.vectors; ++vector) {
        const Index column = vector * micro_.lanes + lane(micro_.lanes);
        const Index position = first_n + column;
        const Point point = task_.corner.at(task_.n, position, is_whole ? 0 : task_.n.extent - 1 - position);
        builder_.store(expanded_, step * micro_.nr() + column,
                       task_.evaluator.value(task_.contraction.b, point.with(task_.contraction.k, k)));
      }
    };
    k_loop_.for_each_step(block, nullptr, [] {}, expand_step);
  }

  const Task& task_;
  Builder& builder_ = task_.builder;
  const MicroTile& micro_ = task_.micro;
  const KLoop& k_loop_;
  const fuse::Term& term_ = task_.kernel.terms[loaded_term()];
  const bool is_compressed_ = term_.kind != fuse::Term::Kind::load;
  int expanded_ = 0;
};

}  // namespace smelt::schedule::cpu

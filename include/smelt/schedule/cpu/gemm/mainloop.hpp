// The main loops of a GEMM on a CPU, each for one panel of N.
#pragma once

#include <algorithm>

#include "smelt/schedule/cpu/gemm/cut_line.hpp"
#include "smelt/schedule/cpu/gemm/epilogue.hpp"
#include "smelt/schedule/cpu/gemm/tile_loaders.hpp"

namespace smelt::schedule::cpu {

/// With the lanes along N:
///
///   for each block of K:                       the panel's block stays in the first-level cache
///     for each micro-tile of M:                accumulators += broadcast(A) * vectors of B, from zero
///   run the epilogue                           after each micro-tile, unless it transposes
class Mainloop {
 public:
  Mainloop(const Task& task, const KLoop& k_loop, const ALoader& a, const BLoader& b, const Epilogue& epilogue)
      : task_(task), k_loop_(k_loop), a_(a), b_(b), epilogue_(epilogue) {}

  void run_panel(const Index& first_n) const {
    builder_.loop(k_loop_.blocks(), [&](const Index& block) { multiply_block(first_n, block); });
    if (epilogue_.transposes()) epilogue_.finish_panel(first_n);
  }

 private:
  void multiply_block(const Index& first_n, const Index& block) const {
    b_.start_block(first_n, block);
    a_.start_block(block);
    task_.for_each_line(micro_.axis, micro_.axis + 1, [&](const Bindings& line) {
      const auto multiply = [&](const Index& first_m, std::int64_t height) {
        multiply_micro_tile(first_n, block, line, first_m, height);
      };
      const auto finish = [&](const Index& first_m, const Index& height) {
        if (epilogue_.transposes()) return;
        builder_.when(Mask().require_nonnegative(block + 1 - k_loop_.blocks()), [&] {
          builder_.loop(height, [&](const Index& row) {
            const Index position = builder_.place(first_m + row, along_.extent);
            epilogue_.finish_row(first_n, Bindings(line).bind(along_, position), kept_as(line, first_m, row));
          });
        });
      };
      line_.for_each_tile(multiply, finish, idle_rows(block, line));
    });
  }

  /// The first block multiplies all rows, since it starts their sums.
  std::optional<CutLine::IdleRows> idle_rows(const Index& block, const Bindings& line) const {
    if (!k_loop_.has_idle_rows() || k_loop_.blocks() == 1) return std::nullopt;
    const auto is_idle = [&](bool is_last) {
      return builder_.let(graph::min(k_loop_.is_idle(is_last, block, line), block), 2);
    };
    return CutLine::IdleRows{is_idle(false), is_idle(true)};
  }

  /// Micro-tiles that are finished at once all keep their accumulators in one place.
  Bindings kept_as(const Bindings& line, const Index& first_m, const Index& row) const {
    if (!epilogue_.transposes() && k_loop_.blocks() == 1) return {task_.tile.m.back(), row};
    return Bindings(line).bind(along_, first_m + row);
  }

  void multiply_micro_tile(const Index& first_n, const Index& block, const Bindings& line, const Index& first_m,
                           std::int64_t height) const {
    const auto row_at = [&](std::int64_t row) { return Bindings(line).bind(along_, first_m + row); };
    Variables in_turn = task_.tile.m;
    std::rotate(in_turn.begin() + micro_.axis, in_turn.begin() + micro_.axis + 1, in_turn.end());
    const Index rows_done = ordinal(in_turn, row_at(0));

    const AccumulatorTile accumulators = task_.accumulators(fuse::Operand::a, micro_.lanes, height, micro_.vectors);
    const auto place = [&](std::int64_t row, std::int64_t vector) {
      return epilogue_.place_of(kept_as(line, first_m, row), vector);
    };
    const auto keep = [&] { accumulators.store(epilogue_.memory, place); };
    const auto end_chain = [&] { accumulators.move_to(epilogue_.memory, place); };
    const Mask is_first = Mask().require_nonnegative(block * -1);
    if (k_loop_.is_deep()) builder_.when(is_first, keep);
    k_loop_.for_each_step(block, &line, end_chain, [&](const Bindings& k, const Index& step) {
      accumulators.add_products([&](std::int64_t row) { return a_.element(block, k, row_at(row)); },
                                b_.vectors(first_n, k, step, rows_done));
    });
    if (!k_loop_.is_deep()) builder_.when(is_first, keep, end_chain);
  }

  const Task& task_;
  Builder& builder_ = task_.builder;
  const MicroTile& micro_ = task_.micro;
  const KLoop& k_loop_;
  const ALoader& a_;
  const BLoader& b_;
  const Epilogue& epilogue_;
  const Variable along_ = task_.along();
  const CutLine line_{builder_, task_.spans[micro_.axis], along_.extent, micro_.mr};
};

/// With the lanes along M, for a result that lies that way, as an NCHW image does. It needs no transposition, and a
/// small N leaves no lane idle.
///
///   for each line of M, and a few vectors of it:
///     accumulators += vectors of A * broadcast(B), over all of K
///     run the epilogue
class PlanarMainloop {
 public:
  PlanarMainloop(const Task& task, const KLoop& k_loop, const ALoader& a, const BLoader& b,
                 const PlanarEpilogue& epilogue)
      : task_(task), k_loop_(k_loop), a_(a), b_(b), epilogue_(epilogue) {}

  void run_panel(const Index& first_n) const {
    const std::size_t axes = task_.tile.m.size();
    task_.for_each_line(axes - 1, axes, [&](const Bindings& line) {
      line_.for_each_tile(
          [&](const Index& first, std::int64_t count) { multiply(first_n, line, first, count); },
          [&](const Index& first, const Index& count) { epilogue_.finish(first_n, line, first, count); });
    });
  }

 private:
  void multiply(const Index& first_n, const Bindings& line, const Index& first_vector, std::int64_t vectors) const {
    const Bindings row = Bindings(line).bind(along_, first_vector * lanes_);
    const AccumulatorTile accumulators = task_.accumulators(fuse::Operand::b, lanes_, task_.micro.nr(), vectors);
    const auto place = [&](std::int64_t column, std::int64_t vector) { return epilogue_.place_of(column, vector); };
    const auto end_chain = [&] { accumulators.move_to(epilogue_.memory, place); };
    if (k_loop_.is_deep()) accumulators.store(epilogue_.memory, place);
    k_loop_.for_each_step(0, &line, end_chain, [&](const Bindings& k, const Index&) {
      accumulators.add_products([&](std::int64_t column) { return b_.element(first_n, k, column); },
                                a_.vectors(k, row, vectors));
    });
    if (!k_loop_.is_deep()) accumulators.store(epilogue_.memory, place);
  }

  const Task& task_;
  Builder& builder_ = task_.builder;
  const KLoop& k_loop_;
  const ALoader& a_;
  const BLoader& b_;
  const PlanarEpilogue& epilogue_;
  const Variable along_ = task_.along();
  const int lanes_ = builder_.target().lanes(task_.dtype);
  const std::int64_t vectors_ = core::ceil_div(along_.extent, lanes_);
  const Span span_{builder_, task_.spans.back().first / along_.extent, vectors_,
                   core::ceil_div(task_.contraction.m.back().extent, lanes_)};
  const CutLine line_{builder_, span_, vectors_, task_.micro.mr / lanes_};
};

}  // namespace smelt::schedule::cpu

// Tiles in a task's scratch memory: filling one from a term, and multiplying two.
#pragma once

#include "smelt/schedule/accumulator_tile.hpp"
#include "smelt/schedule/cpu/gemm/tile_sizes.hpp"
#include "smelt/schedule/cpu/scratch.hpp"
#include "smelt/schedule/nested.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

/// Lines of whole vectors.
struct ScratchTile {
  int memory = -1;
  std::int64_t lines = 1;
  std::int64_t pitch = 0;
  Index origin = 0;
  bool holds_words = false;  // each of two bf16s that are neighbours along a sum

  Index at(const Index& line, const Index& position) const { return origin + line * pitch + position; }
  /// One of several that follow each other.
  ScratchTile part(const Index& which) const { return {memory, lines, pitch, which * (lines * pitch), holds_words}; }
};

/// Whether the lanes had better run along `axis` than along `other` when they compute a term.
inline bool runs_along(const fuse::Kernel& kernel, fuse::TermId id, Variable axis, Variable other) {
  int votes = 0;
  for (const fuse::TermId each : kernel.needed_by({id})) {
    const fuse::Term& term = kernel.terms[each];
    const auto step = [&](Variable along) { return std::abs(fuse::first_step(term.index, along)); };
    if (term.reads_memory()) votes += (step(other) > 1 ? 1 : 0) - (step(axis) > 1 ? 1 : 0);
    if (term.kind == fuse::Term::Kind::random) votes += (step(axis) == 1 ? 1 : 0) - (step(other) == 1 ? 1 : 0);
  }
  return votes > 0;
}

class TileWriter {
 public:
  /// Gives a vector or an element for a step along the depth.
  using Element = core::FunctionRef<Register(const Index& line, const Index& step)>;
  /// Takes the vectors at one position of some lines in a row.
  using Finisher =
      core::FunctionRef<void(const Index& line, const Index& position, const core::Vector<Register>& sums)>;

  TileWriter(Evaluator& evaluator, Type vector)
      : evaluator_(evaluator), vector_(vector), square_(allocate(vector.lanes, vector.lanes)) {}

  /// It has room for whole squares of vectors, and for so many `copies`.
  ScratchTile allocate(std::int64_t lines, std::int64_t width, std::int64_t copies = 1) {
    const std::int64_t pitch = uncrowded(core::round_up(width, lanes()), lanes(), *builder_.target().cpu_costs);
    lines = core::round_up(lines, lanes());
    return {builder_.scratch(vector_.dtype, copies * lines * pitch), lines, pitch};
  }

  /// For the `pair_lines` or the `pair_positions` of another tile.
  ScratchTile allocate_words(std::int64_t lines, std::int64_t width, std::int64_t copies = 1) {
    const std::int64_t pitch = core::round_up(width, lanes());
    return {builder_.scratch(DType::i32, copies * lines * pitch), lines, pitch, 0, true};
  }

  /// Makes a line of words from each two lines of bf16 values. An odd line out is paired with zeros.
  void pair_lines(const ScratchTile& from, const Index& lines, const Index& width, const ScratchTile& words) {
    builder_.loop((lines + 1) / 2, [&](const Index& pair) {
      for_each_vector(width, [&](const Index& position) {
        const Register low = load(from, pair * 2, position);
        const Register high = load(from, pair * 2 + 1, position);
        const Mask has_both = Mask().require_nonnegative(lines - pair * 2 - 2);
        store_pair(words, pair, position, low, has_both.always() ? high : select(builder_.holds(has_both), high, 0));
      });
    });
  }

  void store_pair(const ScratchTile& words, const Index& pair, const Index& position, Register low, Register high) {
    builder_.store(words.memory, words.at(pair, position), words_of(broadcast(low, lanes()), broadcast(high, lanes())));
  }

  /// Makes a word from each two neighbours in a line of bf16 values, whose width is even.
  void pair_positions(const ScratchTile& from, const Index& lines, std::int64_t width, const ScratchTile& words) {
    core::Vector<int> high_halves;
    for (int each = 0; each < lanes(); ++each) high_halves.push_back(2 * each + 1);
    builder_.loop(lines, [&](const Index& line) {
      builder_.loop(core::ceil_div(width, lanes()), [&](const Index& vector) {
        const Register halves = bitcast(load(from, line, vector * lanes() + lane(lanes())), DType::bf16);
        builder_.store(words.memory, words.at(line, vector * (lanes() / 2) + lane(lanes() / 2)),
                       bitcast(pick_lanes(halves, halves, high_halves), DType::i32));
      });
    });
  }

  ScratchTile allocate_line(std::int64_t width, std::int64_t copies = 1) {
    return {builder_.scratch(vector_.dtype, copies * width), 1, width};
  }

  Register load(const ScratchTile& tile, const Index& line, const Index& position) {
    return builder_.load(tile.memory, tile.at(line, position));
  }

  void store(const ScratchTile& tile, const Index& line, const Index& position, Register value) {
    builder_.store(tile.memory, tile.at(line, position), broadcast(cast(value, vector_.dtype), lanes()));
  }

  /// Visits the vectors that cover so many positions.
  void for_each_vector(const Index& count, Builder::LoopBody visit) {
    builder_.loop((count + (lanes() - 1)) / lanes(),
                  [&](const Index& vector) { visit(vector * lanes() + lane(lanes())); });
  }

  void fill(const ScratchTile& tile, core::Number number) {
    const Register value = literal(builder_, vector_, number);
    for_each_vector(builder_.size(tile.lines * tile.pitch), [&](const Index& at) { store(tile, 0, at, value); });
  }

  /// The point with a stretch's axis at a position in it. Lanes past the end of the axis are masked.
  Point at(const Point& point, const Stretch& stretch, const Index& position) {
    const Variable axis = stretch.axis;
    if (!position.depends_on(lane(1))) return point.at(axis, builder_.place(stretch.first + position, axis.extent), 0);
    if (axis.extent % lanes() != 0 || (builder_.target().is_dynamic && !stretch.count.is_constant())) {
      return point.at(axis, stretch.first + position, stretch.count - 1 - position);
    }
    const Index vector = builder_.let((stretch.first + position) / lanes(), axis.extent / lanes());
    return point.at(axis, vector * lanes() + lane(lanes()), 0);
  }

  /// Evaluates a term into a tile, with a line for each position of `down`.
  void stage(fuse::TermId term, const Point& point, const Stretch& down, const Stretch& across,
             const ScratchTile& tile) {
    if (!runs_along(evaluator_.kernel, term, down.axis, across.axis)) {
      return builder_.loop(down.count, [&](const Index& line) {
        const Point on_line = at(point, down, line);
        for_each_vector(across.count, [&](const Index& position) {
          store(tile, line, position, evaluator_.value(term, at(on_line, across, position)));
        });
      });
    }
    for_each_square(across.count, down.count, [&](const Index& position, const Index& line) {
      const Point on_lines = at(point, down, line + lane(lanes()));
      const auto stage_line = [&](const Index& step) {
        // The lanes past the end get the last position's values, which are as good as any.
        const Point place = at(on_lines, across, graph::min(position + step, across.count - 1));
        store(square_, step, lane(lanes()), evaluator_.value(term, place));
      };
      builder_.loop(lanes(), stage_line, Builder::Unrolling::never);
      copy_transposed(square_, 0, 0, tile, line, position);
    });
  }

  void transpose(const ScratchTile& from, const Index& lines, const Index& width, const ScratchTile& to) {
    for_each_square(lines, width, [&](const Index& line, const Index& position) {
      copy_transposed(from, line, position, to, position, line);
    });
  }

  /// Gives `finish` each sum over the `depth` of broadcast elements times vectors, for some lines of a width. Those
  /// may be `in_words`, each of which serves for two of the depth.
  void multiply(const Stretch& lines, const Stretch& width, const Index& depth, bool in_words, Element element,
                Element vector, Finisher finish) {
    const MatrixInstruction& instruction = *builder_.target().matrix_instruction(
        in_words ? MatrixInstruction::Kind::dot : MatrixInstruction::Kind::fma, in_words ? DType::bf16 : vector_.dtype);
    const Index steps = (depth + (instruction.k - 1)) / instruction.k;
    const auto multiply_vectors = [&](std::int64_t vectors) {
      const int most = builder_.target().vector_registers / 8;
      for_each_piece(vectors, vectors == most + 1 ? vectors : balanced(vectors, most), vectors,
                     [&](const Index& first, std::int64_t across) {
                       multiply_panel(instruction, lines, first * lanes(), across, steps, element, vector, finish);
                     });
    };
    // The last piece of a side has code of its own.
    const std::int64_t whole = core::ceil_div(width.most, lanes());
    const std::int64_t last = core::ceil_div(width.axis.extent % width.most, lanes());
    if (last == 0 || last == whole || builder_.target().is_dynamic) return multiply_vectors(whole);
    builder_.when(
        Mask().require_nonnegative(width.count - width.most), [&] { multiply_vectors(whole); },
        [&] { multiply_vectors(last); });
  }

  int lanes() const { return vector_.lanes; }

 private:
  /// Values that have only just been widened are interleaved as they were.
  Register words_of(Register low, Register high) const {
    const std::optional<Register> first = source_of_cast(low, DType::bf16);
    const std::optional<Register> second = source_of_cast(high, DType::bf16);
    if (!first || !second) return (bitcast(low, DType::i32) >> 16) | (bitcast(high, DType::i32) & -0x10000);
    core::Vector<int> zip;
    for (int each = 0; each < 2 * lanes(); ++each) zip.push_back(each / 2 + each % 2 * lanes());
    return bitcast(pick_lanes(*first, *second, zip), DType::i32);
  }

  void multiply_panel(const MatrixInstruction& instruction, const Stretch& lines, const Index& first,
                      std::int64_t across, const Index& depth, Element element, Element vector, Finisher finish) {
    const std::int64_t tallest = tallest_block(builder_.target(), static_cast<int>(across)).broadcasts;
    const auto position = [&](std::int64_t which) { return first + which * lanes() + lane(lanes()); };
    for_each_piece(lines.most, balanced(lines.most, tallest), lines.count,
                   [&](const Index& first_line, std::int64_t down) {
                     const AccumulatorTile sums(builder_, instruction, false, vector_, down, across);
                     builder_.loop(depth, [&](const Index& step) {
                       core::Vector<Register> row;
                       for (std::int64_t which = 0; which < across; ++which)
                         row.push_back(vector(position(which), step));
                       sums.add_products([&](std::int64_t line) { return element(first_line + line, step); }, row);
                     });
                     for (std::int64_t which = 0; which < across; ++which) {
                       core::Vector<Register> column;
                       for (std::int64_t line = 0; line < down; ++line) column.push_back(sums.at(line, which).get());
                       finish(first_line, position(which), column);
                     }
                   });
  }

  /// Cuts `extent` into pieces of `length` and a shorter one, and visits those that start before `needed`.
  void for_each_piece(std::int64_t extent, std::int64_t length, const Index& needed,
                      core::FunctionRef<void(const Index& first, std::int64_t length)> visit) {
    const std::int64_t whole = extent / length;
    builder_.loop(
        graph::min(whole, (needed + (length - 1)) / length), [&](const Index& piece) { visit(piece * length, length); },
        Builder::Unrolling::never);
    if (extent % length == 0) return;
    builder_.when(Mask().require_nonnegative(needed - whole * length - 1),
                  [&] { visit(whole * length, extent % length); });
  }

  void for_each_square(const Index& lines, const Index& width,
                       core::FunctionRef<void(const Index& line, const Index& position)> visit) {
    const auto in_steps = [&](const Index& count, Builder::LoopBody take) {
      builder_.loop((count + (lanes() - 1)) / lanes(), [&](const Index& step) { take(step * lanes()); },
                    Builder::Unrolling::never);
    };
    in_steps(lines, [&](const Index& line) { in_steps(width, [&](const Index& position) { visit(line, position); }); });
  }

  void copy_transposed(const ScratchTile& from, const Index& from_line, const Index& from_position,
                       const ScratchTile& to, const Index& line, const Index& position) {
    const core::Vector<Register> columns =
        load_transposed(builder_, from.memory, from.at(from_line, from_position), from.pitch, lanes());
    for (int which = 0; which < lanes(); ++which) store(to, line + which, position + lane(lanes()), columns[which]);
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  Type vector_;
  ScratchTile square_;
};

}  // namespace smelt::schedule::cpu

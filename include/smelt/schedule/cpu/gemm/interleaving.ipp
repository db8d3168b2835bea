#pragma once

#include <algorithm>

#include "smelt/fuse/contraction.hpp"
#include "smelt/fuse/padding.hpp"
#include "smelt/schedule/cpu/gemm/interleaving.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::cpu {

SMELT_INLINE const MatrixInstruction* instruction_for_words(const fuse::Kernel& kernel, const fuse::Stage& stage,
                                                            const Target& target) {
  const core::Vector<fuse::TermId>& operands = kernel.terms[stage.value].operands;
  const std::optional<fuse::TermId> a = fuse::narrow_operand(kernel, operands.front());
  const std::optional<fuse::TermId> b = fuse::narrow_operand(kernel, operands.back());
  if (!a || !b) return nullptr;
  const auto find = [&](fuse::TermId first, fuse::TermId second) {
    return target.matrix_instruction(MatrixInstruction::Kind::dot, kernel.terms[first].dtype,
                                     kernel.terms[second].dtype);
  };
  const MatrixInstruction* in_order = find(*a, *b);
  return in_order != nullptr ? in_order : find(*b, *a);
}

SMELT_INLINE const MatrixInstruction* instruction_for_words(const fuse::Kernel& kernel, const Target& target) {
  const bool stays_compressed = kernel.contraction && compressed_source(kernel, kernel.contraction->b);
  const bool multiplies = kernel.contraction || kernel.family == fuse::Family::nested;
  return multiplies && !stays_compressed ? instruction_for_words(kernel, kernel.stages[0], target) : nullptr;
}

/// The axis of K that is padded least. Along a window's taps, words would be staged once for each tap.
inline Variable axis_to_interleave(const fuse::Kernel& kernel, int in_word) {
  const fuse::Contraction& contraction = *kernel.contraction;
  const core::Vector<Sliding> windows = windows_in(kernel, contraction.a, contraction.m, contraction.k);
  const fuse::Term* source = source_of(kernel, contraction.a);
  return std::ranges::min(contraction.k, {}, [&](Variable axis) {
    const bool is_tap = std::ranges::count(windows, axis, &Sliding::tap) > 0;
    const bool is_contiguous = source != nullptr && source->index.stride(axis) == 1;
    return static_cast<double>(core::round_up(axis.extent, in_word)) / static_cast<double>(axis.extent) *
           (is_tap ? 1.5 : 1) * (is_contiguous ? 1 : 1.1);
  });
}

/// Adds a copy of a term, in which a variable has a value.
inline fuse::TermId copy_at(fuse::Kernel& kernel, fuse::TermId root, const Bindings& place) {
  core::Vector<fuse::TermId> copies(kernel.terms.size());
  for (const fuse::TermId id : kernel.needed_by({root})) {
    fuse::Term term = kernel.terms[id];
    for (fuse::TermId& operand : term.operands) operand = copies[operand];
    term.index = term.index.substitute(place);
    term.mask = term.mask.substitute(place);
    copies[id] = kernel.find_or_add(std::move(term));
  }
  return copies[root];
}

/// Adds the word of a term's elements at each position `within` it, the first in the low bits.
inline fuse::TermId add_word(fuse::Kernel& kernel, fuse::TermId elements, Variable within) {
  const auto with = [&](MapOp op, fuse::TermId bits, std::int64_t number) {
    const fuse::TermId literal = kernel.find_or_add({.dtype = DType::i32, .number = {0, number}});
    return kernel.add_map(op, DType::i32, {bits, literal});
  };
  fuse::TermId word = -1;
  for (int position = 0; position < within.extent; ++position) {
    fuse::TermId part = copy_at(kernel, elements, {within, position});
    if (core::is_byte(kernel.terms[part].dtype)) {
      part = kernel.add_map(MapOp::cast, DType::i32, {kernel.add_map(MapOp::cast, DType::u8, {part})});
      part = with(MapOp::shift_left, part, 8 * position);
    } else {
      part = kernel.add_map(MapOp::bits, DType::i32, {part});
      if (position == 0) part = with(MapOp::logical_and, with(MapOp::shift_right, part, 16), 0xFFFF);
    }
    word = position == 0 ? part : kernel.add_map(MapOp::logical_or, DType::i32, {word, part});
  }
  return word;
}

SMELT_INLINE fuse::Kernel interleaved(fuse::Kernel kernel, const Target& target) {
  const MatrixInstruction* instruction = instruction_for_words(kernel, target);
  if (instruction == nullptr) return kernel;
  fuse::Contraction& contraction = *kernel.contraction;
  const Variable axis = axis_to_interleave(kernel, instruction->k);
  const auto narrowed = [&](fuse::TermId operand) {
    const fuse::TermId narrow = fuse::narrow_operand(kernel, operand).value();
    const bool is_padded = !is_map(kernel.terms[operand], MapOp::cast);
    return is_padded ? kernel.add_map(MapOp::cast, kernel.terms[narrow].dtype, {operand}) : narrow;
  };
  fuse::Interleaving words{instruction};
  const Mask counts = fuse::where_not(kernel, contraction.a, {});
  for (const Index& condition : counts.conditions()) {
    if (!condition.depends_on(axis)) words.counts.require_nonnegative(condition);
  }
  const fuse::TermId narrow_a = narrowed(contraction.a);
  set_operands(kernel, narrow_a, narrowed(contraction.b));
  words.swaps_operands = kernel.terms[narrow_a].dtype != instruction->operands;

  core::erase(contraction.k, axis);
  contraction.k.push_back(axis);
  if (axis.extent % instruction->k != 0) pad_k(kernel, core::round_up(axis.extent, instruction->k));
  words.words = kernel.new_variable(contraction.k.back().extent / instruction->k);
  words.within = kernel.new_variable(instruction->k);
  kernel.substitute({std::exchange(contraction.k.back(), words.words), words.words * instruction->k + words.within});
  kernel.stages[0].axes = contraction.k;
  words.elements = contraction.a;
  const fuse::TermId a = add_word(kernel, contraction.a, words.within);
  set_operands(kernel, a, add_word(kernel, contraction.b, words.within));
  contraction.interleaving = std::move(words);
  return kernel;
}

SMELT_INLINE bool has_whole_words(const fuse::Kernel& kernel) {
  const fuse::Interleaving& words = kernel.contraction->interleaving.value();
  const fuse::Term* source = source_of(kernel, words.elements);
  return source != nullptr && source->index.stride(words.within) == 1;
}

SMELT_INLINE Register words_of_a(Evaluator& evaluator, const Point& point) {
  const fuse::Contraction& contraction = *evaluator.kernel.contraction;
  const fuse::Interleaving& words = contraction.interleaving.value();
  const Index position = Index(words.words).substitute(point.positions);
  const auto moves = [&](Variable axis) {
    return axis != words.words && Index(axis).substitute(point.positions).depends_on(lane(1));
  };
  if (position.stride(lane(1)) != 1 || std::ranges::any_of(contraction.m, moves) || !has_whole_words(evaluator.kernel))
    return evaluator.value(contraction.a, point);

  const int in_word = words.instruction->k;
  const int lanes = ir::lanes_of(position) * in_word;
  const Index within = lane(lanes) % in_word;
  const Bindings widened(lane(1), lane(lanes) / in_word);
  Point wide = point;
  wide.positions.bind(words.words, position.substitute(widened)).bind(words.within, within);
  for (Point::Guard& guard : wide.guards) {
    if (guard.room.depends_on(lane(1))) guard.room = (guard.room.substitute(widened) + 1) * in_word - 1 - within;
  }
  return as_words(broadcast(evaluator.value(words.elements, wide), lanes),
                  evaluator.kernel.terms[words.elements].dtype);
}

}  // namespace smelt::schedule::cpu

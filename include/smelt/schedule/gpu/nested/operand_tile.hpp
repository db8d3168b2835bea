// The lines of a nested kernel's operand that a block has in shared memory, one for each of its rows or columns.
#pragma once

#include "smelt/schedule/gpu/gemm/gemm.hpp"
#include "smelt/schedule/gpu/gemm/swizzled_tile.hpp"
#include "smelt/schedule/gpu/nested/nest_operand.hpp"

namespace smelt::schedule::gpu {

class OperandTile {
 public:
  /// What all of a kernel's tiles have in common.
  struct Format {
    DType dtype = DType::f32;
    std::int64_t multiple = 1;  // to which a line is padded with zeros
    bool is_staged = true;      // or else it is too large, and is computed wherever it is read

    /// A swizzle takes a power of two of chunks, or a multiple of eight.
    std::int64_t pitch(std::int64_t extent) const {
      const std::int64_t padded = core::round_up(extent, multiple);
      const std::int64_t banks = 128 / size_of(dtype);
      return padded < banks ? core::round_up_to_power_of_two(padded) : core::round_up(padded, banks);
    }
  };

  OperandTile(Evaluator& evaluator, const Format& format, const NestOperand& operand, std::int64_t lines, int copies)
      : length(core::round_up(operand.along.extent, format.multiple)),
        evaluator_(&evaluator),
        operand_(operand),
        dtype_(format.dtype),
        chunk_(evaluator.builder.target().lanes(format.dtype)) {
    if (format.is_staged)
      shared.emplace(evaluator.builder, dtype_, lines, format.pitch(operand.along.extent), 1, copies);
  }

  /// Fills a copy, or starts the asynchronous copies that will.
  void fill(const TileLines& lines, const Index& thread) const {
    if (!shared) return;
    Builder& builder = evaluator_->builder;
    const fuse::Kernel& kernel = evaluator_->kernel;
    const std::optional<fuse::Term> load = plain_load(kernel, operand_.term, dtype_);
    const bool copies =
        load && builder.target().has(Feature::cp_async) && reads_vectors(kernel, *load, operand_.along, chunk_, true);
    const std::int64_t chunks_a_line = length / chunk_;
    const std::int64_t chunks = shared->lines() * chunks_a_line;
    const auto fill_chunk = [&](const Index& which) {
      const Index line = which / chunks_a_line;
      const Index element = which % chunks_a_line * chunk_;
      const Index place = shared->offset(line, element, lines.copy);
      builder.when(Mask().require_within(which, chunks), [&] {
        if (!copies) return builder.store(shared->memory, place + lane(chunk_), compute(lines, line, element));
        const Point point = operand_.point_at(lines, line, element, chunk_);
        Request source = evaluator_->locate(*load, point);
        source.mask.require(point.within({operand_.side, operand_.along}));
        builder.cp_async(shared->memory, place, evaluator_->memory_of(load->parameter), source.offset, source.mask);
      });
    };
    // Each copy that is written out keeps its addresses in registers.
    constexpr std::int64_t most_unrolled = 4;
    const std::int64_t threads = thread.range().size();
    const std::int64_t turns = core::ceil_div(chunks, threads);
    const auto take_turn = [&](const Index& turn) { fill_chunk(turn * threads + thread); };
    if (!copies || turns > most_unrolled) return builder.loop(turns, take_turn, Builder::Unrolling::never);
    for (std::int64_t turn = 0; turn < turns; ++turn) take_turn(turn);
  }

  /// The 16 bytes of a line from `element` on.
  Register read(const TileLines& lines, const Index& line, const Index& element) const {
    if (!shared) return compute(lines, line, element);
    return evaluator_->builder.load(shared->memory, shared->offset(line, element, lines.copy) + lane(chunk_));
  }

  std::int64_t length;
  std::optional<SwizzledTile> shared;

 private:
  Register compute(const TileLines& lines, const Index& line, const Index& element) const {
    return operand_.compute(*evaluator_, operand_.point_at(lines, line, element, chunk_), chunk_);
  }

  Evaluator* evaluator_;
  NestOperand operand_;
  DType dtype_;
  int chunk_;
};

}  // namespace smelt::schedule::gpu

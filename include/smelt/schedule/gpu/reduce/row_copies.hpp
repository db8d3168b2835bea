// Keeps a block's rows in shared memory. That serves rows too long for registers, which are then still read once, and
// rows of an odd length, which then still move in vectors of 16 bytes.
#pragma once

#include "smelt/schedule/evaluator.hpp"

namespace smelt::schedule::gpu {

/// Whether every access to a parameter, but for samples, sees it as aligned rows of `length` that lie back to back.
inline bool holds_plain_rows(const fuse::Kernel& kernel, int parameter, std::int64_t length, const Target& target) {
  if (kernel.parameters[parameter].alignment < target.vector_bytes) return false;
  bool has_rows = false;
  for (const fuse::Stage& stage : kernel.stages) {
    const auto is_plain = [&](const Index& offset) {
      has_rows = true;
      return volume(stage.axes) == length && offset == flatten(kernel.outer) * length + flatten(stage.axes);
    };
    for (const fuse::TermId id : kernel.needed_by(stage)) {
      const fuse::Term& term = kernel.terms[id];
      if (!term.reads_memory() || term.parameter != parameter || is_row_sample(kernel, term)) continue;
      if (term.kind != fuse::Term::Kind::load || !is_plain(term.index) || !term.mask.always()) return false;
    }
    for (const fuse::Store& store : stage.stores) {
      if (store.parameter == parameter && !is_plain(store.offset)) return false;
    }
  }
  return has_rows;
}

/// A range of a parameter's elements, and the scratch memory that stands in for it.
class RowCopy {
 public:
  /// The scratch starts on the vector that holds the range's first element, so it may need one more.
  static std::int64_t bytes_for(std::int64_t elements, DType dtype) {
    return core::round_up(elements * size_of(dtype) + 32, 128);
  }

  RowCopy(Evaluator& evaluator, int parameter, const Index& first, std::int64_t count, std::int64_t limit)
      : evaluator_(evaluator),
        parameter_(parameter),
        dtype_(evaluator.kernel.parameters[parameter].dtype),
        scratch_(builder_.scratch(dtype_, bytes_for(count, dtype_) / size_of(dtype_))),
        first_(first),
        count_(count),
        limit_(limit) {
    evaluator.redirect(parameter, scratch_, origin_);
  }

  void load(const Index& thread) {
    const int source = evaluator_.memory_of(parameter_);
    const bool is_async = builder_.target().has(Feature::cp_async);
    for_each_piece(thread, [&](const Index& offset, bool is_vector) {
      if (is_vector && is_async)
        return builder_.cp_async(scratch_, offset - lane(lanes_) - origin_, source, offset, {});
      builder_.store(scratch_, offset - origin_, builder_.load(source, offset));
    });
    if (is_async) {
      builder_.cp_async_commit();
      builder_.cp_async_wait(0);
    }
    builder_.barrier();
  }

  void store(const Index& thread) {
    builder_.barrier();
    for_each_piece(thread, [&](const Index& offset, bool) {
      builder_.store(evaluator_.memory_of(parameter_), offset, builder_.load(scratch_, offset - origin_));
    });
  }

 private:
  Mask covers(const Index& offset, std::int64_t elements) const {
    return Mask()
        .require_within(offset - first_, count_ - elements + 1)
        .require_nonnegative(limit_ - elements - offset);
  }

  /// Deals out the range in whole vectors, and in single elements at its ragged ends.
  void for_each_piece(const Index& thread, core::FunctionRef<void(const Index&, bool)> visit) {
    const std::int64_t threads = thread.range().size();
    const bool is_ragged = origin_ != first_ || count_ % lanes_ != 0 || limit_ % lanes_ != 0;
    const std::int64_t turns = core::ceil_div(count_ + (origin_ != first_ ? lanes_ - 1 : 0), threads * lanes_);
    builder_.loop(turns, [&](const Index& turn) {
      const Index offset = origin_ + (turn * threads + thread) * lanes_;
      const auto visit_elements = [&] {
        builder_.loop(is_ragged ? lanes_ : 0, [&](const Index& element) {
          builder_.when(covers(offset + element, 1), [&] { visit(offset + element, false); });
        });
      };
      builder_.when(covers(offset, lanes_), [&] { visit(offset + lane(lanes_), true); }, visit_elements);
    });
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const int parameter_;
  const DType dtype_;
  const int lanes_ = builder_.target().lanes(dtype_);
  const int scratch_;
  const Index first_;
  const std::int64_t count_;
  const std::int64_t limit_;  // of the parameter's elements
  const Index origin_ = first_ / lanes_ * lanes_;
};

}  // namespace smelt::schedule::gpu

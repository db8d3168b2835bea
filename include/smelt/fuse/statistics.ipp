#pragma once

#include <algorithm>
#include <unordered_map>

#include "smelt/core/buffer.hpp"
#include "smelt/fuse/axes.hpp"
#include "smelt/fuse/statistics.hpp"

namespace smelt::fuse {

/// The load that a term is, as it is or widened for arithmetic; or -1.
inline TermId load_behind(const Kernel& kernel, TermId id) {
  const Term& term = kernel.terms[id];
  if (term.kind == Term::Kind::load) return id;
  const bool widens = term.kind == Term::Kind::map && term.op == MapOp::cast &&
                      term.dtype == core::arithmetic_type(kernel.terms[term.operands[0]].dtype);
  return widens ? load_behind(kernel, term.operands[0]) : -1;
}

inline bool is_element(const Statistics& statistics, TermId id) {
  const core::Vector<Term>& terms = statistics.reader.terms;
  const TermId load = load_behind(statistics.reader, id);
  return load >= 0 && terms[id].dtype == statistics.dtype() && terms[load].key() == terms[statistics.load].key();
}

/// What is taken from each element in a term, if it is the same in all rows; or -1.
inline TermId pivot_in(const Statistics& statistics, TermId id) {
  const Kernel& reader = statistics.reader;
  const Term& term = reader.terms[id];
  if (term.kind != Term::Kind::map || term.op != MapOp::subtract || !is_element(statistics, term.operands[0]))
    return -1;
  return reader.depends_on(reader.needed_by({term.operands[1]}), statistics.rows) ? -1 : term.operands[1];
}

/// Whether all that the reader folds follows from the statistics of runs.
inline bool needs_only_runs(const Statistics& statistics) {
  const Members members = statistics.reader.stages[0].members();
  for (std::size_t at = 0; at < members.size(); at += width_of(members[at].combiner)) {
    const auto [value, op, combiner] = members[at];
    const bool is_shifted = combiner == Combiner::plain && pivot_in(statistics, value) >= 0;
    if (op != MapOp::add || !(is_element(statistics, value) || is_shifted)) return false;
  }
  return true;
}

/// Empty unless the kernel's one reduction takes moments down the columns of a whole buffer.
inline std::optional<Statistics> statistics_read_by(const Kernel& kernel) {
  if (kernel.reductions() != 1 || !kernel.tiles.empty() || kernel.workspace_limit != INT64_MAX) return std::nullopt;
  const Stage& stage = kernel.stages[0];
  const Members members = stage.members();
  const Member* const moments = std::ranges::find(members, Combiner::moments, &Member::combiner);
  const TermId load = moments != members.end() ? load_behind(kernel, moments->value) : -1;
  if (load < 0 || !kernel.terms[load].mask.always()) return std::nullopt;

  const Index& offset = kernel.terms[load].index;
  const Parameter& source = kernel.parameters[kernel.terms[load].parameter];
  Variables axes = kernel.outer;
  axes.insert(axes.end(), stage.axes.begin(), stage.axes.end());
  sort_by_step(axes, offset);
  if (!(offset == flatten(axes)) || volume(axes) != source.offsets.size()) return std::nullopt;
  const Variable rows = *std::ranges::find_if(axes, [&](Variable axis) { return contains(stage.axes, axis); });
  Statistics statistics{.result = source.buffer, .reader = kernel, .rows = rows, .load = load};
  return needs_only_runs(statistics) ? std::optional(std::move(statistics)) : std::nullopt;
}

SMELT_INLINE void offer_statistics(LoopedProgram& program) {
  core::Vector<Kernel>& kernels = program.kernels;
  // A loop writes buffers under other numbers, so no offer reaches into one, out of one or past one.
  core::Vector<bool> starts_anew(kernels.size() + 1, false);
  for (const Repetition& loop : program.loops) starts_anew[loop.first_kernel] = starts_anew[loop.end_kernel] = true;
  std::unordered_map<int, int> last_writers;  // of each buffer
  for (int position = 0; position < std::ssize(kernels); ++position) {
    if (starts_anew[position]) last_writers = {};
    const Kernel& kernel = kernels[position];
    std::optional<Statistics> statistics = statistics_read_by(kernel);
    if (statistics && last_writers.contains(statistics->result)) {
      Kernel& producer = kernels[last_writers[statistics->result]];
      const bool is_free = producer.tiles.empty() && producer.workspace_limit == INT64_MAX && !producer.statistics;
      if (producer.contraction && is_free && !producer.result().is_constant) {
        statistics->position = position;
        statistics->buffer = program.buffer_count++;
        producer.statistics = std::make_shared<const Statistics>(std::move(*statistics));
      }
    }
    for (const Store& store : kernel.stages.back().stores)
      last_writers[kernel.parameters[store.parameter].buffer] = position;
  }
}

class RunReaderWriter {
 public:
  RunReaderWriter(const Statistics& statistics, std::int64_t runs)
      : statistics_(statistics), run_(kernel_.new_variable(runs)) {}

  Kernel write() {
    kernel_.parameters.push_back({statistics_.buffer, dtype_, {0, run_statistics * each_ - 1}, core::buffer_alignment});
    Stage& stage = kernel_.stages[0];
    Members members = stage.members();
    for (std::size_t at = 0; at < members.size(); at += width_of(members[at].combiner)) {
      if (members[at].combiner == Combiner::plain) {
        members[at].value = sum_of_run(members[at].value);
        continue;
      }
      for (std::size_t which = 0; which < width_of(Combiner::moments); ++which)
        members[at + which].value = load(static_cast<RunStatistic>(which));
    }
    stage.set_members(members);
    std::ranges::replace(stage.axes, statistics_.rows, run_);
    // A tuning result would be for the rows.
    kernel_.geometry = nullptr;
    arrange_axes(kernel_);
    return std::move(kernel_);
  }

 private:
  TermId load(RunStatistic which) {
    const Index first_row = kernel_.terms[statistics_.load].index.substitute({statistics_.rows, 0});
    const Index segment = first_row / (statistics_.rows.extent * columns_);
    const Index offset = (segment * run_.extent + run_) * columns_ + first_row % columns_;
    return kernel_.find_or_add({.kind = Term::Kind::load,
                                .dtype = dtype_,
                                .parameter = static_cast<int>(kernel_.parameters.size()) - 1,
                                .index = offset + static_cast<int>(which) * each_});
  }

  TermId map(MapOp op, core::Vector<TermId> operands) { return kernel_.add_map(op, dtype_, std::move(operands)); }

  /// Distances from a pivot come from those from the centre, so that a large mean cancels nothing.
  TermId sum_of_run(TermId term) {
    const TermId pivot = pivot_in(statistics_, term);
    const TermId sum = load(RunStatistic::sum);
    if (pivot < 0) return sum;
    const TermId count = load(RunStatistic::count);
    const TermId step = map(MapOp::subtract, {load(RunStatistic::centre), pivot});
    const TermId moved = map(MapOp::multiply, {count, step});
    const TermId precise = map(MapOp::add, {moved, load(RunStatistic::deviations)});
    const TermId infinity =
        kernel_.add({.kind = Term::Kind::literal, .dtype = dtype_, .number = core::Number::of(dtype_, HUGE_VAL)});
    const TermId is_finite = map(MapOp::less, {map(MapOp::abs, {precise}), infinity});
    return map(MapOp::select, {is_finite, precise, map(MapOp::subtract, {sum, map(MapOp::multiply, {count, pivot})})});
  }

  const Statistics& statistics_;
  Kernel kernel_ = statistics_.reader;
  const Variable run_;
  const DType dtype_ = statistics_.dtype();
  const std::int64_t columns_ = statistics_.columns();
  const std::int64_t each_ = statistics_.segments() * run_.extent * columns_;
};

SMELT_INLINE Kernel reader_of_runs(const Statistics& statistics, std::int64_t runs) {
  return RunReaderWriter(statistics, runs).write();
}

}  // namespace smelt::fuse

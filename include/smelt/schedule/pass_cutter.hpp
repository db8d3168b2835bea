// Cuts a row or column kernel into launches by pass, so that tasks can share each reduction without atomics.
//
//   r:  m = sum over i of x[r, i]        =>      r, c:  p[r, c] = sum over j of x[r, c*run + j]
//       y[r, k] = x[r, k] - m / n                r:     q[r] = (sum over c of p[r, c]) / n
//                                                r, k:  y[r, k] = x[r, k] - q[r]
#pragma once

#include <numeric>

#include "smelt/core/buffer.hpp"
#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/extents.hpp"
#include "smelt/schedule/language.hpp"
#include "smelt/schedule/passes.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule {

/// The outer axis that continues a stage's short last axis in memory, as the groups of a channels-last image continue
/// their channels. Only the two together fill vectors and sectors.
inline std::optional<Variable> continuation_of(const fuse::Kernel& kernel, const fuse::Stage& stage) {
  constexpr std::int64_t long_line_bytes = 256;
  const fuse::Term* source = source_of(kernel, stage);
  if (source == nullptr || stage.axes.size() < 2) return std::nullopt;
  const Variable last = stage.axes.back();
  if (source->index.stride(last) != 1 || last.extent * size_of(source->dtype) >= long_line_bytes) return std::nullopt;
  for (const Variable axis : kernel.outer) {
    if (source->index.stride(axis) == last.extent) return axis;
  }
  return std::nullopt;
}

class PassCutter {
 public:
  /// The terms in a run, for a `partial` kernel that has so many points and terms for each.
  using RunLength =
      core::FunctionRef<std::int64_t(const fuse::Kernel& partial, std::int64_t points, std::int64_t length)>;

  PassCutter(fuse::Kernel kernel, const Target& target, RunLength run_length)
      : kernel_(std::move(kernel)), target_(target), run_length_(run_length) {}

  /// The kernels in order. The last one has the parameters of all.
  core::Vector<fuse::Kernel> cut() {
    const core::Vector<Pass> passes = passes_of(kernel_);
    const core::Vector<int> passed_after = find_passed_terms(passes);
    const bool ends_with_a_fold = kernel_.stages.back().axes.empty();
    for (int number = 0; number < std::ssize(passes); ++number) {
      fuse::Kernel fold = take(passes[number]);
      split(fold);
      if (ends_with_a_fold && number + 1 == std::ssize(passes)) {
        fold.stages.back() = kernel_.stages.back();
      } else {
        for (fuse::TermId id = 0; id < std::ssize(passed_after); ++id) {
          if (passed_after[id] == number) kernel_.terms[id] = store(fold, id, flatten(kernel_.outer));
        }
      }
      add(std::move(fold));
    }
    if (!ends_with_a_fold) add(last_stage_alone());
    return std::move(kernels_);
  }

 private:
  /// For each term, the pass after which it goes through memory, or -1. All that is the same along a row, such as the
  /// inverse of a deviation, is computed beside the fold and so only once.
  core::Vector<int> find_passed_terms(const core::Vector<Pass>& passes) const {
    const int count = static_cast<int>(kernel_.terms.size());
    core::Vector<int> pass_of(kernel_.stages.size(), static_cast<int>(passes.size()));
    for (int number = 0; number < std::ssize(passes); ++number) {
      for (const int position : passes[number]) pass_of[position] = number;
    }
    core::Vector<int> ready(count, -1);  // the last pass that a term needs
    core::Vector<int> varies(count, 0);  // along the axes of a stage
    for (fuse::TermId id = 0; id < count; ++id) {
      const fuse::Term& term = kernel_.terms[id];
      if (term.kind == fuse::Term::Kind::stage) ready[id] = pass_of[term.stage];
      for (const fuse::Stage& stage : kernel_.stages) {
        for (const Variable axis : stage.axes) varies[id] |= kernel_.depends_on({id}, axis) ? 1 : 0;
      }
      for (const fuse::TermId operand : term.operands) {
        ready[id] = std::max(ready[id], ready[operand]);
        varies[id] |= varies[operand];
      }
    }
    core::Vector<int> passed_after(count, -1);
    const auto pass_on = [&](fuse::TermId id) { passed_after[id] = varies[id] != 0 ? -1 : ready[id]; };
    for (const fuse::Stage& stage : kernel_.stages) {
      for (const fuse::Member& member : stage.members()) pass_on(member.value);
      for (const fuse::Store& target : stage.stores) pass_on(target.value);
      for (const fuse::TermId id : kernel_.needed_by(stage)) {
        for (const fuse::TermId operand : kernel_.terms[id].operands) {
          if (varies[id] != 0 || ready[id] > ready[operand]) pass_on(operand);
        }
      }
    }
    return passed_after;
  }

  /// A kernel with one stage for all the pass' reductions, over the first one's axes. It stores nothing yet.
  fuse::Kernel take(const Pass& pass) const {
    fuse::Kernel taken = kernel_;
    for (fuse::Term& term : taken.terms) {
      if (term.kind != fuse::Term::Kind::stage) continue;
      const int* const own = std::find(pass.begin(), pass.end(), term.stage);
      term.member += static_cast<int>(members_of(kernel_, Pass(pass.begin(), own)).size());
      term.stage = own == pass.end() ? 1 : 0;
    }
    const Variables& axes = kernel_.stages[pass[0]].axes;
    Bindings shared;
    for (const int position : pass) {
      for (std::size_t axis = 0; axis < axes.size(); ++axis)
        shared.bind(kernel_.stages[position].axes[axis], axes[axis]);
    }
    taken.stages = {fuse::Stage{axes}, fuse::Stage()};
    taken.stages[0].set_members(members_of(kernel_, pass));
    taken.substitute(shared);
    return taken;
  }

  /// Has `writer` store a term in a new buffer, and gives the load of it.
  fuse::Term store(fuse::Kernel& writer, fuse::TermId id, const Index& offset) {
    const int parameter = static_cast<int>(kernel_.parameters.size());
    const DType dtype = computed_as(writer, id);
    kernel_.parameters.push_back({-1, dtype, offset.range(), core::buffer_alignment, kernel_.result().is_constant});
    writer.stages.back().stores.push_back({parameter, offset, id});
    return {.kind = fuse::Term::Kind::load, .dtype = dtype, .parameter = parameter, .index = offset};
  }

  void add(fuse::Kernel kernel) {
    kernel.parameters = kernel_.parameters;
    kernels_.push_back(std::move(kernel));
  }

  /// Leaves about `length` points in `axes`, and gives the axes that count such runs.
  Variables cut_into_runs(fuse::Kernel& partial, Variables& axes, std::int64_t length) const {
    Variables runs = axes;
    axes = take_innermost(runs, length);
    const Variable whole = runs.back();
    const std::int64_t longest = std::min(length / volume(axes), whole.extent);
    // Even runs need no masks. Along the last axis they must also be whole vectors.
    const std::int64_t unit = axes.empty() ? std::gcd<std::int64_t>(longest, warp_size) : 1;
    std::int64_t step = longest;
    while (2 * step > longest && whole.extent % step != 0) step -= unit;
    if (2 * step <= longest || target_.is_dynamic) step = longest;
    // With dynamic shapes a fold always has whole vectors, at the price of a few empty runs.
    const std::int64_t count = core::ceil_div(whole.extent, step);
    runs.back() = partial.new_variable(target_.is_dynamic && count > 1 ? core::round_up(count, 4) : count);
    axes.insert(axes.begin(), partial.new_variable(step));
    const Index position = runs.back() * step + axes.front();
    partial.substitute_guarded(whole, position);
    guard_members(partial, partial.stages[0], Mask().require_within(position, whole.extent));
    return runs;
  }

  /// Adds the kernel that reduces runs side by side, and leaves `fold` their results. Those lie in rows, so that a wide
  /// group loads them all at once.
  void split(fuse::Kernel& fold) {
    fuse::Kernel partial = fold;
    Variables axes = fold.stages[0].axes;
    const std::optional<Variable> continuation = continuation_of(fold, fold.stages[0]);
    Variables folded;
    if (continuation) {
      partial.family = fuse::Family::column;
      folded.push_back(axes.back());
      axes.pop_back();
    }
    const std::int64_t length = run_length_(partial, volume(fold.outer) * volume(folded), volume(axes));
    if (!continuation && length >= volume(axes)) return;
    const Variables runs = cut_into_runs(partial, axes, length);
    folded.insert(folded.end(), runs.begin(), runs.end());
    const Index offset = flatten(fold.outer) * volume(folded) + flatten(folded);
    partial.outer.insert(partial.family == fuse::Family::row ? partial.outer.end() : partial.outer.begin(),
                         runs.begin(), runs.end());
    fold.family = fuse::Family::row;
    fold.variable_count = partial.variable_count;
    const Variables row(1, fold.new_variable(volume(folded)));
    partial.stages[0].axes = axes;
    fold.stages[0].axes = row;
    fuse::Members members = fold.stages[0].members();
    for (int member = 0; member < std::ssize(members); ++member) {
      fuse::Term load = store(partial, partial.add_result(0, member), offset);
      load.index = flatten(fold.outer) * volume(row) + row[0];
      members[member].value = fold.add(std::move(load));
    }
    fold.stages[0].set_members(members);
    if (continuation) join_axes(partial, *continuation, folded[0]);
    add(std::move(partial));
  }

  fuse::Kernel last_stage_alone() const {
    fuse::Kernel last = kernel_;
    const fuse::Stage& stage = kernel_.stages.back();
    last.outer.insert(last.outer.end(), stage.axes.begin(), stage.axes.end());
    last.stages = {fuse::Stage{.stores = stage.stores}};
    fuse::arrange_axes(last);
    return last;
  }

  fuse::Kernel kernel_;  // in which the terms that have gone through memory are loads
  const Target& target_;
  const RunLength run_length_;
  core::Vector<fuse::Kernel> kernels_;
};

}  // namespace smelt::schedule

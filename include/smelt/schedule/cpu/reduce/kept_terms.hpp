// Keeps in scratch memory a costly term that a later stage would compute again. Softmax, for one:
//
//   stage 1 over j:  sum of exp(x[j] - stage 0)          =>      stage 1 over j:  sum of e[j] = exp(x[j] - stage 0)
//   stage 2 over k:  y[k] = exp(x[k] - stage 0) * s              stage 2 over k:  y[k] = e[k] * s
//
// A GPU needs no such thing for a row that it holds in registers, where the builder reuses the instructions.
#pragma once

#include <unordered_map>

#include "smelt/schedule/evaluator.hpp"

namespace smelt::schedule::cpu {

/// A number for each term, which is the same for two that differ only in which stage's axes they use.
inline core::Vector<int> number_terms(const fuse::Kernel& kernel) {
  Bindings alike;
  for (const fuse::Stage& stage : kernel.stages) {
    int id = kernel.variable_count;
    for (const Variable axis : stage.axes) alike.bind(axis, Variable{id++, axis.extent});
  }
  std::unordered_map<core::Words, int, core::WordsHash> known;
  core::Vector<int> numbers;
  for (fuse::Term term : kernel.terms) {
    term.index = term.index.substitute(alike);
    term.mask = term.mask.substitute(alike);
    for (fuse::TermId& operand : term.operands) operand = numbers[operand];
    numbers.push_back(known.try_emplace(term.key(), static_cast<int>(numbers.size())).first->second);
  }
  return numbers;
}

/// A kernel in which the later stages load such terms.
class KeptTerms {
 public:
  /// A stage's values are kept only if it has at most `longest` points.
  KeptTerms(const fuse::Kernel& original, std::int64_t longest) : kernel(original) {
    if (kernel.reductions() == 0 || kernel.family == fuse::Family::window) return;
    numbers_ = number_terms(kernel);
    for (const fuse::Stage& stage : kernel.stages) {
      if (volume(stage.axes) == 1 || volume(stage.axes) > longest) continue;
      while (load_a_repeated_term(stage)) {
      }
      for (const fuse::TermId id : kernel.varying_in(stage)) sources_.try_emplace(numbers_[id], Source{id, &stage});
    }
  }

  /// Gives them their memory in an evaluator of `kernel`, which takes so many outer points at once.
  void place(Evaluator& evaluator, int outer_lanes) const {
    for (const auto& [term, load] : kept_) evaluator.keep(term, load, outer_lanes);
  }

  fuse::Kernel kernel;

 private:
  struct Source {
    fuse::TermId term = 0;
    const fuse::Stage* stage = nullptr;
    int parameter = -1;
  };

  /// Takes the last one, so as to save the most.
  bool load_a_repeated_term(const fuse::Stage& stage) {
    constexpr std::int64_t least_cost = 12;
    const core::Vector<fuse::TermId> varying = kernel.varying_in(stage);
    for (std::size_t left = varying.size(); left-- > 0;) {
      const auto found = sources_.find(numbers_[varying[left]]);
      if (found == sources_.end() || !have_equal_extents(found->second.stage->axes, stage.axes)) continue;
      core::Vector<fuse::TermId> saved = kernel.needed_by({varying[left]});
      core::erase_if(saved, [&](fuse::TermId id) { return !std::ranges::binary_search(varying, id); });
      if (kernel.cost_of(saved) < least_cost) continue;
      kernel.terms[varying[left]] = load_of(found->second, stage.axes);
      return true;
    }
    return false;
  }

  fuse::Term load_of(Source& source, const Variables& axes) {
    const DType dtype = computed_as(kernel, source.term);
    const auto at = [&](const Variables& each) {
      return fuse::Term{
          .kind = fuse::Term::Kind::load, .dtype = dtype, .parameter = source.parameter, .index = flatten(each)};
    };
    if (source.parameter < 0) {
      source.parameter = static_cast<int>(kernel.parameters.size());
      kernel.parameters.push_back({.dtype = dtype, .offsets = flatten(axes).range()});
      kept_.emplace_back(source.term, at(source.stage->axes));
    }
    return at(axes);
  }

  core::Vector<int> numbers_;
  std::unordered_map<int, Source> sources_;  // for each number, in the first stage that computes it
  core::Vector<std::pair<fuse::TermId, fuse::Term>> kept_;
};

}  // namespace smelt::schedule::cpu

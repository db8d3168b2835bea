// Notices when an expression comes back with new sizes, and from then on has its kernels take them as arguments.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "smelt/core/mutex.hpp"
#include "smelt/runtime/cache/pattern_store.hpp"
#include "smelt/runtime/runtime.hpp"
#include "smelt/runtime/targets.hpp"
#include "smelt/runtime/tune/tuning.hpp"
#include "smelt/schedule/patterns.hpp"

namespace smelt::runtime {

class DynamicShapes {
 public:
  /// What is known of an expression. Null for a plan, whose kernels are for its sizes alone.
  static std::shared_ptr<DynamicShapes> of(const core::Words& outline, const Arguments& arguments,
                                           const core::Vector<fuse::Kernel>& kernels) {
    constexpr std::size_t most_expressions = 1024;
    static auto* const mutex = new core::Mutex;
    static auto* const known = new std::unordered_map<core::Words, std::shared_ptr<DynamicShapes>, core::WordsHash>;
    if (outline.empty()) return nullptr;
    core::Words key = outline;
    for (const core::Array* input : arguments.inputs) {
      key.insert(key.end(), {static_cast<int>(input->dtype), input->shape.rank(), core::number_of(input->device),
                             static_cast<std::int64_t>(input->constant_id)});
    }
    const std::lock_guard lock(*mutex);
    if (known->size() >= most_expressions && !known->contains(key)) known->erase(known->begin());
    std::shared_ptr<DynamicShapes>& expression = (*known)[key];
    if (expression == nullptr) expression = std::make_shared<DynamicShapes>(shapes_of(arguments), kernels);
    return expression;
  }

  DynamicShapes(core::Words shapes, const core::Vector<fuse::Kernel>& kernels) : first_shapes_(std::move(shapes)) {
    for (const fuse::Kernel& kernel : kernels) first_kernels_.insert(sizes_in(kernel));
  }

  /// Each kernel's target. One that new sizes do not reach, as they do not the body of a longer loop, keeps its code.
  core::Vector<target::Target> targets_for(const Arguments& arguments, const core::Vector<fuse::Kernel>& kernels,
                                           const target::Target& target) const {
    const bool has_new_sizes = !(shapes_of(arguments) == first_shapes_);
    std::string forms;
    for (const fuse::Kernel& kernel : kernels) {
      forms += has_new_sizes && !first_kernels_.contains(sizes_in(kernel)) ? dynamic : exact;
    }
    forms = first_chosen(forms, kernels, target);
    core::Vector<target::Target> targets(kernels.size(), target);
    for (std::size_t i = 0; i < kernels.size(); ++i) targets[i].is_dynamic = forms[i] == dynamic;
    return targets;
  }

  /// Each kernel has patterns of its own, so that what tells two layers apart stays a constant in both.
  void generalize(std::size_t position, schedule::Lowered& kernel) {
    const std::lock_guard lock(mutex_);
    patterns_.resize(std::max(patterns_.size(), position + 1));
    for (schedule::Launch& launch : kernel.launches) {
      if (const auto generalization = patterns_[position].generalize(launch)) store_pattern(*generalization);
    }
  }

 private:
  // These are stored in caches and exports.
  static constexpr char exact = 'e';
  static constexpr char dynamic = 'f';

  static core::Words shapes_of(const Arguments& arguments) {
    core::Words shapes;
    for (const core::Array* input : arguments.inputs)
      shapes.insert(shapes.end(), input->shape.begin(), input->shape.end());
    return shapes;
  }

  /// The two forms of a kernel may sum in different orders. So the cache keeps the first choice for these sizes, as it
  /// does a tuning result, and their bits do not depend on which sizes a later process meets before them.
  static std::string first_chosen(const std::string& forms, const core::Vector<fuse::Kernel>& kernels,
                                  const target::Target& target) {
    bool has_sums = false;
    core::Words words;
    for (const fuse::Kernel& kernel : kernels) {
      has_sums |= kernel.reductions() > 0;
      words.push_back(static_cast<std::int64_t>(sizes_in(kernel)));
      for (const fuse::Parameter& parameter : kernel.parameters) words.push_back(static_cast<int>(parameter.dtype));
      for (const std::string_view name : kernel.operators)
        words.push_back(static_cast<std::int64_t>(core::hash_bytes(name)));
    }
    if (!has_sums || tune_mode() == TuneMode::off) return forms;
    const std::string key = core::format("{:016x} {} {} {}", core::WordsHash()(words), target.architecture,
                                         deciding_processors(target), target.model);
    const auto fits = [&](std::string_view stored) { return stored.size() == forms.size(); };
    return DiskCache::shelf(size_shelf).store_unless(key, forms, fits).value_or(forms);
  }

  /// A hash. A collision costs a compilation and nothing else.
  static std::uint64_t sizes_in(const fuse::Kernel& kernel) {
    core::Words words{volume(kernel.tiles), volume(kernel.outer)};
    for (const fuse::Stage& stage : kernel.stages) words.push_back(volume(stage.axes));
    kernel.for_each_index([&](const graph::Index& index) { index.encode(words); });
    for (const fuse::Term& term : kernel.terms) words.push_back(term.number.bits());
    return core::WordsHash()(words);
  }

  const core::Words first_shapes_;
  std::unordered_set<std::uint64_t> first_kernels_;
  core::Mutex mutex_;
  core::Vector<schedule::Patterns> patterns_;
};

}  // namespace smelt::runtime

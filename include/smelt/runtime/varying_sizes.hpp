// Notices when an expression comes back with new sizes, and from then on has its kernels take them as arguments.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "smelt/core/id_set.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/runtime/pattern_store.hpp"
#include "smelt/runtime/runtime.hpp"
#include "smelt/schedule/patterns.hpp"

namespace smelt::runtime {

class VaryingSizes {
 public:
  /// What is known of an expression, unless its tensors have the shapes with which it was first evaluated.
  static std::shared_ptr<VaryingSizes> of(const core::Words& outline, const Arguments& arguments,
                                          const core::Vector<fuse::Kernel>& kernels) {
    constexpr std::size_t most_expressions = 1024;
    static auto* const mutex = new core::Mutex;
    static auto* const known = new std::unordered_map<core::Words, std::shared_ptr<VaryingSizes>, core::WordsHash>;
    if (outline.empty()) return nullptr;
    core::Words key = outline;
    core::Words shapes;
    for (const core::Array* input : arguments.inputs) {
      key.insert(key.end(), {static_cast<int>(input->dtype), input->shape.rank(), core::number_of(input->device),
                             static_cast<std::int64_t>(input->constant_id)});
      shapes.insert(shapes.end(), input->shape.begin(), input->shape.end());
    }
    const std::lock_guard lock(*mutex);
    if (known->size() >= most_expressions && !known->contains(key)) known->erase(known->begin());
    std::shared_ptr<VaryingSizes>& expression = (*known)[key];
    if (expression == nullptr) expression = std::make_shared<VaryingSizes>(shapes, kernels);
    return expression->first_shapes_ == shapes ? nullptr : expression;
  }

  VaryingSizes(core::Words shapes, const core::Vector<fuse::Kernel>& kernels) : first_shapes_(std::move(shapes)) {
    for (const fuse::Kernel& kernel : kernels) first_kernels_.insert(sizes_in(kernel));
  }

  /// A kernel that the new sizes do not reach, as they do not the body of a longer loop, keeps its code.
  bool reach(const fuse::Kernel& kernel) const { return !first_kernels_.contains(sizes_in(kernel)); }

  /// Each kernel has patterns of its own, so that what tells two layers apart stays a constant in both.
  void generalize(std::size_t position, schedule::Lowered& kernel) {
    const std::lock_guard lock(mutex_);
    patterns_.resize(std::max(patterns_.size(), position + 1));
    for (schedule::Launch& launch : kernel.launches) {
      if (const auto generalization = patterns_[position].generalize(launch)) store_pattern(*generalization);
    }
  }

 private:
  /// A hash. A collision costs a compilation and nothing else.
  static std::uint64_t sizes_in(const fuse::Kernel& kernel) {
    core::Words words{volume(kernel.tiles), volume(kernel.outer)};
    for (const fuse::Stage& stage : kernel.stages) words.push_back(volume(stage.axes));
    kernel.for_each_index([&](const graph::Index& index) { index.encode(words); });
    for (const fuse::Term& term : kernel.terms) words.push_back(term.number.bits());
    return core::WordsHash()(words);
  }

  const core::Words first_shapes_;
  core::IdSet first_kernels_;
  core::Mutex mutex_;
  core::Vector<schedule::Patterns> patterns_;
};

}  // namespace smelt::runtime

// Notices when an expression comes back with new sizes, and from then on has its kernels take them as arguments.
#pragma once

#include <unordered_map>

#include "smelt/core/mutex.hpp"
#include "smelt/runtime/runtime.hpp"
#include "smelt/schedule/patterns.hpp"

namespace smelt::runtime {

class VaryingSizes {
 public:
  /// What is known of an expression, unless its tensors have the shapes with which it was first evaluated.
  static std::shared_ptr<VaryingSizes> of(const core::Words& outline, const Arguments& arguments) {
    constexpr std::size_t most_expressions = 1024;
    static auto* const mutex = new core::Mutex;
    static auto* const known = new std::unordered_map<core::Words, std::shared_ptr<VaryingSizes>, core::WordsHash>;
    if (outline.empty()) return nullptr;
    core::Words key = outline;
    core::Words shapes;
    for (const core::Array* input : arguments.inputs) {
      key.insert(key.end(), {static_cast<int>(input->dtype), input->shape.rank(), input->device.is_cpu() ? -1 : input->device.index(),
                             static_cast<std::int64_t>(input->constant_id)});
      shapes.insert(shapes.end(), input->shape.begin(), input->shape.end());
    }
    const std::lock_guard lock(*mutex);
    if (known->size() >= most_expressions && !known->contains(key)) known->erase(known->begin());
    std::shared_ptr<VaryingSizes>& expression = (*known)[key];
    if (expression == nullptr) expression = std::make_shared<VaryingSizes>(shapes);
    return expression->first_shapes_ == shapes ? nullptr : expression;
  }

  explicit VaryingSizes(core::Words first_shapes) : first_shapes_(std::move(first_shapes)) {}

  /// Each kernel has patterns of its own, so that what tells two layers apart stays a constant in both.
  void generalize(core::Vector<schedule::Lowered>& kernels) {
    const std::lock_guard lock(mutex_);
    patterns_.resize(std::max(patterns_.size(), kernels.size()));
    for (std::size_t kernel = 0; kernel < kernels.size(); ++kernel) {
      for (schedule::Launch& launch : kernels[kernel].launches) patterns_[kernel].generalize(launch);
    }
  }

 private:
  const core::Words first_shapes_;
  core::Mutex mutex_;
  core::Vector<schedule::Patterns> patterns_;
};

}  // namespace smelt::runtime

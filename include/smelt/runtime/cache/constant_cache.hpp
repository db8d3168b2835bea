// What plans have computed from constants, such as repacked weights, so that plans for other sizes use the same copy.
// Only plans keep a recipe or a result alive.
#pragma once

#include <memory>
#include <unordered_map>

#include "smelt/core/buffer.hpp"
#include "smelt/core/hash.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/unique_id.hpp"

namespace smelt::runtime {

/// Stands for the code that made a result and all that it was given: constants, and the ids of other recipes.
struct Recipe {
  std::uint64_t id = core::unique_id();
  std::weak_ptr<core::Buffer> result;  // under the lock of SharedConstants
};

class SharedConstants {
 public:
  static SharedConstants& instance() {
    static auto* const constants = new SharedConstants;
    return *constants;
  }

  std::shared_ptr<Recipe> recipe_for(const core::Words& words) {
    const std::lock_guard lock(mutex_);
    if (recipes_.size() > 2 * alive_) drop_dead();
    std::weak_ptr<Recipe>& known = recipes_[words];
    std::shared_ptr<Recipe> recipe = known.lock();
    if (recipe == nullptr) known = recipe = std::make_shared<Recipe>();
    return recipe;
  }

  /// Null if no plan has it.
  std::shared_ptr<core::Buffer> result_of(const Recipe& recipe) {
    const std::lock_guard lock(mutex_);
    return recipe.result.lock();
  }

  /// The buffer must be ready for every stream.
  void offer(Recipe& recipe, const std::shared_ptr<core::Buffer>& result) {
    const std::lock_guard lock(mutex_);
    if (recipe.result.expired()) recipe.result = result;
  }

 private:
  void drop_dead() {
    std::erase_if(recipes_, [](const auto& entry) { return entry.second.expired(); });
    alive_ = recipes_.size();
  }

  core::Mutex mutex_;
  std::unordered_map<core::Words, std::weak_ptr<Recipe>, core::WordsHash> recipes_;
  std::size_t alive_ = 0;  // when they were last counted
};

}  // namespace smelt::runtime

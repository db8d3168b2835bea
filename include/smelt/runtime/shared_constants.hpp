// What plans have computed from constants, such as repacked weights, so that plans for other sizes use the same copy.
// A recipe names the code that was run, and all that it was given. Only plans keep a result alive.
#pragma once

#include <memory>

#include "smelt/core/buffer.hpp"
#include "smelt/core/hash.hpp"
#include "smelt/core/mutex.hpp"

namespace smelt::runtime {

class SharedConstants {
 public:
  static SharedConstants& instance() {
    static auto* const constants = new SharedConstants;
    return *constants;
  }

  std::shared_ptr<core::Buffer> find(const core::Words& recipe) {
    const std::size_t hash = core::WordsHash()(recipe);
    const std::lock_guard lock(mutex_);
    for (const Result& result : results_) {
      if (result.hash != hash || result.recipe != recipe) continue;
      if (auto buffer = result.buffer.lock()) return buffer;
    }
    return nullptr;
  }

  /// The buffer must be ready for every stream.
  void add(const core::Words& recipe, const std::shared_ptr<core::Buffer>& buffer) {
    const std::lock_guard lock(mutex_);
    core::erase_if(results_, [](const Result& result) { return result.buffer.expired(); });
    results_.push_back({core::WordsHash()(recipe), recipe, buffer});
  }

 private:
  struct Result {
    std::size_t hash = 0;
    core::Words recipe;
    std::weak_ptr<core::Buffer> buffer;
  };

  core::Mutex mutex_;
  core::Vector<Result> results_;
};

}  // namespace smelt::runtime

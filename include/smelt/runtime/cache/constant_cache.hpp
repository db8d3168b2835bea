// What plans have computed from constants, such as repacked weights, so that plans for other sizes use the same copy.
// Only plans keep a key or a result alive.
#pragma once

#include <memory>
#include <unordered_map>

#include "smelt/core/buffer.hpp"
#include "smelt/core/hash.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/unique_id.hpp"

namespace smelt::runtime {

/// A constant-cache key. It stands for the code that made a result and all that it was given: constants, and the ids of
/// other keys.
struct ConstantKey {
  std::uint64_t id = core::unique_id();
  std::weak_ptr<core::Buffer> result;  // under the lock of ConstantCache
};

class ConstantCache {
 public:
  static ConstantCache& instance() {
    static auto* const constants = new ConstantCache;
    return *constants;
  }

  std::shared_ptr<ConstantKey> key_for(const core::Words& words) {
    const std::lock_guard lock(mutex_);
    if (constant_keys_.size() > 2 * alive_) drop_dead();
    std::weak_ptr<ConstantKey>& known = constant_keys_[words];
    std::shared_ptr<ConstantKey> key = known.lock();
    if (key == nullptr) known = key = std::make_shared<ConstantKey>();
    return key;
  }

  /// Null if no plan has it.
  std::shared_ptr<core::Buffer> result_of(const ConstantKey& key) {
    const std::lock_guard lock(mutex_);
    return key.result.lock();
  }

  /// The buffer must be ready for every stream.
  void offer(ConstantKey& key, const std::shared_ptr<core::Buffer>& result) {
    const std::lock_guard lock(mutex_);
    if (key.result.expired()) key.result = result;
  }

 private:
  void drop_dead() {
    std::erase_if(constant_keys_, [](const auto& entry) { return entry.second.expired(); });
    alive_ = constant_keys_.size();
  }

  core::Mutex mutex_;
  std::unordered_map<core::Words, std::weak_ptr<ConstantKey>, core::WordsHash> constant_keys_;
  std::size_t alive_ = 0;  // when they were last counted
};

}  // namespace smelt::runtime

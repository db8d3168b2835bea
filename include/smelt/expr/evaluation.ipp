#pragma once

#include <unordered_map>

#include "smelt/core/mutex.hpp"
#include "smelt/expr/evaluation.hpp"
#include "smelt/expr/lowering.hpp"

namespace smelt::expr {

/// The plans of the expressions that this process has evaluated, under the keys of their recordings.
class PlanCache {
 public:
  struct Entry {
    std::shared_ptr<const runtime::Executable> executable;
    core::Vector<core::Array> outputs;
    core::Vector<std::weak_ptr<const core::Array>> constants;
    std::uint64_t last_use = 0;
  };

  static PlanCache& instance() {
    static auto* const cache = new PlanCache;
    return *cache;
  }

  std::shared_ptr<const Entry> find(const core::Words& key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    found->second->last_use = ++clock_;
    return found->second;
  }

  void insert(const core::Words& key, const std::shared_ptr<Entry>& entry) {
    const std::lock_guard lock(mutex_);
    make_room();
    entry->last_use = ++clock_;
    entries_[key] = entry;
  }

 private:
  static constexpr std::size_t most_entries = 1024;

  /// A plan holds repacked copies of its constants, so it goes when any of them has.
  void make_room() {
    auto oldest = entries_.end();
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      bool is_dead = false;
      for (const auto& constant : entry->second->constants) is_dead = is_dead || constant.expired();
      if (!is_dead && (oldest == entries_.end() || entry->second->last_use < oldest->second->last_use)) oldest = entry;
      entry = is_dead ? entries_.erase(entry) : std::next(entry);
    }
    if (entries_.size() >= most_entries) entries_.erase(oldest);
  }

  core::Mutex mutex_;
  std::unordered_map<core::Words, std::shared_ptr<Entry>, core::WordsHash> entries_;
  std::uint64_t clock_ = 0;
};

inline std::shared_ptr<const PlanCache::Entry> find_or_build(const Recording& recording,
                                                             const runtime::Arguments& arguments) {
  if (auto known = PlanCache::instance().find(recording.key)) return known;
  const Lowering lowering(recording, arguments.outputs);
  const auto entry = std::make_shared<PlanCache::Entry>();
  entry->executable = runtime::build(lowering.computation(), arguments);
  entry->outputs = lowering.forms();
  for (const core::ArrayHandle* tensor : recording.handles) {
    if ((*tensor)->constant_id != 0) entry->constants.emplace_back(*tensor);
  }
  PlanCache::instance().insert(recording.key, entry);
  return entry;
}

SMELT_INLINE void evaluate(Recording& recording, std::span<core::ArrayHandle> results) {
  recording.finish();
  require_values(recording.tensors);
  for (const ScalarLeaf* scalar : recording.scalars) {
    if (scalar->is_placeholder) reject_placeholder();
  }
  Call call(recording, results);
  const runtime::Arguments arguments = call.arguments();
  const Device device = runtime::device_of(arguments);
  runtime::encode_preconditions(arguments, recording.key);
  if (device.is_cuda()) recording.key.push_back(recording.allows_tf32 ? 1 : 0);
  const auto plan = find_or_build(recording, arguments);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i] == nullptr) {
      results[i] = core::allocate_array(plan->outputs[i].dtype, plan->outputs[i].shape, device);
    }
    call.outputs[i] = results[i].get();
  }
  runtime::run(*plan->executable, arguments);
}

SMELT_INLINE Explanation explain_recording(Recording& recording, std::span<const core::ArrayHandle> results) {
  recording.finish();
  Call call(recording, results);
  return runtime::explain(Lowering(recording, call.outputs.span()).computation(), call.arguments());
}

SMELT_INLINE std::vector<std::string> emit_recording(Recording& recording, std::span<const core::ArrayHandle> results,
                                                     const std::string& architecture) {
  recording.finish();
  Call call(recording, results);
  return runtime::emit_ptx(Lowering(recording, call.outputs.span()).computation(), call.arguments(), architecture);
}

}  // namespace smelt::expr

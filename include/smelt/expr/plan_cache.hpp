// The plans of the expressions that this process has evaluated, under the keys of their recordings.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "smelt/core/mutex.hpp"
#include "smelt/runtime/runtime.hpp"

namespace smelt::expr {

class PlanCache {
 public:
  struct Entry {
    void add_constant(const core::ArrayHandle& constant) {
      constants.emplace_back(constant);
      // One copy is free, or else a network that is larger than the limit would be repacked for every run.
      holdings.push_back({constant->constant_id, -constant->shape.numel() * size_of(constant->dtype)});
    }

    std::shared_ptr<const runtime::Executable> executable;
    core::Vector<core::Array> outputs;
    core::Vector<int> possible_seeds;
    core::Vector<std::weak_ptr<const core::Array>> constants;
    core::Vector<runtime::Holding> holdings;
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

  /// The newest plan stays, whatever the limits.
  void insert(const core::Words& key, const std::shared_ptr<Entry>& entry) {
    const CacheLimits limits = cache_limits();
    const std::lock_guard lock(mutex_);
    if (entries_.contains(key)) return;
    drop_dead();
    entry->last_use = ++clock_;
    entries_[key] = entry;
    count(*entry, 1);
    while (entries_.size() > 1 && (std::ssize(entries_) > limits.plans || bytes_ > limits.plan_bytes)) drop_oldest();
  }

 private:
  using Entries = std::unordered_map<core::Words, std::shared_ptr<Entry>, core::WordsHash>;

  PlanCache() {
    core::shed_cache = [] { instance().drop_all(); };
  }

  void drop_all() {
    const std::lock_guard lock(mutex_);
    entries_.clear();
    holders_.clear();
    bytes_ = 0;
  }

  /// What plans share counts once.
  void count(const Entry& entry, int change) {
    for (const auto [id, bytes] : entry.holdings) {
      const int holders = holders_[id] += change;
      if (holders == 0 || holders == change) bytes_ += change * bytes;
      if (holders == 0) holders_.erase(id);
    }
  }

  Entries::iterator drop(Entries::iterator entry) {
    count(*entry->second, -1);
    return entries_.erase(entry);
  }

  /// A plan holds repacked copies of its constants, so it goes when any of them has.
  void drop_dead() {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      const bool is_dead = std::ranges::any_of(entry->second->constants, [](const auto& one) { return one.expired(); });
      entry = is_dead ? drop(entry) : std::next(entry);
    }
  }

  void drop_oldest() {
    auto oldest = entries_.begin();
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->second->last_use < oldest->second->last_use) oldest = entry;
    }
    drop(oldest);
  }

  core::Mutex mutex_;
  Entries entries_;
  std::unordered_map<std::uint64_t, int> holders_;
  std::int64_t bytes_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace smelt::expr

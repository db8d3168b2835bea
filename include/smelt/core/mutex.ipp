#pragma once

#include <pthread.h>
#include <sched.h>

#include "smelt/core/mutex.hpp"

namespace smelt::core {

struct Mutex::Registry {
  /// Backs off whenever one is taken, since its holder may be waiting for another of them.
  void lock_all() {
    for (;; sched_yield()) {
      guard.lock();
      Mutex* taken = first;
      while (taken != nullptr && taken->try_lock()) taken = taken->next_;
      if (taken == nullptr) return;
      unlock_before(taken);
    }
  }

  void unlock_before(const Mutex* end) {
    for (Mutex* mutex = first; mutex != end; mutex = mutex->next_) mutex->unlock();
    guard.unlock();
  }

  std::mutex guard;
  Mutex* first = nullptr;
};

SMELT_INLINE Mutex::Registry& Mutex::registry() {
  static Registry all;
  const auto unlock_all = [] { all.unlock_before(nullptr); };
  [[maybe_unused]] static const int registered = pthread_atfork([] { all.lock_all(); }, unlock_all, unlock_all);
  return all;
}

SMELT_INLINE Mutex::Mutex() {
  const std::lock_guard guarded(registry().guard);
  next_ = registry().first;
  registry().first = this;
}

SMELT_INLINE Mutex::~Mutex() {
  const std::lock_guard guarded(registry().guard);
  Mutex** link = &registry().first;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

}  // namespace smelt::core

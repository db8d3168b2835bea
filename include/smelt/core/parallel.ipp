#pragma once

#include <pthread.h>

#include <atomic>
#include <exception>

#include "smelt/core/parallel.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::core {

struct Jobs {
  static void* take(void* erased) {
    Jobs& jobs = *static_cast<Jobs*>(erased);
    try {
      for (std::size_t which = jobs.next++; which < jobs.count && !jobs.has_failed; which = jobs.next++)
        jobs.job(which);
    } catch (...) {
      if (!jobs.has_failed.exchange(true)) jobs.failure = std::current_exception();
    }
    return nullptr;
  }

  std::size_t count;
  FunctionRef<void(std::size_t)> job;
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure = nullptr;
};

SMELT_INLINE void run_in_parallel(std::size_t count, std::size_t threads, FunctionRef<void(std::size_t)> job) {
  // LLVM recurses deeply, and some C libraries give a thread very little stack.
  constexpr std::size_t stack_bytes = 8 << 20;
  Jobs jobs{count, job};
  Vector<pthread_t> helpers;
  helpers.reserve(threads);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  for (pthread_t helper{}; helpers.size() + 1 < count && helpers.size() + 1 < threads; helpers.push_back(helper)) {
    if (pthread_create(&helper, &attributes, Jobs::take, &jobs) != 0) break;
  }
  pthread_attr_destroy(&attributes);
  Jobs::take(&jobs);
  for (const pthread_t helper : helpers) pthread_join(helper, nullptr);
  if (jobs.has_failed) std::rethrow_exception(jobs.failure);
}

}  // namespace smelt::core

#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "smelt/backend/cpu/thread_pool.hpp"
#include "smelt/core/clock.hpp"
#include "smelt/core/shape.hpp"

namespace smelt::backend::cpu {

/// Waits a little. Now and then it gives way, in case the thread that it waits for needs this processor.
inline void relax(unsigned spins) {
  if (spins % 256 == 255) sched_yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // `yield` takes no time on a core with one thread
#endif
}

SMELT_INLINE ThreadPool& ThreadPool::instance(int threads) {
  static std::atomic<ThreadPool*> current = nullptr;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
  ThreadPool* pool = current;
  if (pool != nullptr) return *pool;
  auto* fresh = new ThreadPool(threads);
  if (!current.compare_exchange_strong(pool, fresh)) {
    delete fresh;
    return *pool;
  }
  fresh->start_workers();
  return *fresh;
}

SMELT_INLINE void ThreadPool::start_workers() {
  for (int worker = 1; worker < threads_; ++worker) {
    pthread_t thread{};
    const auto main = [](void* pool) -> void* { static_cast<ThreadPool*>(pool)->serve(); };
    // With fewer workers than asked for, jobs still finish.
    if (pthread_create(&thread, nullptr, main, this) == 0) pthread_detach(thread);
  }
}

SMELT_INLINE void ThreadPool::run(std::int64_t tasks, Job job) {
  if (is_busy_.exchange(true)) return job(0, tasks, 0);
  job_.store(&job, std::memory_order_relaxed);
  for (int thread = 0; thread < threads_; ++thread) {
    parts_[thread].next.store(core::ceil_div(tasks * thread, threads_), std::memory_order_relaxed);
    parts_[thread].end = core::ceil_div(tasks * (thread + 1), threads_);
  }
  ++visits_;
  ++generation_;
  if (sleeping_ > 0) syscall(SYS_futex, &generation_, FUTEX_WAKE_PRIVATE, INT32_MAX, nullptr, nullptr, 0);
  take_tasks(0);
  // A worker that announces itself after this finds the job closed, so none is inside it once the wait ends.
  --visits_;
  for (unsigned spins = 0; visits_ > 0; ++spins) relax(spins);
  is_busy_ = false;
}

SMELT_INLINE void ThreadPool::take_tasks(int participant) {
  // Shares shrink as the work runs out: long runs for locality at first, then single tasks for balance.
  for (int offset = 0; offset < threads_; ++offset) {
    Part& part = parts_[(participant + offset) % threads_];
    for (std::int64_t first = part.next; first < part.end;) {
      const std::int64_t end = first + std::max<std::int64_t>((part.end - first) / 2, 1);
      if (!part.next.compare_exchange_weak(first, end)) continue;
      (*job_.load(std::memory_order_relaxed))(first, end, participant);
      first = part.next;
    }
  }
}

SMELT_INLINE void ThreadPool::await_job(std::uint32_t seen) {
  constexpr double spin_seconds = 500e-6;
  const double deadline = core::now() + spin_seconds;
  for (unsigned spins = 0; generation_ == seen; ++spins) {
    relax(spins);
    if (spins % 16 != 0 || core::now() < deadline) continue;
    ++sleeping_;
    while (generation_ == seen) syscall(SYS_futex, &generation_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
    --sleeping_;
  }
}

/// A job reaches its arguments through a chain of references into its callers' frames, which lie above it on the stack.
/// Each link would be a wait for the caller's cache.
SMELT_INLINE void ThreadPool::prefetch_job(int participant) const {
  constexpr std::uintptr_t frame_bytes = 1024;
  __builtin_prefetch(&parts_[participant], 1);
  const auto* const frames = reinterpret_cast<const std::byte*>(job_.load(std::memory_order_relaxed));
  for (std::uintptr_t offset = 0; offset < frame_bytes; offset += alignof(Part)) __builtin_prefetch(frames + offset);
}

SMELT_INLINE void ThreadPool::serve() {
  const int participant = ++workers_;
  for (std::uint32_t seen = 0;;) {
    await_job(seen);
    seen = generation_;
    prefetch_job(participant);
    if (visits_.fetch_add(2) % 2 == 1) take_tasks(participant);
    visits_ -= 2;
  }
}

}  // namespace smelt::backend::cpu

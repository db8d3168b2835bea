// Workers that share a range of tasks with the calling thread. They spin briefly after a job, so that the next kernel
// of a network starts within a microsecond, and then sleep.
//
// Each thread starts on the same part of every range, so it finds in its cache what it wrote for the kernel before, and
// then helps the others with theirs.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "smelt/core/config.hpp"
#include "smelt/core/function_ref.hpp"

namespace smelt::backend::cpu {

class ThreadPool {
 public:
  /// Runs the tasks [first, end). No two threads have the same `participant` at once. It must not throw.
  using Job = core::FunctionRef<void(std::int64_t first, std::int64_t end, int participant)>;

  /// The process' pool, started on first need, and again in the child after a fork.
  static ThreadPool& instance(int threads);

  /// Returns when all tasks are done. If another thread is using the pool, the caller does them alone.
  void run(std::int64_t tasks, Job job);

 private:
  struct alignas(64) Part {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  explicit ThreadPool(int threads) : threads_(threads), parts_(new Part[threads]) {}

  void start_workers();
  [[noreturn]] void serve();
  void await_job(std::uint32_t seen);
  void prefetch_job(int participant) const;
  void take_tasks(int participant);

  const int threads_;
  const std::unique_ptr<Part[]> parts_;
  std::atomic<int> workers_ = 0;
  alignas(64) std::atomic<bool> is_busy_ = false;
  alignas(64) std::atomic<std::uint32_t> generation_ = 0;
  std::atomic<const Job*> job_ = nullptr;  // in the cache line that the workers watch
  std::atomic<int> sleeping_ = 0;
  alignas(64) std::atomic<int> visits_ = 0;  // 1 while the job is open, and 2 for each worker that is inside
};

}  // namespace smelt::backend::cpu

#ifndef SMELT_COMPILED
#include "smelt/backend/cpu/thread_pool.ipp"
#endif

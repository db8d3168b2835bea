// Page-locked host memory for tensors. A block that is dropped during a transfer is reused only after it.
#pragma once

#include "smelt/backend/cuda/fence.hpp"
#include "smelt/backend/memory_pool.hpp"
#include "smelt/core/settings.hpp"

namespace smelt::backend::cuda {

/// Pinned for every context, and null if there is no room.
inline void* allocate_pinned(const Context& context, std::size_t bytes) {
  const Relaxed relaxed(context);
  void* data = nullptr;
  const int status = context.api.cuMemHostAlloc(&data, bytes, Driver::host_alloc_portable);
  if (status == Driver::error_out_of_memory) return nullptr;
  context.api.check(status, "allocating pinned memory");
  return data;
}

class PinnedMemory final : public core::Allocator, private MemoryPool::Source {
 public:
  explicit PinnedMemory(const Context& context) : context_(context) {}

  core::Block* allocate(std::size_t bytes) override {
    collect();
    core::Block* const block = pool_.take(bytes);
    block->is_pinned = true;
    EventFence::of(*block);
    return block;
  }

  // It calls no driver, for the same reasons as a device's.
  void release(core::Block* block) noexcept override {
    if (!block->fence->is_pending) return pool_.keep(block);
    const std::lock_guard lock(mutex_);
    in_flight_.push_back(block);
  }

  void trim() {
    collect();
    pool_.trim();
  }

 private:
  /// A host that runs ahead of its transfers waits once it has dropped this much, rather than pin all its memory.
  static constexpr std::size_t most_bytes_in_flight = 256 << 20;
  static constexpr std::size_t most_blocks_in_flight = 64;

  /// Gives the pool the blocks whose transfers have ended.
  void collect() {
    const std::lock_guard lock(mutex_);
    std::size_t bytes = 0;
    for (const core::Block* block : in_flight_) bytes += block->bytes;
    for (std::size_t i = 0; i < in_flight_.size();) {
      core::Block* const block = in_flight_[i];
      EventFence& fence = EventFence::of(*block);
      if (in_flight_.size() > most_blocks_in_flight || (in_flight_.size() > 1 && bytes > most_bytes_in_flight)) {
        fence.wait();
      }
      if (fence.has_passed()) {
        bytes -= block->bytes;
        in_flight_.erase(in_flight_.begin() + i);
        pool_.keep(block);
      } else {
        ++i;
      }
    }
  }

  void* obtain(std::size_t bytes) override { return allocate_pinned(context_, bytes); }

  void surrender(const core::Block& block) noexcept override {
    try {
      const Relaxed relaxed(context_);
      context_.api.check(context_.api.cuMemFreeHost(block.data), "freeing pinned memory");
    } catch (const Error& error) {
      core::log(core::LogLevel::info, "lost {} bytes of pinned memory: {}", block.bytes, error.what());
    }
  }

  Device device() const override { return Device::cpu(); }

  const Context& context_;
  MemoryPool pool_{*this};
  core::Mutex mutex_;
  core::Vector<core::Block*> in_flight_;  // oldest first
};

}  // namespace smelt::backend::cuda

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "smelt/core/device.hpp"

namespace smelt::core {

struct Array;
struct Doubts;
enum class Distribution;

/// Every allocation starts at a multiple of this: a cache line, and the widest vector.
inline constexpr std::size_t buffer_alignment = 64;

/// Stands for work on a block that the host queued and has not waited for: a transfer, or a new tensor's fill.
class Fence {
 public:
  virtual ~Fence() = default;
  virtual void wait() = 0;

  std::atomic<bool> is_pending = false;
};

/// An allocation, and what a GPU may still be doing with it. It outlives its tensors, in the pool.
struct Block {
  void* data = nullptr;
  std::size_t bytes = 0;
  const void* home = nullptr;  // stands for the stream for which it was allocated, if any
  bool is_stale = false;       // it has lain in the pool since the last trimming
  bool is_guarded = false;     // it lies between guard pages, and is never in the pool
  bool is_pinned = false;      // it is page-locked host memory

  // Sets of streams, with a bit for each.
  std::uint64_t writer = 0;  // the last that wrote it
  std::uint64_t users = 0;   // that one, and all that have read it since

  std::atomic<int> graphs = 0;  // the references that CUDA graphs hold

  /// Keeps memory of the user's alive. Such a block has no data, and is never in the pool.
  std::shared_ptr<const void> lender = nullptr;

  std::unique_ptr<Fence> fence = nullptr;

  void await_fence() const {
    if (fence != nullptr && fence->is_pending) fence->wait();
  }
};

class Allocator {
 public:
  virtual ~Allocator() = default;
  virtual Block* allocate(std::size_t bytes) = 0;
  virtual void release(Block* block) noexcept = 0;
  /// A block that stands for memory of the user's, whose contents are ready on the current stream.
  virtual Block* borrow(const std::shared_ptr<const void>& lender) { return new Block{.lender = lender}; }
  /// Drops the lender once no work uses its memory.
  virtual void end_loan(Block* block) noexcept { delete block; }
};

/// A device's memory, as its backend offers it. Everything happens on the thread's current stream.
class Memory : public Allocator {
 public:
  /// This and the next have finished when they return.
  virtual void upload(const Array& destination, const void* host, std::size_t bytes) = 0;
  virtual void download(void* host, const Array& source, std::int64_t offset, std::size_t bytes) = 0;
  /// The source is on this device or another of its kind.
  virtual void copy(const Array& destination, const Array& source, std::size_t bytes) = 0;

  // These three set all of a new, contiguous array without waiting, or give false to leave that to the host.
  virtual bool fill(const Array& /*array*/, const void* /*element*/) { return false; }
  virtual bool draw(const Array& /*array*/, Distribution /*distribution*/, std::uint64_t /*seed*/) { return false; }
  /// The source is on this device, with any strides.
  virtual bool pack(const Array& /*array*/, const Array& /*source*/) { return false; }

  /// Page-locked host memory. This and the next are only for a GPU.
  virtual Allocator& pinned() { return *this; }
  /// Queues a copy between contiguous arrays, of which one is on this device and the other is pinned.
  virtual void start_transfer(const Array& destination, const Array& source, std::size_t bytes) {
    copy(destination, source, bytes);
  }
};

/// Drops what a cache holds, for a device that has run out of memory. The cache sets it.
inline std::atomic<void (*)()> shed_cache = nullptr;

/// Defined with the backends.
Memory& memory_of(Device device);

/// Owns a block of a device's memory, or borrows the user's.
class Buffer {
 public:
  Buffer(Device device, std::size_t bytes) : Buffer(memory_of(device), bytes) {}
  Buffer(Allocator& memory, std::size_t bytes)
      : memory_(memory), block_(bytes == 0 ? nullptr : memory.allocate(bytes)), bytes_(bytes) {}
  Buffer(Allocator& memory, const std::shared_ptr<const void>& lender)
      : memory_(memory), block_(memory.borrow(lender)) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (block_ == nullptr) return;
    block_->data != nullptr ? memory_.release(block_) : memory_.end_loan(block_);
  }

  std::byte* data() const { return block_ != nullptr ? static_cast<std::byte*>(block_->data) : nullptr; }
  Block* block() const { return block_; }
  /// Zero for the user's memory.
  std::size_t bytes() const { return bytes_; }

  // For backend/doubts.hpp.
  mutable std::shared_ptr<const Doubts> doubts;  // the GPU's runs on whose success its values depend
  mutable bool is_blank = false;                 // it was made for a result, whose run is yet to be queued

 private:
  Allocator& memory_;
  Block* block_;
  std::size_t bytes_ = 0;
};

}  // namespace smelt::core

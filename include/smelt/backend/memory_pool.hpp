// Keeps freed blocks for reuse, which spares a CPU its page faults and a GPU its synchronising allocator.
//
// A block is reused only on the stream that it came back on, so work that is still queued there keeps its order.
#pragma once

#include <vector>

#include "smelt/core/buffer.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/stream.hpp"

namespace smelt::backend {

class MemoryPool {
 public:
  class Source {
   public:
    virtual ~Source() = default;
    /// Null if there is no room.
    virtual void* obtain(std::size_t bytes) = 0;
    virtual void surrender(void* data) noexcept = 0;
    virtual Device device() const = 0;
  };

  /// A block that returns to the pool at the end of a scope.
  class Lease {
   public:
    Lease(MemoryPool& pool, std::size_t bytes, Stream stream)
        : pool_(pool), bytes_(bytes), stream_(stream), data_(bytes == 0 ? nullptr : pool.take(bytes, stream)) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      if (data_ != nullptr) pool_.give_back(data_, bytes_, stream_);
    }

    std::byte* data() const { return static_cast<std::byte*>(data_); }

   private:
    MemoryPool& pool_;
    std::size_t bytes_;
    Stream stream_;
    void* data_;
  };

  explicit MemoryPool(Source& source) : source_(source) { idle_.reserve(most_blocks + 1); }

  void* take(std::size_t bytes, Stream stream);
  void give_back(void* data, std::size_t bytes, Stream stream) noexcept;

 private:
  static constexpr std::size_t most_blocks = 256;
  static constexpr std::size_t most_bytes = std::size_t{1} << 30;

  struct Block {
    void* data;
    std::size_t bytes;
    const void* stream;
  };

  void drop_oldest();

  Source& source_;
  core::Mutex mutex_;
  std::vector<Block> idle_;  // oldest first
  std::size_t idle_bytes_ = 0;
};

}  // namespace smelt::backend

#ifndef SMELT_COMPILED
#include "smelt/backend/memory_pool.ipp"
#endif

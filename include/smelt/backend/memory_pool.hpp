// Keeps freed blocks for reuse, which spares a CPU its page faults and a GPU its synchronising allocator.
#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::backend {

class MemoryPool {
 public:
  class Source {
   public:
    virtual ~Source() = default;
    /// Null if there is no room.
    virtual void* obtain(std::size_t bytes) = 0;
    virtual void surrender(const core::Block& block) noexcept = 0;
    virtual Device device() const = 0;
  };

  explicit MemoryPool(Source& source) : source_(source) {}

  /// An idle block that has that home or none, or else a new one, for which idle ones and cached plans go if they
  /// must. Without a home, it gives only a block that no stream has used. With one, a large block may have up to twice
  /// the bytes, since a GPU keeps all that is freed.
  core::Block* take(std::size_t bytes, const void* home = nullptr);

  /// Gives up the oldest blocks beyond the pool's limits at once.
  void give_back(core::Block* block) noexcept;
  /// Gives up nothing, for a device on which freeing waits.
  void keep(core::Block* block) noexcept;
  /// Gives up the oldest blocks beyond the limits, but none that was in use since the previous call.
  void trim();
  /// Gives up all the idle blocks that it can.
  void drain();

 private:
  static constexpr std::size_t most_blocks = 256;
  static constexpr std::size_t most_bytes = std::size_t{1} << 30;
  static constexpr std::size_t least_roomy_bytes = 1 << 20;

  /// This and the next give null if there is no room.
  core::Block* try_take(std::size_t bytes, const void* home);
  core::Block* add_block(std::size_t bytes, const void* home);
  void add_idle(core::Block* block);
  bool is_over_limits() const;
  bool drop_oldest(bool only_stale);

  Source& source_;
  core::Mutex mutex_;
  core::Vector<core::Block*> idle_;  // oldest first; it has room for every block
  std::size_t idle_bytes_ = 0;
  std::size_t blocks_ = 0;
};

}  // namespace smelt::backend

#ifndef SMELT_COMPILED
#include "smelt/backend/memory_pool.ipp"
#endif

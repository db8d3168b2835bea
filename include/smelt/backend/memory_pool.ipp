#pragma once

#include <algorithm>
#include <bit>

#include "smelt/backend/guards.hpp"
#include "smelt/backend/memory_pool.hpp"

namespace smelt::backend {

/// Eight sizes between one power of two and the next: at most an eighth is wasted.
inline std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, core::buffer_alignment);
  return (bytes + step - 1) / step * step;
}

SMELT_INLINE core::Block* MemoryPool::take(std::size_t bytes, const void* home) {
  if (core::Block* const block = try_take(bytes, home)) return block;
  if (const auto shed = core::shed_cache.load()) shed();
  drain();
  if (core::Block* const block = try_take(bytes, home)) return block;
  core::fail("out of memory on {}: cannot allocate {} bytes", source_.device(), bytes);
}

SMELT_INLINE void MemoryPool::drain() {
  const std::lock_guard lock(mutex_);
  while (drop_oldest(false)) continue;
}

SMELT_INLINE core::Block* MemoryPool::try_take(std::size_t bytes, const void* home) {
  const std::size_t size = size_class(bytes);
  const std::lock_guard lock(mutex_);
  if (guard() != Guard::off) return add_block(bytes, home);
  const bool may_be_roomy = home != nullptr && size >= least_roomy_bytes;
  core::Block** best = nullptr;
  bool has_outgrown = false;
  for (auto place = idle_.end(); place != idle_.begin() && (best == nullptr || (*best)->bytes != size);) {
    const core::Block* const block = *--place;
    if (block->graphs != 0 || (block->home != nullptr && block->home != home)) continue;
    if (home == nullptr && block->users != 0) continue;
    if (block->bytes < size && block->bytes >= size - size / 8) has_outgrown = true;
    if (block->bytes < size || block->bytes > (may_be_roomy ? 2 * size : size)) continue;
    if (best == nullptr || block->bytes < (*best)->bytes) best = place;
  }
  if (best == nullptr) {
    // A size that keeps growing would leave a block behind in every size class.
    core::Block* const roomy = may_be_roomy && has_outgrown ? add_block(size_class(size + size / 2), home) : nullptr;
    return roomy != nullptr ? roomy : add_block(size, home);
  }
  core::Block* const block = *best;
  block->home = home;
  idle_bytes_ -= block->bytes;
  idle_.erase(best);
  return block;
}

SMELT_INLINE void MemoryPool::give_back(core::Block* block) noexcept {
  const std::lock_guard lock(mutex_);
  add_idle(block);
  while (is_over_limits() && drop_oldest(false)) continue;
}

SMELT_INLINE void MemoryPool::keep(core::Block* block) noexcept {
  const std::lock_guard lock(mutex_);
  add_idle(block);
}

SMELT_INLINE void MemoryPool::trim() {
  const std::lock_guard lock(mutex_);
  while (is_over_limits() && drop_oldest(true)) continue;
  for (core::Block* block : idle_) block->is_stale = true;
}

SMELT_INLINE core::Block* MemoryPool::add_block(std::size_t bytes, const void* home) {
  if (blocks_ == idle_.capacity()) idle_.reserve(2 * blocks_ + most_blocks);
  std::unique_ptr<core::Block> block(new core::Block{.bytes = bytes, .home = home});
  block->data = source_.obtain(bytes);
  if (block->data == nullptr) return nullptr;
  ++blocks_;
  return block.release();
}

SMELT_INLINE void MemoryPool::add_idle(core::Block* block) {
  block->is_stale = false;
  idle_.push_back(block);
  idle_bytes_ += block->bytes;
}

SMELT_INLINE bool MemoryPool::is_over_limits() const {
  return idle_.size() > most_blocks || (idle_bytes_ > most_bytes && idle_.size() > 1);
}

SMELT_INLINE bool MemoryPool::drop_oldest(bool only_stale) {
  for (auto place = idle_.begin(); place != idle_.end(); ++place) {
    const core::Block* const block = *place;
    if (block->graphs != 0 || (only_stale && !block->is_stale)) continue;
    source_.surrender(*block);
    idle_bytes_ -= block->bytes;
    idle_.erase(place);
    --blocks_;
    delete block;
    return true;
  }
  return false;
}

}  // namespace smelt::backend

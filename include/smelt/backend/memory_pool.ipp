#pragma once

#include <algorithm>
#include <bit>

#include "smelt/backend/memory_pool.hpp"

namespace smelt::backend {

/// Eight sizes between one power of two and the next: at most an eighth is wasted.
inline std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, core::buffer_alignment);
  return (bytes + step - 1) / step * step;
}

/// CUDA's per-thread streams all go by one handle.
inline const void* identity_of(Stream stream) {
  constexpr std::uintptr_t per_thread_handle = 2;
  thread_local const char this_thread = 0;
  return reinterpret_cast<std::uintptr_t>(stream) == per_thread_handle ? static_cast<const void*>(&this_thread)
                                                                       : stream;
}

SMELT_INLINE void* MemoryPool::take(std::size_t bytes, Stream stream) {
  const std::size_t size = size_class(bytes);
  const std::lock_guard lock(mutex_);
  for (auto block = idle_.end(); block != idle_.begin();) {
    --block;
    if (block->bytes != size || block->stream != identity_of(stream)) continue;
    void* data = block->data;
    idle_bytes_ -= size;
    idle_.erase(block);
    return data;
  }
  void* data = source_.obtain(size);
  if (data == nullptr && !idle_.empty()) {
    while (!idle_.empty()) drop_oldest();
    data = source_.obtain(size);
  }
  if (data == nullptr) core::fail("out of memory on {}: cannot allocate {} bytes", source_.device(), bytes);
  return data;
}

SMELT_INLINE void MemoryPool::give_back(void* data, std::size_t bytes, Stream stream) noexcept {
  const std::lock_guard lock(mutex_);
  idle_.push_back({data, size_class(bytes), identity_of(stream)});
  idle_bytes_ += idle_.back().bytes;
  while (idle_.size() > most_blocks || (idle_bytes_ > most_bytes && idle_.size() > 1)) drop_oldest();
}

SMELT_INLINE void MemoryPool::drop_oldest() {
  source_.surrender(idle_.front().data);
  idle_bytes_ -= idle_.front().bytes;
  idle_.erase(idle_.begin());
}

}  // namespace smelt::backend

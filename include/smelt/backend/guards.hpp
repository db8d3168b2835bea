// A mode for finding a kernel's stray accesses, which no sanitizer sees. Every buffer is then a new allocation of its
// own: on a CPU between two pages that fault, and on a GPU of its exact size, which is what the simulator checks.
#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::backend {

/// The end of each CPU buffer that touches its page. An upper end comes as near as the buffer's alignment allows.
enum class Guard { off, lower, upper };

/// At first, what SMELT_GUARD says.
Guard guard();
void set_guard(Guard side);

/// Host memory under the current guard, whose bytes are all ones: a NaN in every format.
core::Block* map_guarded(std::size_t bytes);
void unmap_guarded(core::Block* block) noexcept;

/// Buffers that would be parts of one, were they not guarded.
class SeparateBuffers {
 public:
  SeparateBuffers(core::Memory& memory, const core::Vector<std::int64_t>& sizes) {
    for (const std::int64_t bytes : sizes) buffers_.push_back(std::make_shared<core::Buffer>(memory, bytes));
  }

  const core::Buffer& operator[](std::size_t position) const { return *buffers_[position]; }

 private:
  core::Vector<std::shared_ptr<core::Buffer>> buffers_;
};

}  // namespace smelt::backend

#ifndef SMELT_COMPILED
#include "smelt/backend/guards.ipp"
#endif

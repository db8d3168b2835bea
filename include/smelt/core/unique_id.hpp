#pragma once

#include <atomic>

#include "smelt/core/hash.hpp"

namespace smelt::core {

/// A number that is not zero and is never given twice. Each shared object may have a copy of the library, and
/// expressions pass between them, so each copy counts from a start of its own.
inline std::uint64_t unique_id() {
  static std::atomic<std::uint64_t> given = 0;
  const std::uint64_t start = hash_combine(1, reinterpret_cast<std::uintptr_t>(&given)) >> 1;
  return start + given.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace smelt::core

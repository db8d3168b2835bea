#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "smelt/backend/guards.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/core/shape.hpp"

namespace smelt::backend {

inline std::atomic<Guard>& guard_setting() {
  static std::atomic<Guard> side = [] {
    const std::string name = core::environment("SMELT_GUARD").value_or("off");
    if (name == "lower") return Guard::lower;
    if (name == "upper") return Guard::upper;
    if (name != "off") core::fail("SMELT_GUARD is '{}', but must be off, lower or upper", name);
    return Guard::off;
  }();
  return side;
}

SMELT_INLINE Guard guard() { return guard_setting().load(std::memory_order_relaxed); }
SMELT_INLINE void set_guard(Guard side) { guard_setting() = side; }

SMELT_INLINE core::Block* map_guarded(std::size_t bytes) {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const std::int64_t aligned = core::round_up(static_cast<std::int64_t>(bytes), core::buffer_alignment);
  const std::int64_t inner = core::round_up(aligned, page);
  std::unique_ptr<core::Block> block(new core::Block{.bytes = bytes, .is_guarded = true});
  void* const pages = mmap(nullptr, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(static_cast<std::byte*>(pages) + page, inner, PROT_READ | PROT_WRITE) != 0) {
    if (pages != MAP_FAILED) munmap(pages, inner + 2 * page);
    core::fail("out of memory on cpu: cannot allocate {} bytes between guard pages", bytes);
  }
  std::byte* const start = static_cast<std::byte*>(pages) + page;
  std::memset(start, 0xff, inner);
  block->data = guard() == Guard::upper ? start + inner - aligned : start;
  return block.release();
}

SMELT_INLINE void unmap_guarded(core::Block* block) noexcept {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  std::byte* const start = static_cast<std::byte*>(block->data) - reinterpret_cast<std::uintptr_t>(block->data) % page;
  munmap(start - page, core::round_up(static_cast<std::int64_t>(block->bytes), page) + 2 * page);
  delete block;
}

}  // namespace smelt::backend

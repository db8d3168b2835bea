#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "smelt/backend/cpu/backend.hpp"
#include "smelt/backend/cpu/host.hpp"
#include "smelt/backend/cpu/object_loader.hpp"
#include "smelt/backend/cpu/thread_pool.hpp"
#include "smelt/backend/guards.hpp"
#include "smelt/core/clock.hpp"

// Null unless the program has AddressSanitizer, which cannot see by itself where a block of the pool ends or is idle.
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void* start, std::size_t bytes);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, std::size_t bytes);

namespace smelt::backend::cpu {

class HostBackend final : public Backend {
 public:
  HostBackend() { description_ = describe_host(); }

  core::Block* allocate(std::size_t bytes) override {
    if (guard() != Guard::off) return map_guarded(bytes);
    core::Block* const block = pool().take(bytes);
    poison(*block);
    if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(block->data, bytes);
    return block;
  }
  void release(core::Block* block) noexcept override {
    if (block->is_guarded) return unmap_guarded(block);
    poison(*block);
    pool().give_back(block);
  }
  void upload(const core::Array& destination, const void* host, std::size_t bytes) override {
    copy_bytes(destination.data, host, bytes);
  }
  void download(void* host, const core::Array& source, std::int64_t offset, std::size_t bytes) override {
    std::memcpy(host, source.data + offset, bytes);
  }
  void copy(const core::Array& destination, const core::Array& source, std::size_t bytes) override {
    copy_bytes(destination.data, source.data, bytes);
  }
  void clear(void* data, std::size_t bytes) override { std::memset(data, 0, bytes); }
  Module load(const std::string& code, const std::string& name) override { return load_object(code, name); }
  bool unload(const Module& module, const core::Block& /*uses*/) noexcept override {
    return munmap(module.handle, module.bytes) == 0;
  }

  void launch(Entry entry, const Grid& grid, std::span<std::uint64_t> arguments, Stream /*stream*/) override {
    share_out(grid, [&](std::int64_t first, std::int64_t end, std::byte* scratch) {
      run_tasks(entry, arguments, first, end, scratch);
    });
  }

  double time(core::FunctionRef<void()> launches) override {
    const double start = core::now();
    launches();
    return core::now() - start;
  }

 private:
  static constexpr std::size_t huge_page = 2 << 20;

  static void poison(const core::Block& block) {
    if (__asan_poison_memory_region != nullptr) __asan_poison_memory_region(block.data, block.bytes);
  }

  /// Most of a copy into new memory is page faults, so threads take whole pages.
  void copy_bytes(std::byte* destination, const void* source, std::size_t bytes) const {
    const auto copy_pages = [&](std::int64_t first, std::int64_t end, int /*participant*/) {
      const std::size_t start = first * huge_page;
      std::memcpy(destination + start, static_cast<const std::byte*>(source) + start,
                  std::min(end * huge_page, bytes) - start);
    };
    if (bytes <= huge_page) return copy_pages(0, 1, 0);
    ThreadPool::instance(description_.processors)
        .run(static_cast<std::int64_t>((bytes - 1) / huge_page + 1), copy_pages);
  }

  void* obtain(std::size_t bytes) override {
    const bool is_large = bytes >= huge_page;
    void* data = nullptr;
    if (posix_memalign(&data, is_large ? huge_page : core::buffer_alignment, bytes) != 0) return nullptr;
    if (is_large) madvise(data, bytes, MADV_HUGEPAGE);
    return data;
  }

  void surrender(const core::Block& block) noexcept override { std::free(block.data); }
  Device device() const override { return Device::cpu(); }
};

SMELT_INLINE Backend& host_backend() {
  static auto* const backend = new HostBackend;
  return *backend;
}

SMELT_INLINE void share_out(const Grid& grid, core::FunctionRef<void(std::int64_t, std::int64_t, std::byte*)> run) {
  // Below this much work, waking the other threads takes longer than doing without them.
  constexpr std::int64_t least_shared_work = 1 << 16;
  // Kernels that ask for the same size get the same block from the pool, which is then still in the cache.
  constexpr std::int64_t least_scratch = 1 << 21;
  Backend& host = host_backend();
  const int threads = grid.tasks > 1 && grid.work >= least_shared_work ? host.description().processors : 1;
  const std::int64_t share = core::round_up(grid.scratch_bytes, least_scratch);
  const bool is_guarded = guard() != Guard::off;
  const core::Buffer scratch(host, is_guarded ? 0 : share * threads);
  const SeparateBuffers guarded(host, core::Vector<std::int64_t>(is_guarded ? threads : 0, grid.scratch_bytes));
  const auto job = [&](std::int64_t first, std::int64_t end, int participant) {
    discard_fetched_instructions();
    run(first, end, is_guarded ? guarded[participant].data() : scratch.data() + share * participant);
  };
  if (threads == 1) {
    job(0, grid.tasks, 0);
    // Stores that went past the caches are not ordered until a fence, or the pool's atomic operations.
    std::atomic_thread_fence(std::memory_order_seq_cst);
  } else {
    ThreadPool::instance(threads).run(grid.tasks, job);
  }
}

}  // namespace smelt::backend::cpu

#pragma once

#include "smelt/backend/backend.hpp"

namespace smelt::backend::cpu {

Backend& host_backend();

/// Has the threads run a grid's tasks, from a first to before an end at a time, each with scratch memory of its own.
void share_out(const Grid& grid, core::FunctionRef<void(std::int64_t, std::int64_t, std::byte*)> run);

/// Runs some of a function's tasks on this thread.
inline void run_tasks(Entry entry, std::span<std::uint64_t> arguments, std::int64_t first, std::int64_t end,
                      std::byte* scratch) {
  reinterpret_cast<void (*)(const void*, std::int64_t, std::int64_t, void*)>(entry)(arguments.data(), first, end,
                                                                                    scratch);
}

}  // namespace smelt::backend::cpu

#ifndef SMELT_COMPILED
#include "smelt/backend/cpu/backend.ipp"
#endif

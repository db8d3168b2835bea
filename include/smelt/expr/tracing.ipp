// A copy that hides its symbols cannot be found by name. But the loader lists each library's initial values for its
// thread-local variables, which are few, so each copy puts a mark among them and all use the first that has one.
#pragma once

#include <link.h>

#include <bit>
#include <cstring>

#include "smelt/core/error.hpp"
#include "smelt/expr/tracing.hpp"
#include "smelt/runtime/runtime.hpp"

namespace smelt::expr {

struct Beacon {
  // Its number changes with the layout of anything that a `Tracing` leads to.
  char mark[16] = "smelt tracing 2";
  Tracing& (*find)() = nullptr;
};

inline Tracing& own_tracing() {
  [[gnu::used]] thread_local struct {
    Beacon beacon{.find = own_tracing};
    Tracing tracing;
  } own;
  return own.tracing;
}

inline int read_beacon(dl_phdr_info* library, std::size_t /*bytes*/, void* found) {
  const Beacon wanted;
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    const auto& segment = library->dlpi_phdr[i];
    if (segment.p_type != PT_TLS) continue;
    const auto* values = std::bit_cast<const char*>(library->dlpi_addr + segment.p_vaddr);
    if (const void* beacon = memmem(values, segment.p_filesz, wanted.mark, sizeof wanted.mark)) {
      std::memcpy(found, beacon, sizeof wanted);
      return 1;
    }
  }
  return 0;
}

// The first copy stays the first, since none is ever unloaded.
SMELT_INLINE Tracing& tracing() {
  static const Beacon first = [] {
    Beacon found{.find = own_tracing};
    dl_iterate_phdr(read_beacon, &found);
    return found;
  }();
  return first.find();
}

SMELT_INLINE void refuse_single_draw(Device device, std::string_view caller, std::string_view remedy) {
  if (const bool is_in_step = tracing().scan != nullptr; is_in_step || tracing().is_in_plan) {
    core::fail(
        "{}: the function given to {} is called once, so each {} would get the same random numbers. To draw anew, {}. "
        "To keep the numbers, give a seed, or draw them outside the function",
        caller, is_in_step ? "scan" : "compile", is_in_step ? "step" : "run", remedy);
  }
  if (!runtime::is_capturing(device)) return;
  core::fail(
      "{}: the stream of {} is being captured, so each replay would get the same random numbers. Give a random "
      "operator, such as rand_like, a tensor as its seed, and change that between replays",
      caller, device);
}

}  // namespace smelt::expr

// Makes the simulator into a driver that programs cannot tell from an H100's, so that a rehearsal fails where
// hardware would: it has no report, and ignores the simulator's variables.
#include <sys/mman.h>

#include <cstdint>
#include <string_view>

namespace {

/// NVIDIA's driver needs addresses of under 40 bits, which AddressSanitizer takes unless it is told not to.
bool reserve_addresses() {
  void* const start = reinterpret_cast<void*>(std::uintptr_t{1} << 39);
  return mmap(start, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == start;
}

}  // namespace

/// The linker sends the simulator's calls of getenv here.
extern "C" const char* __wrap_getenv(
    const char* variable) {  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
  static const bool can_start = reserve_addresses();
  const std::string_view name = variable;
  if (name == "PTXSIM_DEVICES") return can_start ? "1" : "0";
  return name == "PTXSIM_ARCH" ? "sm_90" : name == "PTXSIM_STICKY_FAULTS" ? "1" : nullptr;
}

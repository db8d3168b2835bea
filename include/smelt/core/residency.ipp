#pragma once

#include <dlfcn.h>

#include "smelt/core/residency.hpp"

namespace smelt::core {

SMELT_INLINE bool keep_loaded(const void* address) {
  Dl_info found{};
  if (dladdr(address, &found) == 0) return false;
  if (dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) != nullptr) return true;
  dlerror();  // or the program's next call would get this one's message
  return false;
}

}  // namespace smelt::core

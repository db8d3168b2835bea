// A shared library that uses Smelt is never unloaded. Worker threads run its code, tensors and expressions that it gave
// away point into it, and plans are found by the addresses of its operators, which another library could get next.
#pragma once

#include "smelt/core/config.hpp"

namespace smelt::core {

/// False if `address` is in no shared library.
bool keep_loaded(const void* address);

// Being hidden, it is made once in each library.
[[gnu::visibility("hidden")]] inline const bool is_kept_loaded = keep_loaded(&is_kept_loaded);

}  // namespace smelt::core

#ifndef SMELT_COMPILED
#include "smelt/core/residency.ipp"
#endif

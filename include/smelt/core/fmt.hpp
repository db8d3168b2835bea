// Includes fmt, in a way that nvcc can compile.
#pragma once

// Under nvcc, fmt 9 turns most of its constexpr off, and then calls those functions from others that keep it.
#if defined(__NVCC__) && !defined(FMT_USE_CONSTEXPR)
#define FMT_USE_CONSTEXPR 1
#endif

#include <fmt/core.h>

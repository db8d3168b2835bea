// Includes fmt::join. Each type of element adds to a header-only build, so the library joins strings and std::int64_t.
#pragma once

// clang-format off
#include "smelt/core/fmt.hpp"
// clang-format on

// fmt 11 moved it. Until then, do without the formatters for ranges, which could clash with a user's own.
#if FMT_VERSION >= 110000
#include <fmt/ranges.h>
#else
#include <fmt/format.h>
#endif

#pragma once

#include "smelt/core/error.hpp"

namespace smelt::core {

SMELT_INLINE void throw_error(fmt::string_view format, fmt::format_args arguments) {
  throw Error(fmt::vformat(format, arguments));
}

SMELT_INLINE void throw_internal_error(const char* what) {
  throw InternalError(core::format("a bug in Smelt, please report it: expected that {}", what));
}

}  // namespace smelt::core

SMELT_INLINE void smelt::link_smelt_compiled_or_include_smelt_implementation_hpp_in_one_file() {}

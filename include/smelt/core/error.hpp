#pragma once

#include <stdexcept>
#include <utility>

#include "smelt/core/format.hpp"

namespace smelt {

/// Everything that Smelt throws. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A broken invariant: a bug in Smelt, not in the program that uses it.
class InternalError : public Error {
 public:
  using Error::Error;
};

namespace core {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args arguments);
[[noreturn]] void throw_internal_error(const char* what);

/// Reports a user's mistake.
template <class... Arguments>
[[noreturn]] void fail(Format<Arguments...> format, const Arguments&... arguments) {
  throw_error(format, fmt::make_format_args(arguments...));
}

/// Checks one of Smelt's own invariants.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw_internal_error(invariant);
}

}  // namespace core

/// Does nothing. If the library's definitions are missing, the linker prints this name among its errors.
void link_smelt_compiled_or_include_smelt_implementation_hpp_in_one_file();
#ifdef SMELT_COMPILED
[[gnu::used]] constexpr auto needs_definitions = &link_smelt_compiled_or_include_smelt_implementation_hpp_in_one_file;
#endif

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/core/error.ipp"
#endif

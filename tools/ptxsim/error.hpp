#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

#include "driver_api.hpp"
#include "types.hpp"

namespace ptxsim {

/// Every failure travels as one of these up to the entry point, which returns its code.
struct Error : std::runtime_error {
  Error(CUresult result, const std::string& message) : std::runtime_error(message), code(result) {}
  CUresult code;
};

inline std::string describe(Dim3 shape) { return fmt::format("({}, {}, {})", shape.x, shape.y, shape.z); }

template <class... Arguments>
[[noreturn]] void fail(CUresult code, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(code, fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Refuses a module because of one of its lines.
template <class... Arguments>
[[noreturn]] void fail_at(int line, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  fail(CUDA_ERROR_INVALID_PTX, "line {}: {}", line, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace ptxsim

#pragma once

#include <string>

#include "smelt/core/error.hpp"
#include "smelt/core/function_ref.hpp"

namespace smelt::io {

/// Runs `action`, and puts `context` before the message of a user's error.
inline void in_context(const std::string& context, core::FunctionRef<void()> action) {
  try {
    action();
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    core::fail("{}: {}", context, error.what());
  }
}

}  // namespace smelt::io

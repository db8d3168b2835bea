#pragma once

#include <exception>
#include <functional>
#include <string>

/// Null if `work` succeeds, or else its error's message, as no exception may cross a C interface.
inline const char* guarded(const std::function<void()>& work) {
  static std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

#pragma once

#include "smelt/core/text.hpp"
#include "smelt/io/onnx/call.hpp"

namespace smelt::io::onnx {

/// What an operator's first input may be.
enum class Takes : std::uint8_t { anything, numbers, floats, integers, booleans };

/// An entry of the table of operators. Its translation gives one tensor, or any data.
struct Operator {
  static constexpr int many = INT32_MAX;

  struct Translation {
    template <class Function>
    constexpr Translation(Function function) {
      if constexpr (std::is_convertible_v<Function, decltype(one)>) {
        one = function;
      } else {
        several = function;
      }
    }

    Value (*one)(const Call&) = nullptr;
    Data (*several)(const Call&) = nullptr;
  };

  std::string_view name;
  int most_inputs = 1;
  Takes takes = Takes::anything;
  std::string_view attributes;  // between spaces
  Translation translation;
};

inline bool has_word(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    if (core::take_until(words, " ") == word) return true;
  }
  return false;
}

}  // namespace smelt::io::onnx

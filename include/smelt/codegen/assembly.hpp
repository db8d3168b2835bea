// A piece of inline assembly, as LLVM takes it.
#pragma once

#include "smelt/core/format.hpp"

#include <string>

namespace smelt::codegen {

/// The registers are numbered from the results through the lanes of each operand.
struct InlinePtx {
  std::string text;
  std::string constraints;
  bool has_effects = true;
  bool takes_pointer = false;  // the first operand is an offset into the instruction's `memory`
};

/// So many of a word, with commas between.
inline std::string repeated(const std::string& word, int count) {
  std::string list;
  for (int i = 0; i < count; ++i) list.append(i == 0 ? "" : ",").append(word);
  return list;
}

/// As in `$2, $3, $4`.
inline std::string registers(int first, int count) {
  std::string list;
  for (int i = 0; i < count; ++i) list += core::format("{}${}", i == 0 ? "" : ", ", first + i);
  return list;
}

}  // namespace smelt::codegen

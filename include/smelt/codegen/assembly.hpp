// A piece of inline assembly, as LLVM takes it.
#pragma once

#include <string>

namespace smelt::codegen {

/// The registers are numbered from the results through the lanes of each operand.
struct InlinePtx {
  std::string text;
  std::string constraints;
  bool has_effects = true;
  bool takes_pointer = false;  // the first operand is an offset into the memory `slot`
};

/// So many of a word, with commas between.
inline std::string repeated(const std::string& word, int count) {
  std::string list;
  for (int i = 0; i < count; ++i) list.append(i == 0 ? "" : ",").append(word);
  return list;
}

}  // namespace smelt::codegen

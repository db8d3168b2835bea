// A piece of inline assembly, as LLVM takes it.
#pragma once

#include "smelt/core/format.hpp"
#include "smelt/core/hash.hpp"
#include "smelt/core/join.hpp"

#include <numeric>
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
  return core::format("{}", fmt::join(core::Vector<std::string>(count, word), ","));
}

/// As in `$2, $3, $4`.
inline std::string registers(int first, int count) {
  core::Words numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return core::format("${}", fmt::join(numbers, ", $"));
}

}  // namespace smelt::codegen

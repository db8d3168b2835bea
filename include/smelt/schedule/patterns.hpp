// Lets one compiled function serve many sizes. Each size is scheduled on its own, and where two functions differ only
// in numbers, those become arguments:
//
//   loop 56: y[i*224 + 3]   and   loop 57: y[i*228 + 3]      =>      loop a: y[i*b + 3]
//
// Run with a size's own numbers, the result is that size's own function, so it cannot be wrong for any.
#pragma once

#include <unordered_map>

#include "smelt/schedule/schedule.hpp"

namespace smelt::schedule {

/// Which numbers of the functions of one form are arguments.
struct Generalization {
  std::uint64_t form = 0;       // a hash
  core::Vector<int> arguments;  // for each number, or -1
};

std::uint64_t form_of(const Function& function);

/// `launch` with those arguments, unless numbers that would share one differ in it.
std::optional<Launch> generalized(const Launch& launch, const core::Vector<int>& arguments);

/// What the functions of one kernel have had in common so far.
class Patterns {
 public:
  /// Gives `launch` arguments for the numbers in which it differs, or has ever differed, from functions of its form.
  /// Returns nothing if they are too many.
  std::optional<Generalization> generalize(Launch& launch);

 private:
  struct Pattern {
    core::Words numbers;          // of the first function
    core::Vector<int> arguments;  // for each, or -1. Numbers that have always been equal share one
  };

  static void widen(Pattern& pattern, const core::Words& numbers);

  std::unordered_map<core::Words, Pattern, core::WordsHash> by_form_;
};

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/patterns.ipp"
#endif

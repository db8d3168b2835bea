// What a fuzzer needs to know of a reader. Each other header here describes one.
#pragma once

#include <cstddef>
#include <smelt/core/error.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace fuzz {

using Strings = std::vector<std::string>;

/// What the fuzzing engine lends to a target's own mutator.
class Engine {
 public:
  virtual ~Engine() = default;
  virtual std::size_t below(std::size_t limit) = 0;
  virtual std::string mutated(std::string bytes) = 0;
};

struct Target {
  void (*read)(std::string_view input);
  /// Inputs that the reader accepts.
  Strings (*seeds)();
  /// Words of the format.
  Strings (*dictionary)();
  /// For a format that few changes of bytes leave well-formed.
  std::string (*mutate)(std::string_view input, Engine& engine) = nullptr;
};

/// The one target of a fuzzer. CMake writes its definition.
const Target& chosen_target();

/// False if the reader refuses the input as it should. What leaves this function is a fault.
inline bool accepts(const Target& target, std::string_view input) {
  try {
    target.read(input);
    return true;
  } catch (const smelt::InternalError&) {
    throw;
  } catch (const smelt::Error&) {
    return false;
  }
}

inline void expect(bool holds, const char* property) {
  if (!holds) throw std::logic_error(std::string("expected that ") + property);
}

/// The parts between spaces.
inline Strings words(std::string_view text) {
  Strings all(1);
  for (const char letter : text) {
    if (letter != ' ') all.back() += letter;
    if (letter == ' ' && !all.back().empty()) all.emplace_back();
  }
  if (all.back().empty()) all.pop_back();
  return all;
}

}  // namespace fuzz

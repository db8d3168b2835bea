// The task: to turn a date such as "March 5, 1998" into "1998-03-05". A token is an ASCII character.
#pragma once

#include <fmt/core.h>

#include <array>
#include <random>
#include <smelt/smelt.hpp>
#include <string>
#include <vector>

namespace dates {

inline constexpr std::int64_t vocabulary = 128;
inline constexpr char padding = '\0';
inline constexpr char start = '^';
inline constexpr char end = '$';
inline constexpr std::int64_t longest_source = 18;
inline constexpr std::int64_t longest_target = 11;  // with the start or the end

struct Batch {
  std::vector<std::string> sources;
  std::vector<std::string> targets;
};

class Generator {
 public:
  /// A tenth of all dates are held out, and never come up in training.
  Batch draw(std::size_t size, bool held_out) {
    Batch batch;
    while (batch.sources.size() < size) {
      const int year = 1900 + below(200);
      const int month = 1 + below(12);
      const int day = 1 + below(31);
      if (((year + month + day) % 10 == 0) != held_out) continue;
      batch.sources.push_back(written(year, month, day));
      batch.targets.push_back(fmt::format("{}-{:02}-{:02}", year, month, day));
    }
    return batch;
  }

 private:
  int below(int bound) { return static_cast<int>(bits_() % bound); }

  std::string written(int year, int month, int day) {
    const char* const name =
        std::array{"January", "February", "March",     "April",   "May",      "June",
                   "July",    "August",   "September", "October", "November", "December"}[month - 1];
    switch (below(4)) {
      case 0: return fmt::format("{} {}, {}", name, day, year);
      case 1: return fmt::format("{} {} {}", day, name, year);
      case 2: return fmt::format("{} {:.3} {}", day, name, year);
      default: return fmt::format("{}.{}.{}", day, month, year);
    }
  }

  std::mt19937 bits_;
};

/// [texts, length], padded at the end.
inline smelt::Tensor<std::int64_t> tokens_of(const std::vector<std::string>& texts, std::int64_t length,
                                             smelt::Device device) {
  std::vector<std::int64_t> tokens;
  for (const std::string& text : texts) {
    if (std::ssize(text) > length) throw smelt::Error(fmt::format("'{}' has more than {} characters", text, length));
    for (const unsigned char character : text) {
      if (character >= vocabulary) throw smelt::Error(fmt::format("'{}' is not ASCII", text));
      tokens.push_back(character);
    }
    tokens.insert(tokens.end(), length - text.size(), padding);
  }
  return smelt::tensor({std::ssize(texts), length}, tokens, {device});
}

/// What comes before the end token.
inline std::string text_of(const smelt::Tensor<std::int64_t>& tokens) {
  std::string text;
  for (const std::int64_t token : tokens.to_vector()) text += static_cast<char>(token);
  return text.substr(0, text.find(end));
}

}  // namespace dates

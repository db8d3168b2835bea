#pragma once

#include <string_view>

namespace ptxsim {

struct Token {
  /// A directive is any word after a dot, and its text leaves the dot out: `ld.global` is a name and a directive.
  enum class Kind { name, directive, number, string, punctuation, end };

  Kind kind = Kind::end;
  std::string_view text;
  int line = 1;
};

/// Splits PTX text into tokens, which point into it.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) {}

  Token next();

 private:
  void skip_blanks_and_comments();
  std::size_t word_length() const;
  std::size_t number_length() const;
  std::size_t length_through(std::string_view opener, std::string_view closer) const;
  std::string_view take(std::size_t length);

  std::string_view rest_;
  int line_ = 1;
};

}  // namespace ptxsim

#include "syntax/lexer.hpp"

#include <algorithm>

#include "error.hpp"

namespace ptxsim {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

}  // namespace

Token Lexer::next() {
  using enum Token::Kind;
  skip_blanks_and_comments();
  if (rest_.empty()) return {end, "the end of the text", line_};
  const char first = rest_.front();
  if (first == '.') return {directive, take(word_length()).substr(1), line_};
  if (first == '%' || is_letter(first)) return {name, take(word_length()), line_};
  if (first == '"') return {string, take(length_through("\"", "\"")), line_};
  if (is_digit(first)) return {number, take(number_length()), line_};
  return {punctuation, take(1), line_};
}

void Lexer::skip_blanks_and_comments() {
  while (!rest_.empty()) {
    if (is_blank(rest_.front())) {
      take(1);
    } else if (rest_.starts_with("//")) {
      take(rest_.find('\n'));
    } else if (rest_.starts_with("/*")) {
      take(length_through("/*", "*/"));
    } else {
      return;
    }
  }
}

std::size_t Lexer::word_length() const {
  std::size_t length = 1;
  while (length < rest_.size()) {
    if (is_letter(rest_[length]) || is_digit(rest_[length])) {
      length += 1;
    } else if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  return length;
}

std::size_t Lexer::number_length() const {
  const bool is_decimal = rest_.size() < 2 || rest_[0] != '0' || !is_letter(rest_[1]);
  std::size_t length = 1;
  for (; length < rest_.size(); ++length) {
    const char c = rest_[length];
    const bool follows_exponent = is_decimal && (rest_[length - 1] == 'e' || rest_[length - 1] == 'E');
    if (!is_digit(c) && !is_letter(c) && c != '.' && !(follows_exponent && (c == '+' || c == '-'))) break;
  }
  return length;
}

std::size_t Lexer::length_through(std::string_view opener, std::string_view closer) const {
  const std::size_t position = rest_.find(closer, opener.size());
  if (position == std::string_view::npos) fail_at(line_, "{} is never closed", opener);
  return position + closer.size();
}

std::string_view Lexer::take(std::size_t length) {
  const std::string_view taken = rest_.substr(0, length);
  rest_.remove_prefix(taken.size());
  line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
  return taken;
}

}  // namespace ptxsim

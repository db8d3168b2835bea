// The C++ text of a generated program. `CALL((x, axis), sm::softmax(x, axis))` makes that call, and writes it down with
// the names and values of the listed variables, so the text cannot differ from what ran.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "generated/choices.hpp"
#include "generated/samples.hpp"

#define CALL(variables, ...) program.record({#__VA_ARGS__, #variables, program.spell_all variables}, __VA_ARGS__)

namespace generated {

// An operator's `lower` takes its types from the graph. So these two stand for expressions and tensors of every element
// type, and each operator is compiled once.
using Term = sm::Lazy<float>;
using View = sm::Tensor<float>;

template <class T, class U>
sm::Lazy<T> as(const sm::Lazy<U>& x) {
  return sm::expr::Walker::make_lazy<sm::Lazy<T>>(sm::expr::Walker::tree_of(x));
}

inline const sm::core::Array& array_of(const View& view) { return *sm::core::Access::array(view); }

inline const char* type_name(sm::DType dtype) {
  constexpr const char* names[] = {"float",        "sm::Float16",  "sm::BFloat16", "double", "std::int8_t",
                                   "std::uint8_t", "std::int32_t", "std::int64_t", "bool"};
  return names[static_cast<int>(dtype)];
}

struct Call {
  std::string_view text;
  std::string_view variables = {};
  std::vector<std::string> values = {};

  /// The text with each variable's value in its place.
  std::string written() const {
    const std::vector<std::string_view> names = words_of(variables);
    std::string result;
    const char* copied = text.data();
    for (const std::string_view word : words_of(text)) {
      const auto name = std::find(names.begin(), names.end(), word);
      const bool is_member = word.data() != text.data() && (word.data()[-1] == '.' || word.data()[-1] == ':');
      if (name == names.end() || is_member) continue;
      result.append(copied, word.data() - copied).append(values[name - names.begin()]);
      copied = word.data() + word.size();
    }
    return result.append(copied, text.data() + text.size());
  }

 private:
  static std::vector<std::string_view> words_of(std::string_view line) {
    std::vector<std::string_view> words;
    for (std::size_t end = 0, start = 0; end <= line.size(); ++end) {
      if (end < line.size() && (std::isalnum(line[end]) != 0 || line[end] == '_')) continue;
      if (end > start) words.push_back(line.substr(start, end - start));
      start = end + 1;
    }
    return words;
  }
};

class Script {
 public:
  const std::string& source() const { return source_; }

  template <class... Values>
  std::vector<std::string> spell_all(const Values&... values) const {
    return {spell(values)...};
  }

 protected:
  /// Has later calls spell the handle as `text`.
  void name(const Term& x, std::string text) { names_[sm::expr::Walker::tree_of(x).get()] = std::move(text); }
  void name(const View& x, std::string text) { names_[&array_of(x)] = std::move(text); }

  /// Gives it a line and a variable of its own.
  void declare(const Term& x, const std::string& text) { name(x, add_line("sm::Lazy", 'x', text)); }
  void declare(const View& x, const std::string& text) { name(x, add_line("auto", 't', text)); }

  template <class T>
  std::string spell(const sm::Lazy<T>& x) const {
    return names_.at(sm::expr::Walker::tree_of(x).get());
  }
  std::string spell(const View& x) const { return names_.at(&array_of(x)); }
  static std::string spell(const Extents& values) { return fmt::format("{{{}}}", fmt::join(values, ", ")); }
  static std::string spell(const sm::Shape& shape) { return spell(shape.extents()); }
  static std::string spell(const sm::Padding& padding) {
    std::vector<std::string> axes;
    for (const auto& [before, after] : padding) axes.push_back(spell(Extents{before, after}));
    return fmt::format("{{{}}}", fmt::join(axes, ", "));
  }
  template <class T>
    requires std::is_arithmetic_v<T>
  static std::string spell(T number) {
    return fmt::format("{}", number);
  }

  std::string source_;

 private:
  std::string add_line(const char* type, char letter, const std::string& text) {
    std::string variable = fmt::format("{}{}", letter, lines_++);
    source_ += fmt::format("const {} {} = {};\n", type, variable, text);
    return variable;
  }

  std::map<const void*, std::string> names_;
  int lines_ = 0;
};

}  // namespace generated

#include "bench/arithmetic.hpp"

#include <charconv>
#include <cmath>

#include "output.hpp"

namespace smelt::command {
namespace {

constexpr std::pair<std::string_view, DType> dtype_names[] = {
    {"float32", DType::f32}, {"float16", DType::f16}, {"bfloat16", DType::bf16},
    {"float64", DType::f64}, {"int8", DType::i8},     {"uint8", DType::u8},
    {"int32", DType::i32},   {"int64", DType::i64},   {"bool", DType::boolean}};

DType dtype_named(const Field& field, const std::string& name) {
  std::vector<std::string> all;
  for (const auto& [long_name, dtype] : dtype_names) {
    if (name == long_name || name == to_string(dtype)) return dtype;
    all.emplace_back(long_name);
  }
  field.fail("'{:.40}' is not one of {}", name, joined(all));
}

///   sum      = product (("+" | "-") product)*
///   product  = factor (("*" | "/" | "%") factor)*
///   factor   = "-" factor | "(" sum ")" | number | variable | "dtypeBytes(" dtype ")" | name "(" sum ("," sum)* ")"
///   variable = "args." name ("[" sum "]")*
///   dtype    = variable | name | a name in quotes
class Formula {
 public:
  Formula(const Field& field, const Variables& variables) : field_(field), variables_(variables), text_(field.text()) {}

  double as_number() { return finished(sum()); }
  DType as_dtype() { return finished(dtype()); }

 private:
  static constexpr int most_depth = 64;

  template <class Result>
  Result finished(Result result) {
    skip_spaces();
    if (at_ < text_.size()) unexpected("an operator or the end");
    return result;
  }

  double sum() {
    for (double total = product();;) {
      if (accept("+")) {
        total += product();
      } else if (accept("-")) {
        total -= product();
      } else {
        return total;
      }
    }
  }

  double product() {
    for (double total = factor();;) {
      if (accept("*")) {
        total *= factor();
      } else if (accept("/")) {
        total /= divisor();
      } else if (accept("%")) {
        total = std::fmod(total, divisor());
      } else {
        return total;
      }
    }
  }

  double divisor() {
    const double value = factor();
    if (value == 0) field_.fail("it divides by zero, before character {}", at_ + 1);
    return value;
  }

  double factor() {
    if (++depth_ > most_depth) field_.fail("it is nested more than {} deep", most_depth);
    const double value = accept("-") ? -factor() : accept("(") ? closed(sum(), ")") : atom();
    --depth_;
    return value;
  }

  double atom() {
    if (accept("args.")) return variable().number();
    if (at_ < text_.size() && std::isalpha(static_cast<unsigned char>(text_[at_])) != 0) return call(name());
    double value = 0;
    const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
    if (error != std::errc()) unexpected("a number, args.NAME or a function");
    at_ = end - text_.data();
    return value;
  }

  Field variable() {
    const std::string wanted = name();
    if (!variables_.contains(wanted)) field_.fail("args.{:.40} is in neither vars nor attrs", wanted);
    Field value = variables_.at(wanted);
    while (accept("[")) {
      const std::optional<Field> item = value.item(as_whole(closed(sum(), "]")).value_or(-1));
      if (!item) field_.fail("an index of args.{} is out of range", wanted);
      value = *item;
    }
    return value;
  }

  DType dtype() {
    if (accept("args.")) {
      const Field value = variable();
      return dtype_named(value, value.text());
    }
    for (const char* quote : {"'", "\""}) {
      if (accept(quote)) return closed(dtype_named(field_, name()), quote);
    }
    return dtype_named(field_, name());
  }

  double call(const std::string& function) {
    if (!accept("(")) field_.fail("'{0:.40}' is unknown; a variable is written args.{0:.40}", function);
    if (function == "dtypeBytes") return static_cast<double>(size_of(closed(dtype(), ")")));
    std::vector<double> arguments{sum()};
    while (accept(",")) arguments.push_back(sum());
    closed(0, ")");
    if (function == "min") return *std::ranges::min_element(arguments);
    if (function == "max") return *std::ranges::max_element(arguments);
    if (function == "floor" && arguments.size() == 1) return std::floor(arguments[0]);
    if (function == "ceil" && arguments.size() == 1) return std::ceil(arguments[0]);
    if (function == "pow" && arguments.size() == 2) return std::pow(arguments[0], arguments[1]);
    field_.fail("'{:.40}' with {} is not one of dtypeBytes(type), floor(x), ceil(x), pow(x, y), min(...) and max(...)",
                function, count_of(arguments.size(), "argument"));
  }

  std::string name() {
    const std::size_t start = at_;
    while (at_ < text_.size() && (std::isalnum(static_cast<unsigned char>(text_[at_])) != 0 || text_[at_] == '_'))
      ++at_;
    if (at_ == start) unexpected("a name");
    return text_.substr(start, at_ - start);
  }

  template <class Result>
  Result closed(Result result, std::string_view closing) {
    if (!accept(closing)) unexpected(core::format("'{}'", closing));
    return result;
  }

  void skip_spaces() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (text_.compare(at_, token.size(), token) != 0) return false;
    at_ += token.size();
    return true;
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    if (at_ == text_.size()) field_.fail("expected {}, but the formula ends", wanted);
    field_.fail("expected {} at character {}, but found '{:.20}'", wanted, at_ + 1, text_.substr(at_));
  }

  const Field& field_;
  const Variables& variables_;
  std::string text_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

double read_number(const Field& field, const Variables& variables) {
  const double value = field.json().is_string() ? Formula(field, variables).as_number() : field.number();
  if (!std::isfinite(value)) field.fail("it comes to {}", value);
  return value;
}

std::int64_t read_integer(const Field& field, const Variables& variables) {
  if (!field.json().is_string()) return field.integer();
  const double value = read_number(field, variables);
  if (!as_whole(value)) field.fail("expected a whole number, but it comes to {}", value);
  return *as_whole(value);
}

DType read_dtype(const Field& field, const Variables& variables) { return Formula(field, variables).as_dtype(); }

}  // namespace smelt::command

// fmt, at the least cost to a user's build.
#pragma once

#include <string>

#include "smelt/core/config.hpp"
#include "smelt/core/fmt.hpp"

namespace smelt::core {

// Checking the library's formats takes seconds, so it is done where smelt::compiled is built, and not by every user.
#ifdef SMELT_CHECK_FORMATS
template <class... Arguments>
using Format = fmt::format_string<Arguments...>;
#else
template <class... Arguments>
using Format = fmt::string_view;
#endif

template <class... Arguments>
std::string format(Format<Arguments...> pattern, const Arguments&... arguments) {
  return fmt::vformat(pattern, fmt::make_format_args(arguments...));
}

/// The base of a formatter that prints another value in its argument's place, under the same specification.
class ForwardingFormatter {
 public:
  constexpr auto parse(fmt::format_parse_context& context) {
    auto end = context.begin();
    while (end != context.end() && *end != '}') ++end;
    specification_ = {context.begin(), static_cast<std::size_t>(end - context.begin())};
    return end;
  }

 protected:
  std::string_view specification() const { return {specification_.data(), specification_.size()}; }

  // Not vformat_to: Clang spells its symbol differently from a libfmt 9 that GCC built.
  fmt::format_context::iterator forward(fmt::format_args substitute, fmt::format_context& context) const {
    return write(fmt::vformat(core::format("{{:{}}}", specification_), substitute), context);
  }

  static fmt::format_context::iterator write(const std::string& text, fmt::format_context& context) {
    auto out = context.out();
    for (const char letter : text) *out++ = letter;
    return out;
  }

 private:
  fmt::string_view specification_;
};

/// For a type that has a `to_string` beside it.
struct ToStringFormatter : ForwardingFormatter {
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    const std::string text = to_string(value);
    return forward(fmt::make_format_args(text), context);
  }
};

struct FloatFormatter : ForwardingFormatter {
  auto format(float value, fmt::format_context& context) const {
    return forward(fmt::make_format_args(value), context);
  }
};

}  // namespace smelt::core

// The text of explanations and profiles. Labels come from users and from model files, so they may hold any bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "smelt/core/format.hpp"
#include "smelt/core/join.hpp"
#include "smelt/runtime/report/explanation.hpp"

namespace smelt::runtime {

/// Three digits and an SI prefix, as in "1.25 GFLOP".
inline std::string with_prefix(double amount, std::string_view unit) {
  constexpr const char* prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
  int power = 0;
  for (; amount >= 999.5 && power < 6; ++power) amount /= 1000;
  return core::format("{:.3g} {}{}", amount, prefixes[power], unit);
}

/// The first `most` of `names`, and how many more there are.
inline std::string listed(const std::vector<std::string>& names, std::string_view separator,
                          std::size_t most = SIZE_MAX) {
  const core::Vector<std::string> first(names.begin(), names.begin() + std::min(names.size(), most));
  const std::string text = core::format("{}", fmt::join(first, separator));
  return names.size() > most ? core::format("{} and {} more", text, names.size() - most) : text;
}

/// As in "conv2d + relu -> f32 [8, 64, 56, 56]".
inline std::string title_of(const KernelInfo& kernel) {
  return core::format("{} -> {} {}", kernel.operators.empty() ? "copy" : listed(kernel.operators, " + "), kernel.dtype,
                      kernel.shape);
}

inline void add_once(std::vector<std::string>& names, std::string_view name) {
  if (std::find(names.begin(), names.end(), name) == names.end()) names.emplace_back(name);
}

inline constexpr std::uint32_t replacement_character = 0xFFFD;

/// Removes the first character of `text` and gives its code point, or U+FFFD for a byte that is not UTF-8.
inline std::uint32_t take_character(std::string_view& text) {
  constexpr std::uint32_t least[] = {0x80, 0x800, 0x10000};
  const auto first = static_cast<unsigned char>(text[0]);
  text.remove_prefix(1);
  if (first < 0x80) return first;
  const std::size_t more = first >= 0xF0 ? 3 : first >= 0xE0 ? 2 : 1;
  if (first < 0xC0 || first >= 0xF8 || text.size() < more) return replacement_character;
  std::uint32_t code = first & (0x3FU >> more);
  for (const char byte : text.substr(0, more)) {
    if ((byte & 0xC0) != 0x80) return replacement_character;
    code = code << 6 | (byte & 0x3F);
  }
  if (code < least[more - 1] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return replacement_character;
  text.remove_prefix(more);
  return code;
}

/// Valid UTF-8, with control characters and those in `special` written as JSON's escapes.
inline std::string escaped(std::string_view text, std::string_view special = "") {
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const std::uint32_t code = take_character(text);
    const bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0) || code == 0x2028 || code == 0x2029;
    if (is_control || code == replacement_character || special.find(before[0]) != std::string_view::npos) {
      result += core::format("\\u{:04x}", code);
    } else {
      result += before.substr(0, before.size() - text.size());
    }
  }
  return result;
}

/// A JSON string. It opens no tag, so it is also safe within a page of HTML.
inline std::string json_string(std::string_view text) { return '"' + escaped(text, "\"\\<") + '"'; }

inline std::string json_list(const std::vector<std::string>& texts) {
  core::Vector<std::string> strings;
  for (const std::string& text : texts) strings.push_back(json_string(text));
  return core::format("[{}]", fmt::join(strings, ", "));
}

}  // namespace smelt::runtime

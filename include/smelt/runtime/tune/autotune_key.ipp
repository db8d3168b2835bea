#pragma once

#include "smelt/core/error.hpp"
#include "smelt/core/text.hpp"
#include "smelt/runtime/tune/autotune_key.hpp"

namespace smelt {
namespace runtime {

inline constexpr std::string_view key_kinds[] = {
    "convolution", "transposed_convolution", "matmul", "reduction", "window", "pointwise"};

/// Visits each field but the kind, with its name, and whether it is written even where it has its default.
template <class Key, class Visitor>
void for_each_key_field(Key& key, const Visitor& visit) {
  const bool has_weight = key.kind <= AutotuneKey::Kind::matmul;
  visit("dtype", key.dtype, true);
  visit("kernel_size", key.kernel_size, false);
  visit("stride", key.stride, false);
  visit("padding", key.padding, false);
  visit("output_padding", key.output_padding, false);
  visit("dilation", key.dilation, false);
  visit("groups", key.groups, false);
  visit("bias", key.bias, has_weight);
  visit("in_channels", key.in_channels, false);
  visit("out_channels", key.out_channels, false);
  visit("batch", key.batch, false);
  visit("spatial", key.spatial, false);
  visit("rows", key.rows, false);
  visit("columns", key.columns, false);
  visit("depth", key.depth, false);
  visit("input_innermost_axis", key.input.innermost_axis, true);
  visit("input_shape_alignment", key.input.shape_alignment, true);
  visit("input_stride_alignment", key.input.stride_alignment, true);
  visit("weight_innermost_axis", key.weight.innermost_axis, has_weight);
  visit("weight_shape_alignment", key.weight.shape_alignment, has_weight);
  visit("weight_stride_alignment", key.weight.stride_alignment, has_weight);
  visit("fused", key.fused, false);
  visit("traits", key.traits, false);
  visit("device", key.device, false);
  visit("architecture", key.architecture, false);
  visit("processors", key.processors, false);
  visit("anchoring", key.anchoring, true);
  visit("version", key.version, true);
}

inline std::string field_text(std::int64_t value) { return core::format("{}", value); }
inline std::string field_text(bool value) { return value ? "true" : "false"; }
inline std::string field_text(DType value) { return to_string(value); }

inline std::string field_text(const std::string& value) {
  std::string text;
  for (const char letter : value) {
    const auto code = static_cast<unsigned char>(letter);
    const bool is_plain = code >= ' ' && letter != '%' && letter != ',' && letter != ';';
    text += is_plain ? std::string(1, letter) : core::format("%{:02X}", int{code});
  }
  return text;
}

template <class T>
std::string field_text(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text.append(&value == values.data() ? "" : ",").append(field_text(value));
  return text;
}

inline bool read_field(std::string_view text, std::int64_t& value) {
  const std::optional<std::int64_t> parsed = core::parse_integer(text);
  value = parsed.value_or(0);
  return parsed.has_value();
}

inline bool read_field(std::string_view text, bool& value) {
  value = text == "true";
  return value || text == "false";
}

inline bool read_field(std::string_view text, DType& value) {
  for (int type = 0; type <= static_cast<int>(DType::boolean); ++type) {
    value = static_cast<DType>(type);
    if (to_string(value) == text) return true;
  }
  return false;
}

inline bool read_field(std::string_view text, std::string& value) {
  value.clear();
  for (std::size_t at = 0; at < text.size(); at += text[at] == '%' ? 3 : 1) {
    if (text[at] != '%') {
      value += text[at];
      continue;
    }
    if (at + 2 >= text.size()) return false;
    const std::optional<std::int64_t> code = core::parse_integer(text.substr(at + 1, 2), 16);
    if (!code) return false;
    value += static_cast<char>(*code);
  }
  return true;
}

template <class T>
bool read_field(std::string_view text, std::vector<T>& values) {
  values.clear();
  while (!text.empty()) {
    if (!read_field(core::take_until(text, ","), values.emplace_back())) return false;
  }
  return true;
}

struct KeyWriter {
  std::string& text;

  template <class T>
  void operator()(const char* name, const T& value, bool is_always_written) const {
    if (is_always_written || value != T()) text.append("; ").append(name).append("=").append(field_text(value));
  }
};

}  // namespace runtime

SMELT_INLINE std::string to_string(const AutotuneKey& key) {
  std::string text(runtime::key_kinds[static_cast<int>(key.kind)]);
  runtime::for_each_key_field(key, runtime::KeyWriter{text});
  return text;
}

SMELT_INLINE AutotuneKey AutotuneKey::parse(std::string_view text) {
  AutotuneKey key;
  const std::string_view kind_name = core::take_until(text, "; ");
  const auto* const known = std::find(std::begin(runtime::key_kinds), std::end(runtime::key_kinds), kind_name);
  if (known == std::end(runtime::key_kinds)) core::fail("AutotuneKey::parse: '{}' is not a kind of key", kind_name);
  key.kind = static_cast<Kind>(known - runtime::key_kinds);
  while (!text.empty()) {
    std::string_view value = core::take_until(text, "; ");
    const std::string_view name = core::take_until(value, "=");
    bool is_known = false;
    runtime::for_each_key_field(key, [&](std::string_view field_name, auto& field, bool) {
      if (field_name != name) return;
      is_known = true;
      if (!runtime::read_field(value, field)) core::fail("AutotuneKey::parse: '{}' is not a value of {}", value, name);
    });
    if (!is_known) core::fail("AutotuneKey::parse: a key has no field '{}'", name);
  }
  return key;
}

}  // namespace smelt

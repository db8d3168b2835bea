// The start of a .npy file: a magic string, a version, a length, and a Python dictionary such as
//   {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#pragma once

// clang-format off
#include "smelt/core/fmt.hpp"
// clang-format on

#include <fmt/ranges.h>

#include <array>
#include <charconv>
#include <optional>

#include "smelt/io/elements.hpp"

namespace smelt::io {

inline constexpr std::string_view npy_magic = "\x93NUMPY";
inline constexpr std::uint64_t max_npy_header_bytes = 1 << 20;

/// NumPy's kind and size for each type that it shares with Smelt.
inline constexpr std::array<std::pair<std::string_view, DType>, 8> npy_types{{{"f4", DType::f32},
                                                                              {"f2", DType::f16},
                                                                              {"f8", DType::f64},
                                                                              {"i1", DType::i8},
                                                                              {"u1", DType::u8},
                                                                              {"i4", DType::i32},
                                                                              {"i8", DType::i64},
                                                                              {"b1", DType::boolean}}};

struct NpyHeader {
  StoredTensor tensor;
  bool fortran_order = false;
};

/// Knows only the literals that a plain array needs, so it never recurses.
class NpyDictionaryParser {
 public:
  NpyDictionaryParser(const InputFile& file, std::string_view text) : file_(file), rest_(text) {}

  NpyHeader parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    sequence("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr" && !descr) {
        if (accept("[")) file_.fail("structured dtypes are not supported");
        descr = string();
      } else if (key == "fortran_order" && !fortran_order) {
        fortran_order = boolean();
      } else if (key == "shape" && !shape) {
        shape = extents();
      } else {
        file_.fail("the header has an unknown or repeated key '{}'", key);
      }
    });
    skip_spaces();
    if (!rest_.empty()) malformed("its end");
    if (!descr || !fortran_order || !shape) file_.fail("the header lacks one of 'descr', 'fortran_order' and 'shape'");
    return {{.dtype = dtype_named(*descr), .shape = *shape, .big_endian = descr->starts_with('>')}, *fortran_order};
  }

 private:
  /// Items between commas. A comma may also follow the last.
  void sequence(std::string_view opening, std::string_view closing, const auto& parse_item) {
    expect(opening);
    while (!accept(closing)) {
      parse_item();
      if (!accept(",")) return expect(closing);
    }
  }

  std::string_view string() {
    skip_spaces();
    const bool is_quoted = rest_.starts_with('\'') || rest_.starts_with('"');
    const std::size_t end = is_quoted ? rest_.find(rest_.front(), 1) : std::string_view::npos;
    if (end == std::string_view::npos) malformed("a string");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(1, end - 1);
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) malformed("True or False");
    return false;
  }

  Shape extents() {
    std::vector<std::int64_t> list;
    sequence("(", ")", [&] {
      if (list.size() == max_rank) file_.fail("the shape has more than {} axes", max_rank);
      list.push_back(extent());
    });
    return list;
  }

  std::int64_t extent() {
    skip_spaces();
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error == std::errc::result_out_of_range) file_.fail("an extent of the shape overflows");
    if (error != std::errc() || number < 0) malformed("an extent");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 marked its long integers.
    return number;
  }

  DType dtype_named(std::string_view descr) const {
    const bool has_byte_order = descr.find_first_of("<>|=") == 0;
    for (const auto& [name, dtype] : npy_types) {
      if (descr.substr(has_byte_order ? 1 : 0) == name) return dtype;
    }
    file_.fail(
        "the dtype '{}' is not supported: convert it to float16, float32, float64, int8, uint8, int32, int64 or bool",
        descr);
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(fmt::format("'{}'", token));
  }

  [[noreturn]] void malformed(std::string_view expected) const {
    file_.fail("the header is malformed: expected {}, but found {:?}", expected, rest_.substr(0, 20));
  }

  const InputFile& file_;
  std::string_view rest_;
};

/// Also checks that the file holds all the elements that the header promises.
inline NpyHeader read_npy_header(const InputFile& file) {
  if (file.read_text("the magic string", 0, npy_magic.size()) != npy_magic) file.fail("it is not a .npy file");
  const std::uint64_t major = file.read_number("the version", 6, 1);
  const std::uint64_t minor = file.read_number("the version", 7, 1);
  if (major < 1 || major > 3 || minor != 0) file.fail("version {}.{} is not one of 1.0, 2.0 and 3.0", major, minor);

  const std::uint64_t length_bytes = major == 1 ? 2 : 4;
  const std::uint64_t length = file.read_number("the header's length", 8, length_bytes);
  if (length > max_npy_header_bytes) {
    file.fail("the header claims {} bytes, over the limit of {}", length, max_npy_header_bytes);
  }
  const std::uint64_t start = 8 + length_bytes;
  NpyHeader header = NpyDictionaryParser(file, file.read_text("the header", start, length)).parse();
  header.tensor.offset = start + length;
  file.require("the array", header.tensor.offset, checked_byte_count(file, "the array", header.tensor));
  return header;
}

/// Version 1.0, whose length field is ample for `max_rank` axes.
inline void write_npy_header(OutputFile& file, DType dtype, const Shape& shape) {
  const auto type = std::ranges::find(npy_types, dtype, [](const auto& entry) { return entry.second; });
  if (type == npy_types.end()) {
    file.fail(fmt::format(".npy has no {}: convert with smelt::cast<float>(), or use safetensors", dtype));
  }
  if (shape.rank() > max_rank) file.fail(fmt::format("the tensor has more than {} axes", max_rank));

  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(dtype) == 1 ? '|' : '<',
                  type->first, fmt::join(shape, ", "), shape.rank() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  constexpr std::int64_t start = 10;
  text.resize(core::round_up(start + std::ssize(text) + 1, 64) - start, ' ');
  text.back() = '\n';

  file.write(npy_magic);
  file.write_number(1, 2);
  file.write_number(text.size(), 2);
  file.write(text);
}

}  // namespace smelt::io

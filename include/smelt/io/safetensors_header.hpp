// The start of a safetensors file: a length of eight bytes, and that much JSON such as
//   {"__metadata__": {"format": "pt"}, "bias": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}
// The offsets count from the end of the JSON.
#pragma once

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>

#include "smelt/io/elements.hpp"

namespace smelt::io {

inline constexpr std::uint64_t safetensors_length_bytes = 8;
inline constexpr std::uint64_t max_safetensors_header_bytes = 100'000'000;  // the reference implementation's limit
inline constexpr std::string_view metadata_key = "__metadata__";

/// In the order of `DType`.
inline constexpr std::array<std::string_view, 9> safetensors_types{"F32", "F16", "BF16", "F64", "I8",
                                                                   "U8",  "I32", "I64",  "BOOL"};

struct SafetensorsHeader {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

/// Takes the JSON token by token, so that it stops at the first that does not belong, without building a tree.
class SafetensorsParser final : nlohmann::json::json_sax_t {
 public:
  SafetensorsParser(const InputFile& file, std::uint64_t data_start) : file_(file), data_start_(data_start) {}

  SafetensorsHeader parse(const std::string& text) && {
    nlohmann::json::sax_parse(text, static_cast<json_sax*>(this));
    return std::move(header_);
  }

 private:
  /// What the next value is.
  enum class Slot { root, tensor, metadata, text, dtype, list, list_item, ignored };

  struct Entry {
    std::optional<std::string> dtype;
    std::map<std::string, std::vector<std::int64_t>> lists;  // shape and data_offsets
  };

  static constexpr int max_depth = 16;

  Slot slot() const {
    const bool in_metadata = name_ == metadata_key;
    if (depth_ == 0) return Slot::root;
    if (depth_ == 1) return in_metadata ? Slot::metadata : Slot::tensor;
    if (in_metadata) return Slot::text;
    if (field_ == "dtype") return Slot::dtype;
    if (field_ == "shape" || field_ == "data_offsets") return depth_ == 2 ? Slot::list : Slot::list_item;
    return Slot::ignored;
  }

  /// Any value but the kind that the slot takes.
  bool other_value() const {
    switch (slot()) {
      case Slot::root: file_.fail("the header must be a JSON object");
      case Slot::tensor:
      case Slot::metadata: file_.fail("'{}' must be a JSON object", name_);
      case Slot::text:
      case Slot::dtype: file_.fail("'{}' of '{}' must be a string", field_, name_);
      case Slot::list:
      case Slot::list_item: file_.fail("'{}' of '{}' must be a list of integers from 0 to 2^63 - 1", field_, name_);
      case Slot::ignored: break;
    }
    return true;
  }

  bool null() override { return slot() == Slot::metadata || other_value(); }
  bool boolean(bool) override { return other_value(); }
  bool number_integer(number_integer_t) override { return other_value(); }
  bool number_float(number_float_t, const string_t&) override { return other_value(); }
  bool binary(binary_t&) override { return other_value(); }

  bool number_unsigned(number_unsigned_t number) override {
    if (slot() != Slot::list_item || !std::in_range<std::int64_t>(number)) return other_value();
    std::vector<std::int64_t>& list = entry_.lists[field_];
    if (list.size() == max_rank) file_.fail("'{}' of '{}' has more than {} items", field_, name_, max_rank);
    list.push_back(static_cast<std::int64_t>(number));
    return true;
  }

  bool string(string_t& text) override {
    if (slot() == Slot::text) return once(header_.metadata.emplace(field_, text).second);
    if (slot() == Slot::dtype) return once(!std::exchange(entry_.dtype, text));
    return other_value();
  }

  bool key(string_t& text) override {
    if (depth_ == 1) name_ = text;
    if (depth_ == 2) field_ = text;
    return true;
  }

  bool start_object(std::size_t) override { return (depth_ < 2 || other_value()) && descend(); }

  bool end_object() override {
    --depth_;
    if (slot() == Slot::tensor) add_tensor(std::exchange(entry_, {}));
    return true;
  }

  bool start_array(std::size_t) override {
    if (slot() == Slot::list) return once(entry_.lists.try_emplace(field_).second) && descend();
    return other_value() && descend();
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception& error) override {
    file_.fail("the header is not valid JSON: {}", error.what());
  }

  bool descend() {
    if (++depth_ > max_depth) file_.fail("the header is nested more than {} deep", max_depth);
    return true;
  }

  bool once(bool is_first) const {
    if (!is_first) file_.fail("'{}' appears twice in '{}'", field_, name_);
    return true;
  }

  void add_tensor(Entry entry) {
    const std::string part = fmt::format("the tensor '{}'", name_);
    if (!entry.dtype || entry.lists.size() != 2) {
      file_.fail("{} lacks one of 'dtype', 'shape' and 'data_offsets'", part);
    }
    const auto type = std::ranges::find(safetensors_types, *entry.dtype);
    if (type == safetensors_types.end()) file_.fail("the dtype '{}' of {} is not supported", *entry.dtype, part);
    const std::vector<std::int64_t>& range = entry.lists["data_offsets"];
    if (range.size() != 2 || range[0] > range[1]) {
      file_.fail("'data_offsets' of '{}' must be a start and an end, in order", name_);
    }

    const StoredTensor stored{.dtype = static_cast<DType>(type - safetensors_types.begin()),
                              .shape = entry.lists["shape"],
                              .offset = data_start_ + range[0]};
    const std::uint64_t needed = checked_byte_count(file_, part, stored);
    if (std::cmp_not_equal(needed, range[1] - range[0])) {
      file_.fail("{} is {} {}, which takes {} bytes, but its offsets span {}", part, stored.dtype, stored.shape, needed,
                 range[1] - range[0]);
    }
    file_.require(part, stored.offset, needed);
    if (!header_.tensors.emplace(name_, stored).second) file_.fail("{} appears twice", part);
  }

  const InputFile& file_;
  std::uint64_t data_start_;
  int depth_ = 0;
  std::string name_;   // the last key at depth 1
  std::string field_;  // the last key at depth 2
  Entry entry_;
  SafetensorsHeader header_;
};

/// The format has each byte after the header in exactly one tensor. So a file cannot ask for more memory than its size.
inline void check_coverage(const InputFile& file, const SafetensorsHeader& header, std::uint64_t data_start) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string_view>> spans;
  spans.reserve(header.tensors.size());
  for (const auto& [name, stored] : header.tensors) {
    spans.emplace_back(stored.offset, byte_count(stored.dtype, stored.shape), name);
  }
  std::ranges::sort(spans);
  std::uint64_t end = data_start;
  for (const auto& [offset, count, name] : spans) {
    if (offset < end) file.fail("the tensor '{}' overlaps another", name);
    if (offset > end) file.fail("the {} bytes before the tensor '{}' belong to no tensor", offset - end, name);
    end += count;
  }
  if (end != file.size()) file.fail("the last {} bytes belong to no tensor", file.size() - end);
}

/// Also checks that the file holds all the elements that the header promises.
inline SafetensorsHeader read_safetensors_header(const InputFile& file) {
  const std::uint64_t length = file.read_number("the header's length", 0, safetensors_length_bytes);
  if (length > max_safetensors_header_bytes) {
    file.fail("it is not a safetensors file, or its header of {} bytes is over the limit of {}", length,
              max_safetensors_header_bytes);
  }
  const std::uint64_t data_start = safetensors_length_bytes + length;
  SafetensorsHeader header =
      SafetensorsParser(file, data_start).parse(file.read_text("the header", safetensors_length_bytes, length));
  check_coverage(file, header, data_start);
  return header;
}

using NamedArray = std::pair<std::string, core::ArrayHandle>;

/// The header for elements that will follow in the order of `arrays`.
inline void write_safetensors_header(OutputFile& file, const std::vector<NamedArray>& arrays,
                                     const std::map<std::string, std::string>& metadata) {
  nlohmann::json header = nlohmann::json::object();
  if (!metadata.empty()) header[std::string(metadata_key)] = metadata;
  std::uint64_t start = 0;
  for (const auto& [name, array] : arrays) {
    if (name == metadata_key) file.fail(fmt::format("a tensor cannot be named '{}'", name));
    if (array->shape.rank() > max_rank) file.fail(fmt::format("the tensor '{}' has more than {} axes", name, max_rank));
    const std::uint64_t end = start + byte_count(array->dtype, array->shape);
    header[name] = {{"dtype", safetensors_types[static_cast<int>(array->dtype)]},
                    {"shape", array->shape.extents()},
                    {"data_offsets", {start, end}}};
    start = end;
  }

  std::string text;
  try {
    text = header.dump();
  } catch (const nlohmann::json::type_error& error) {
    file.fail(fmt::format("names and metadata must be UTF-8: {}", error.what()));
  }
  text.resize(core::round_up(std::ssize(text), 8), ' ');
  if (text.size() > max_safetensors_header_bytes) {
    file.fail(fmt::format("the header of {} bytes is over the limit of {}", text.size(), max_safetensors_header_bytes));
  }
  file.write_number(text.size(), safetensors_length_bytes);
  file.write(text);
}

}  // namespace smelt::io

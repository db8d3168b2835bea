// Changes one field of a protobuf message, at any depth, and keeps the lengths around it right.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "fuzz/target.hpp"

namespace fuzz {

class ProtobufMutator {
 public:
  ProtobufMutator(std::string_view message, Engine& engine) : engine_(engine) { parse(message, fields_, 0); }

  /// One of the message's own strings.
  std::string any_text() const { return texts_.empty() ? "" : pick(texts_); }

  /// Adds to the end of each field of that number at the top.
  void extend(std::uint32_t number, std::string_view more) {
    for (Field& field : fields_) {
      if (field.number == number) parse(more, field.members, 1);
    }
  }

  void change_a_field(const Strings& dictionary) {
    std::vector<Place> places;
    list_places(fields_, places);
    if (places.empty()) return;
    const auto [list, position] = pick(places);
    const auto field = list->begin() + position;
    if (!field->members.empty() || engine_.below(6) == 0) {
      const std::size_t action = engine_.below(3);
      if (action == 0) list->insert(field, Field(*field));
      if (action == 1) list->erase(field);
      if (action == 2) std::iter_swap(field, list->begin() + engine_.below(list->size()));
    } else if (field->wire == Wire::varint) {
      // Extents and types must mostly agree, so half of the time a number's equals change with it.
      const auto old = field->integer;
      field->integer = changed(old);
      if (engine_.below(2) == 0) return;
      for (const auto& [other_list, other_position] : places) {
        Field& other = (*other_list)[other_position];
        if (other.number == field->number && other.depth == field->depth && other.integer == old)
          other.integer = field->integer;
      }
    } else if (field->wire == Wire::fixed32) {
      field->integer = std::bit_cast<std::uint32_t>(pick(reals));
    } else {
      const std::size_t action = engine_.below(4);
      field->bytes = action == 0 ? engine_.mutated(field->bytes) : action == 1 ? any_text() : pick(dictionary);
    }
  }

  std::string message() const { return print(fields_); }

 private:
  using Wire = protozero::pbf_wire_type;

  struct Field {
    std::uint32_t number = 0;
    Wire wire = Wire::varint;
    int depth = 0;
    std::uint64_t integer = 0;
    std::string bytes = {};
    std::vector<Field> members = {};  // in place of the bytes, if those look like a message
  };
  using Place = std::pair<std::vector<Field>*, std::ptrdiff_t>;

  static constexpr float reals[] = {0,    0.5F, 1,     -1,     2,        3.7F,      1e-30F,
                                    1e4F, 3e9F, 3e38F, -3e38F, INFINITY, -INFINITY, NAN};

  template <class List>
  std::ranges::range_value_t<const List> pick(const List& list) const {
    return list[engine_.below(std::size(list))];
  }

  /// Mostly a small number, and otherwise one beside a power of two.
  std::uint64_t changed(std::uint64_t integer) const {
    constexpr int bits[] = {8, 16, 24, 28, 29, 30, 31, 31, 32, 40, 56, 58, 59, 62, 63, 63};
    const std::size_t action = engine_.below(6);
    if (action == 0) return integer + engine_.below(3) - 1;
    if (action == 1) return engine_.below(36) - 5;
    if (action < 4) return engine_.below(4);
    const std::uint64_t large = (std::uint64_t{1} << pick(bits)) + engine_.below(3) - 1;
    return engine_.below(4) == 0 ? -large : large;
  }

  /// Leaves `fields` alone if the bytes are no message.
  void parse(std::string_view bytes, std::vector<Field>& fields, int depth) {
    constexpr int deepest = 100;
    const std::size_t before = fields.size();
    try {
      for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
        Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type(), depth});
        if (field.wire == Wire::varint) field.integer = reader.get_uint64();
        if (field.wire == Wire::fixed32) field.integer = reader.get_fixed32();
        if (field.wire == Wire::fixed64) field.integer = reader.get_fixed64();
        if (field.wire != Wire::length_delimited) continue;
        field.bytes = reader.get_bytes();
        if (std::ranges::all_of(field.bytes, [](char letter) { return letter >= ' '; })) {
          texts_.push_back(field.bytes);
        } else if (depth < deepest) {
          parse(field.bytes, field.members, depth + 1);
          if (!field.members.empty()) field.bytes.clear();
        }
      }
    } catch (const protozero::exception&) {
      fields.resize(before);
    }
  }

  /// Numbers count most, since they decide sizes.
  static void list_places(std::vector<Field>& fields, std::vector<Place>& places) {
    for (Field& field : fields) {
      places.insert(places.end(), field.wire == Wire::length_delimited ? 1 : 4, {&fields, &field - fields.data()});
      list_places(field.members, places);
    }
  }

  static std::string print(const std::vector<Field>& fields) {
    std::string bytes;
    protozero::pbf_writer writer(bytes);
    for (const Field& field : fields) {
      if (field.wire == Wire::varint) writer.add_uint64(field.number, field.integer);
      if (field.wire == Wire::fixed32) writer.add_fixed32(field.number, field.integer);
      if (field.wire == Wire::fixed64) writer.add_fixed64(field.number, field.integer);
      if (field.wire == Wire::length_delimited) writer.add_bytes(field.number, field.bytes + print(field.members));
    }
    return bytes;
  }

  Engine& engine_;
  std::vector<Field> fields_;
  Strings texts_;
};

}  // namespace fuzz

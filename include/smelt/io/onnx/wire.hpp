// Protobuf's wire format, over a model's file.
#pragma once

#include <protozero/pbf_reader.hpp>

#include "smelt/io/onnx/syntax.hpp"

namespace smelt::io::onnx {

/// Walks the fields of a message. It throws protozero's exceptions where the bytes are no message.
class Fields {
 public:
  explicit Fields(const Bytes& message) : file_(*message.file), reader_(file_.image() + message.offset, message.size) {}

  bool next() {
    constexpr std::uint64_t two_varints = 20;
    file_.fetch(reader_.data().data() - file_.image(), two_varints);
    if (!reader_.next()) return false;
    number_ = static_cast<int>(reader_.tag());
    wire_ = reader_.wire_type();
    switch (wire_) {
      case Wire::varint: integer_ = reader_.get_int64(); break;
      case Wire::fixed32: real_ = reader_.get_float(); break;
      case Wire::fixed64: real_ = reader_.get_double(); break;
      default: {
        const protozero::data_view view = reader_.get_view();
        bytes_ = {&file_, static_cast<std::uint64_t>(view.data() - file_.image()), view.size()};
      }
    }
    return true;
  }

  int number() const { return number_; }
  std::int64_t integer() const { return expect(Wire::varint).integer_; }
  Bytes bytes() const { return expect(Wire::length_delimited).bytes_; }
  std::string text() const { return std::string(bytes().read()); }

  /// The values of a repeated field, which may be packed or not.
  void for_each_integer(core::FunctionRef<void(std::int64_t)> visit) const {
    if (!is_packed()) return visit(integer());
    const std::string_view packed = bytes_.read();
    const char* const end = packed.data() + packed.size();
    for (const char* at = packed.data(); at != end;)
      visit(static_cast<std::int64_t>(protozero::decode_varint(&at, end)));
  }

  template <class Real>
  void for_each_real(core::FunctionRef<void(double)> visit) const {
    if (!is_packed()) return visit(expect(sizeof(Real) == 4 ? Wire::fixed32 : Wire::fixed64).real_);
    const std::string_view packed = bytes_.read();
    if (packed.size() % sizeof(Real) != 0) throw protozero::invalid_length_exception();
    for (std::size_t at = 0; at < packed.size(); at += sizeof(Real)) {
      Real real = 0;
      std::memcpy(&real, packed.data() + at, sizeof(Real));
      visit(real);
    }
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return wire_ == Wire::length_delimited; }
  const Fields& expect(Wire wire) const {
    if (wire_ != wire) throw protozero::unknown_pbf_wire_type_exception();
    return *this;
  }

  const ModelFile& file_;
  protozero::pbf_reader reader_;
  int number_ = 0;
  Wire wire_ = Wire::unknown;
  std::int64_t integer_ = 0;
  double real_ = 0;
  Bytes bytes_;
};

}  // namespace smelt::io::onnx

// Protobuf's wire format, over a mapped file.
#pragma once

#include <sys/mman.h>

#include <protozero/pbf_reader.hpp>

#include "smelt/io/onnx/syntax.hpp"

namespace smelt::io::onnx {

/// Only the pages that are parsed become resident. Weights are read from the file straight to where they stay.
class MappedFile : public InputFile {
 public:
  explicit MappedFile(const std::string& path) : InputFile(path) {
    if (size() == 0) fail("the file is empty");
    if (size() > INT32_MAX)
      fail("it has {} bytes, but protobuf allows 2 GiB; larger weights are external data", size());
    address_ = mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, descriptor(), 0);
    if (address_ == MAP_FAILED) fail("{}", last_system_error());
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() { munmap(address_, size()); }

  std::string_view bytes() const { return {static_cast<const char*>(address_), size()}; }

 private:
  void* address_ = nullptr;
};

/// Walks the fields of a message. It throws protozero's exceptions where the bytes are no message.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() {
    if (!reader_.next()) return false;
    number_ = static_cast<int>(reader_.tag());
    wire_ = reader_.wire_type();
    switch (wire_) {
      case Wire::varint: integer_ = reader_.get_int64(); break;
      case Wire::fixed32: real_ = reader_.get_float(); break;
      case Wire::fixed64: real_ = reader_.get_double(); break;
      default: {
        const protozero::data_view view = reader_.get_view();
        bytes_ = {view.data(), view.size()};
      }
    }
    return true;
  }

  int number() const { return number_; }
  std::int64_t integer() const { return expect(Wire::varint).integer_; }
  std::string_view bytes() const { return expect(Wire::length_delimited).bytes_; }
  std::string text() const { return std::string(bytes()); }

  /// The values of a repeated field, which may be packed or not.
  void for_each_integer(core::FunctionRef<void(std::int64_t)> visit) const {
    if (!is_packed()) return visit(integer());
    const char* const end = bytes_.data() + bytes_.size();
    for (const char* at = bytes_.data(); at != end;)
      visit(static_cast<std::int64_t>(protozero::decode_varint(&at, end)));
  }

  template <class Real>
  void for_each_real(core::FunctionRef<void(double)> visit) const {
    if (!is_packed()) return visit(expect(sizeof(Real) == 4 ? Wire::fixed32 : Wire::fixed64).real_);
    if (bytes_.size() % sizeof(Real) != 0) throw protozero::invalid_length_exception();
    for (std::size_t at = 0; at < bytes_.size(); at += sizeof(Real)) {
      Real real = 0;
      std::memcpy(&real, bytes_.data() + at, sizeof(Real));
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

  protozero::pbf_reader reader_;
  int number_ = 0;
  Wire wire_ = Wire::unknown;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string_view bytes_;
};

}  // namespace smelt::io::onnx

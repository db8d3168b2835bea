// A swizzled tile in shared memory whose lines and columns can both be read without bank conflicts, and which has no
// padding.
#pragma once

#include <algorithm>

#include "smelt/schedule/language.hpp"

namespace smelt::schedule::gpu {

/// The banks span eight chunks of 16 bytes. The swizzle rotates each line's chunks within their group of eight, further
/// than those of the line before, so that the same chunk of eight lines in a row covers every bank.
class SwizzledTile {
 public:
  /// With `chunks_a_read` of 2, it is two neighbouring chunks of four lines that cover them.
  SwizzledTile(Builder& builder, DType dtype, std::int64_t lines, std::int64_t length, int chunks_a_read = 1,
               int copies = 1)
      : memory(builder.scratch(dtype, copies * lines * length)),
        lines_(lines),
        length_(length),
        chunk_(builder.target().lanes(dtype)),
        chunks_a_read_(chunks_a_read) {}

  Index offset(const Index& line, const Index& element, const Index& copy = 0) const {
    constexpr std::int64_t chunks_in_banks = 8;
    const std::int64_t group = std::min(length_ / chunk_, chunks_in_banks);
    const Index chunk = element / chunk_;
    const Index rotation = line / (chunks_in_banks / group) * chunks_a_read_;
    return (copy * lines_ + line) * length_ + (chunk / group * group + (chunk + rotation) % group) * chunk_ +
           element % chunk_;
  }

  std::int64_t lines() const { return lines_; }
  std::int64_t length() const { return length_; }

  const int memory;

 private:
  std::int64_t lines_;
  std::int64_t length_;
  std::int64_t chunk_;
  int chunks_a_read_;
};

}  // namespace smelt::schedule::gpu

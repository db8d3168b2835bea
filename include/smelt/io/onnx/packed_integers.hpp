// Integers of 2 or 4 bits, which fill a byte from its low bits up. They are unpacked by a view of the bytes, with
// shifts and masks, so a weight stays packed in memory. Bytes of i8 hold signed integers, and bytes of u8 unsigned
// ones.
#pragma once

#include "smelt/graph/bits.hpp"
#include "smelt/graph/reindex.hpp"

namespace smelt::io::onnx {

/// Whether each row of a tensor starts a byte.
inline bool has_whole_rows(const Shape& shape, int bits) { return shape.rank() > 0 && shape[-1] % (8 / bits) == 0; }

/// The rows of a tensor as bytes if each starts one, or else all its bytes in a list.
inline Shape shape_of_bytes(const Shape& shape, int bits) {
  if (!has_whole_rows(shape, bits)) return {core::ceil_div(shape.numel(), 8 / bits)};
  return graph::with_extent(shape, shape.rank() - 1, shape[-1] / (8 / bits));
}

/// The integer in `bits` bits of each byte, from bit `first` up.
inline graph::Value bits_at(graph::Value bytes, graph::Value first, int bits) {
  if (bytes.dtype() == DType::u8) return (bytes >> first) & ((1 << bits) - 1);
  return (bytes << (8 - bits - first)) >> (8 - bits);
}

/// The first `count` integers in each row of bytes.
inline graph::Value unpacked(graph::Value bytes, int bits, std::int64_t count) {
  const int last = bytes.rank() - 1;
  const Shape shape = graph::with_extent(bytes.shape(), last, count);
  graph::Indices indices = graph::own_axes(shape);
  const graph::Index position = indices[last];
  indices[last] = position / (8 / bits);
  const graph::Value holders = reindex(bytes, shape, indices);
  if (bits == 8 || shape.numel() == 0) return holders;
  return bits_at(holders, cast(iota(bytes.graph(), shape, position % (8 / bits) * bits), bytes.dtype()), bits);
}

}  // namespace smelt::io::onnx

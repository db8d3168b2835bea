// ONNX Runtime's operators on weights that are quantised in blocks. The weights stay packed.
#pragma once

#include "smelt/io/onnx/operators/indexing.hpp"
#include "smelt/io/onnx/operators/quantization.hpp"

namespace smelt::io::onnx {

inline int bits_of_weight(const Call& call) {
  const std::int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) core::fail("a width of {} bits is not supported", bits);
  return static_cast<int>(bits);
}

inline Value packed_input(const Call& call, int input) {
  if (call[input].dtype() == DType::u8 && call.datum(input).bits == 0) return call.ranked(input, 1);
  core::fail("input {} must be bytes of u8", input);
}

/// Older writers give these tables without their rows.
inline Value as_table(Value x, const char* role, std::int64_t rows, std::int64_t columns) {
  if (x.shape().numel() == Shape{rows, columns}.numel()) return reshape(x, {rows, columns});
  core::fail("the {} {} must have {} rows of {}", role, x.shape(), rows, columns);
}

/// The weight is [N, blocks, bytes of a block]. Whatever accuracy_level allows, the input is not quantised.
inline Value matmul_nbits(const Call& call) {
  const Value x = call[0];
  const auto size = [&](const char* name) { return ops::at_least(x, name, call.integer(name), 1); };
  const std::int64_t outputs = size("N");
  const std::int64_t block = size("block_size");
  const std::int64_t blocks = core::ceil_div(size("K"), block);
  const int bits = bits_of_weight(call);
  if (call.flag("weight_prepacked")) core::fail("a prepacked weight is not supported");
  if (block * bits % 8 != 0) core::fail("a block of {} does not fill whole bytes", block);
  const Value bytes = as_table(packed_input(call, 1), "weight", outputs, blocks * block * bits / 8);
  const Value levels = unpacked(bytes, bits, size("K"));

  const auto by_element = [&](Value table) {
    if (!call.has(4)) return ops::spread_over(levels, table, {1, block});
    return gather(table, 1, along(as_indices(ops::require_shape(call[4], "g_idx", {size("K")})), 1, 2));
  };
  std::optional<Value> zero_point = literal(x.graph(), DType::u8, {0, 1 << (bits - 1)});
  if (call.has(3)) {
    zero_point = zero_point_in(call, 3, [&] {
      if (core::is_float(call[3].dtype())) return by_element(as_table(call[3], "zero points", outputs, blocks));
      const Value table = as_table(packed_input(call, 3), "zero points", outputs, core::ceil_div(blocks * bits, 8));
      return by_element(unpacked(table, bits, blocks));
    });
  }
  const Value scale = by_element(as_table(call.like_first(2), "scales", outputs, blocks));
  const Value weight = cast(ops::dequantize_levels(levels, scale, zero_point), x.dtype());
  return ops::Linear::lower(x, weight, call.optional(5));
}

/// An input with `count` integers in a row. One of plain bytes has them packed, and starts each row at a byte.
inline Datum packed_rows(const Call& call, int input, std::int64_t count) {
  if (call.datum(0).bits != 0) return call.datum(input);
  const Value bytes = packed_input(call, input);
  const int bits = bits_of_weight(call);
  ops::require_shape(bytes, "packed input",
                     graph::with_extent(bytes.shape(), bytes.rank() - 1, core::ceil_div(count * bits, 8)));
  Datum rows = with_bits(unpacked(bytes, bits, count), bits);
  rows.packed = bytes;
  return rows;
}

/// An index out of range gives zeros.
inline Value gather_block_quantized(const Call& call) {
  const bool is_bytes = call.datum(0).bits == 0;
  const Datum table = packed_rows(call, 0, call.ranked(0, 1).shape()[-1] * 8 / bits_of_weight(call));
  const Value all = table.as_tensor();
  const int axis = core::normalize_axis(all.caller(), call.integer("gather_axis", 0), all.rank());
  const int blocked = core::normalize_axis(all.caller(), call.integer("quantize_axis", 1), all.rank());
  const std::int64_t block = ops::at_least(all, "block_size", call.integer("block_size", 128), 1);
  const Shape by_block = graph::with_extent(all.shape(), blocked, core::ceil_div(all.shape()[blocked], block));
  const Value indices = from_start(call[1], all.shape()[axis]);
  const Value levels = picked(table, axis, indices, graph::OutOfRange::zero);
  const auto parameter_in = [&](const Datum& input) {
    ops::require_shape(input.as_tensor(), "scale or zero point", by_block);
    if (axis != blocked)
      return ops::spread_over(levels, picked(input, axis, indices, graph::OutOfRange::zero), {blocked, block});
    return picked(input, axis, indices / call.builder.integer(block), graph::OutOfRange::zero);
  };
  std::optional<Value> zero_point =
      zero_point_in(call, 3, [&] { return parameter_in(packed_rows(call, 3, by_block[-1])); });
  if (!call.has(3) && is_bytes) zero_point = literal(all.graph(), DType::u8, {0, 1 << (table.bits - 1)});
  const Value y = ops::dequantize_levels(levels, parameter_in(float_scale(call[2])), zero_point);
  const Value is_inside = along(is_within(indices, all.shape()[axis]), axis, all.rank());
  return reshape(cast(where(is_inside, y, 0), call[2].dtype()), gathered_shape(all, axis, indices));
}

inline constexpr Operator weight_only_operators[] = {
    {"com.microsoft.MatMulNBits", 6, Takes::floats, "K N accuracy_level bits block_size weight_prepacked",
     matmul_nbits},
    {"com.microsoft.GatherBlockQuantized", 4, Takes::integers, "bits block_size gather_axis quantize_axis",
     gather_block_quantized},
};

}  // namespace smelt::io::onnx

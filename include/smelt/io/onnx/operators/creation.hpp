// Operators that make a tensor from attributes or from shapes.
#pragma once

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

inline Datum stated_datum(const Call& call) {
  Builder& builder = call.builder;
  if (call.has("value_int")) return builder.integer(call.integer("value_int"));
  if (call.has("value_ints")) return builder.integers(call.integers("value_ints"));
  if (call.has("value_float")) return reshape(builder.reals(DType::f32, {call.real("value_float", 0)}), {});
  if (call.has("value_floats")) return builder.reals(DType::f32, call.reals("value_floats"));
  return call.tensor("value");
}

inline Data stated_constant(const Call& call) { return {stated_datum(call)}; }

/// A shape from an input, which has neither a negative extent nor too many elements.
inline Shape read_shape(const Call& call, int input) {
  Shape shape = call.read_integers(input);
  if (shape.rank() > max_rank) core::fail("input {} gives more than {} axes", input, max_rank);
  shape.numel();
  return shape;
}

inline Data constant_of_shape(const Call& call) {
  const Datum fill = call.has("value") ? call.tensor("value") : literal(call.builder.graph(), DType::f32, {});
  return {with_bits(broadcast_to(call.builder.folded(reshape(fill.as_tensor(), {})), read_shape(call, 0)), fill.bits)};
}

inline Value shape_of(const Call& call) {
  const int rank = call[0].rank();
  const auto bound = [&](const char* name, int otherwise) {
    const std::int64_t axis = call.integer(name, otherwise);
    return static_cast<int>(std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  return call.builder.integers(extents_of(call[0], bound("start", 0), std::max(bound("start", 0), bound("end", rank))));
}

inline Value range(const Call& call) {
  const DType dtype = call.tensors()[0].dtype();
  // A long double holds every i64.
  const auto read = [&](int input) -> long double {
    if (core::is_float(dtype)) return call.read_real(input);
    return call.read_integer(input);
  };
  const long double steps = (read(1) - read(0)) / read(2);
  const long double count = std::ceil(core::is_float(dtype) ? static_cast<double>(steps) : steps);
  if (read(2) == 0 || !(count < 0x1p59)) {
    core::fail("from {} to {} in steps of {} there are too many elements", call.read_real(0), call.read_real(1),
               call.read_real(2));
  }
  const Value position = counting(call.builder.graph(), count > 0 ? static_cast<std::int64_t>(count) : 0);
  return cast(widen(call.scalar(0)) + cast(position, core::arithmetic_type(dtype)) * widen(call.scalar(2)), dtype);
}

inline Value eye_like(const Call& call) {
  const Value x = call.ranked(0, 2, 2);
  const Value is_on_diagonal = equal(positions(x, 1) - positions(x, 0), call.builder.integer(call.integer("k", 0)));
  return cast(is_on_diagonal, call.type("dtype", x.dtype()));
}

inline Value one_hot(const Call& call) {
  const std::int64_t depth = ops::at_least(call[0], "depth", call.read_integer(1), 0);
  const Value values = ops::require_shape(call[2], "input values", {2});
  const Value classes = unsqueeze(cast(call[0], DType::i64), call.integer("axis", -1));
  const Value each = along(counting(call.builder.graph(), depth), call.axis(classes, -1), classes.rank());
  const Value is_hot = equal(where(classes < 0, classes + call.builder.integer(depth), classes), each);
  return where(is_hot, select(values, 0, 1), select(values, 0, 0));
}

inline constexpr Operator creation_operators[] = {
    {"Constant", 0, Takes::anything, "value value_int value_ints value_float value_floats", stated_constant},
    {"ConstantOfShape", 1, Takes::integers, "value", constant_of_shape},
    {"Shape", 1, Takes::anything, "start end", shape_of},
    {"Size", 1, Takes::anything, "", [](const Call& call) { return call.builder.integer(call[0].shape().numel()); }},
    {"Range", 3, Takes::numbers, "stash_type", range},
    {"EyeLike", 1, Takes::anything, "dtype k", eye_like},
    {"OneHot", 3, Takes::numbers, "axis", one_hot},
};

}  // namespace smelt::io::onnx

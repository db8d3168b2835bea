// The checks of operands and options that several families share. Each gives back what it has checked.
#pragma once

#include "smelt/graph/graph.hpp"
#include "smelt/graph/indexing.hpp"

namespace smelt::ops {

inline graph::Value require_axes(graph::Value x, int fewest) {
  if (x.rank() >= fewest) return x;
  core::fail("{}: the input {} must have at least {} axes", x.caller(), x.shape(), fewest);
}

inline graph::Value require_channels(graph::Value x) {
  if (x.rank() >= 2) return x;
  core::fail("{}: the input {} must be [batch, channels, ...]", x.caller(), x.shape());
}

inline graph::Value require_shape(graph::Value parameter, const char* role, const Shape& expected) {
  if (parameter.shape() == expected) return parameter;
  core::fail("{}: the {} has the shape {}, but must have {}", parameter.caller(), role, parameter.shape(), expected);
}

/// A parameter with one value for each channel, shaped to broadcast over the `trailing` axes that follow them.
inline graph::Value per_channel(graph::Value parameter, const char* role, std::int64_t channels, int trailing) {
  std::vector<std::int64_t> extents(trailing + 1, 1);
  extents[0] = channels;
  return graph::reshape(require_shape(parameter, role, {channels}), extents);
}

/// An operand of one element, without its axes.
inline graph::Value one_number(graph::Value x, const char* role) {
  if (x.shape().numel() == 1) return graph::reshape(x, {});
  core::fail("{}: {} must be one number, but is {}", x.caller(), role, x.shape());
}

template <class Number>
Number not_negative(std::string_view caller, const char* option, Number value) {
  if (value >= 0) return value;
  core::fail("{}: {} is {}, but must not be negative", caller, option, value);
}

template <class Number>
Number positive(std::string_view caller, const char* option, Number value) {
  if (value > 0) return value;
  core::fail("{}: {} is {}, but must be positive", caller, option, value);
}

inline double not_zero(std::string_view caller, const char* option, double value) {
  if (value < 0 || value > 0) return value;
  core::fail("{}: {} is {}, but must be a number other than 0", caller, option, value);
}

inline double from_0_to_1(std::string_view caller, const char* option, double value) {
  if (value >= 0 && value <= 1) return value;
  core::fail("{}: {} is {}, but must be from 0 to 1", caller, option, value);
}

/// It also has an upper limit, under which the product of two options cannot overflow.
inline std::int64_t at_least(graph::Value x, const char* option, std::int64_t value, std::int64_t least) {
  if (value >= least && value <= INT32_MAX) return value;
  core::fail("{}: the {} is {}, but must be from {} to {}", x.caller(), option, value, least, INT32_MAX);
}

/// `x`, which fails as a bad index does unless `condition` holds. The complaint is "operator: what is wrong".
inline graph::Value require_that(graph::Value x, graph::Value condition, std::string_view complaint) {
  const std::string_view caller = x.caller();
  x.graph().set_current_operator(complaint);
  const graph::Value checked = graph::require(x, condition);
  x.graph().set_current_operator(caller);
  return checked;
}

inline graph::Value is_probability(graph::Value p) {
  return map(graph::MapOp::less_equal, 0, p) & map(graph::MapOp::less_equal, p, 1);
}

}  // namespace smelt::ops

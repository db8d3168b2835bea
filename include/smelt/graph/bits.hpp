// Operations on the bits of integers and booleans.
#pragma once

#include "smelt/graph/value.hpp"

namespace smelt::graph {

inline Value operator&(const Argument& a, const Argument& b) { return map(MapOp::logical_and, a, b); }
inline Value operator|(const Argument& a, const Argument& b) { return map(MapOp::logical_or, a, b); }
inline Value operator^(const Argument& a, const Argument& b) { return map(MapOp::logical_xor, a, b); }
inline Value operator<<(const Argument& a, const Argument& b) { return map(MapOp::shift_left, a, b); }
/// Keeps the sign of a signed integer.
inline Value operator>>(const Argument& a, const Argument& b) { return map(MapOp::shift_right, a, b); }
/// For integers. It has the sign of `a`, as in C++.
inline Value operator%(const Argument& a, const Argument& b) { return a - a / b * b; }

}  // namespace smelt::graph

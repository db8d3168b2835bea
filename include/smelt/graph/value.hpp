// The language in which operators are defined: handles to graph nodes, with arithmetic on them.
#pragma once

#include "smelt/core/views.hpp"
#include "smelt/graph/operations.hpp"

namespace smelt::graph {

class Graph;

class Value {
 public:
  Value(Graph& graph, int id, bool is_element = false) : graph_(&graph), id_(id), is_element_(is_element) {}

  Graph& graph() const { return *graph_; }
  int id() const { return id_; }
  const Shape& shape() const;
  int rank() const { return shape().rank(); }
  DType dtype() const;

  /// Whether this is one element in index notation. Its axes then stand for the indices in scope.
  bool is_element() const { return is_element_; }
  /// The name of the operator being lowered, for its errors.
  std::string_view caller() const;
  /// A scalar literal of this value's type.
  Value literal(double number) const;

 private:
  Graph* graph_;
  int id_;
  bool is_element_;
};

using Values = core::Vector<Value>;

/// A value, or a number that takes the type of the value beside it.
class Argument {
 public:
  Argument(Value value) : value_(value) {}
  Argument(double number) : number_(number) {}

  Value beside(const Argument& other) const { return value_ ? *value_ : other.value_->literal(number_); }

 private:
  std::optional<Value> value_;
  double number_ = 0;
};

Value input(Graph& graph, int argument, DType dtype, const Shape& shape);
Value scalar(Graph& graph, int argument, DType dtype);
Value literal(Graph& graph, DType dtype, core::Number number);

/// Applies `op` element by element, broadcasting the operands.
Value map(MapOp op, Value x);
Value map(MapOp op, const Argument& a, const Argument& b);
Value where(Value condition, const Argument& a, const Argument& b);
Value cast(Value x, DType dtype);
/// The bits of `widen(x)`, a float, as a signed integer.
Value bits_of(Value x);
/// `x` in the type in which arithmetic on it is done.
inline Value widen(Value x) { return cast(x, core::arithmetic_type(x.dtype())); }
/// Arithmetic on narrow floats is carried in f32. This gives the value that `x` would have in memory.
inline Value rounded(Value x) { return cast(widen(x), x.dtype()); }
/// `cast`, but an f32 that becomes a narrow float is not yet rounded, as the result of a sum of those is not.
Value carried_as(Value x, DType dtype);
/// `x`, which fusion must store. A narrow float is rounded.
Value materialize(Value x);

inline Value operator-(Value x) { return map(MapOp::negate, x); }
inline Value operator+(const Argument& a, const Argument& b) { return map(MapOp::add, a, b); }
inline Value operator-(const Argument& a, const Argument& b) { return map(MapOp::subtract, a, b); }
inline Value operator*(const Argument& a, const Argument& b) { return map(MapOp::multiply, a, b); }
inline Value operator/(const Argument& a, const Argument& b) { return map(MapOp::divide, a, b); }
inline Value operator<(const Argument& a, const Argument& b) { return map(MapOp::less, a, b); }
inline Value operator>(const Argument& a, const Argument& b) { return map(MapOp::less, b, a); }
inline Value minimum(const Argument& a, const Argument& b) { return map(MapOp::minimum, a, b); }
inline Value maximum(const Argument& a, const Argument& b) { return map(MapOp::maximum, a, b); }
inline Value clamp(Value x, const Argument& low, const Argument& high) { return minimum(maximum(x, low), high); }
inline Value sqrt(Value x) { return map(MapOp::sqrt, x); }
inline Value exp(Value x) { return map(MapOp::exp, x); }
inline Value log(Value x) { return map(MapOp::log, x); }
inline Value tanh(Value x) { return map(MapOp::tanh, x); }
inline Value erf(Value x) { return map(MapOp::erf, x); }

/// Folds `axes` with `op` (add, multiply, minimum or maximum). They stay, with extent 1.
Value reduce(MapOp op, Value x, const core::Vector<int>& axes);
inline Value sum(Value x, const core::Vector<int>& axes) { return reduce(MapOp::add, x, axes); }
Value mean(Value x, const core::Vector<int>& axes);
/// The axes from `first` up to the last one of `x`.
core::Vector<int> axes_from(Value x, int first);

Value view(Value x, const core::View& view);
Value reshape(Value x, const Shape& shape);
Value broadcast_to(Value x, const Shape& shape);
inline Value unsqueeze(Value x, std::int64_t axis) { return view(x, core::unsqueeze_view(x.shape(), axis)); }
inline Value squeeze(Value x, std::int64_t axis) { return view(x, core::squeeze_view(x.shape(), axis)); }

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/value.ipp"
#endif

// The leaves of expressions other than tensors: numbers and constants.
#pragma once

#include "smelt/core/unique_id.hpp"
#include "smelt/expr/expr.hpp"

namespace smelt {

/// A snapshot of a tensor that never changes, so that Smelt may fold and repack it once for all runs.
template <Element T>
class Constant : public expr::Expression<Constant<T>, T> {
 public:
  /// An undefined constant, which can only be assigned to.
  Constant() = default;

  bool defined() const { return array_ != nullptr; }
  Shape shape() const { return core::Access::array(*this)->shape; }
  Device device() const { return core::Access::array(*this)->device; }

 private:
  friend core::Access;
  friend expr::Walker;

  void record_into(expr::Recording& recording) const { recording.tensor(core::Access::array(*this)); }

  core::ArrayHandle array_;
};

namespace expr {

inline core::ArrayHandle freeze(core::Array array) {
  array.constant_id = core::unique_id();
  return std::make_shared<const core::Array>(std::move(array));
}

/// The tree of a tensor or a constant.
class TensorTree final : public ErasedTree {
 public:
  explicit TensorTree(core::ArrayHandle array) : array_(std::move(array)) {}
  void record_into(Recording& recording) const override { recording.tensor(array_); }

 private:
  core::ArrayHandle array_;
};

inline AnyTree tree_of(core::ArrayHandle array) { return ErasedTree::share(new TensorTree(std::move(array))); }

template <class N>
concept Number = std::is_arithmetic_v<N> || Element<N>;

template <class N>
concept OperandOrNumber = Operand<N> || Number<N>;

/// `number` as a `T`. An integer must fit. A deduced result has the compiler report a misuse where it is written.
template <Element T, Number N>
auto number_as(N number) {
  static_assert(FloatElement<T> || std::is_integral_v<N>,
                "a floating-point number meets an integer tensor: convert the tensor with smelt::cast<T>()");
  if constexpr (FloatElement<T>) {
    return core::Number::of(dtype_of<T>, static_cast<double>(number));
  } else {
    const auto wide = static_cast<std::int64_t>(+number);
    const core::Number held = core::Number::of(dtype_of<T>, wide);
    if (held.integer != wide || (std::is_unsigned_v<N> && wide < 0)) {
      core::fail("the number {} does not fit in {}", +number, dtype_of<T>);
    }
    return held;
  }
}

/// A number that reaches kernels as an argument, so that changing it compiles nothing.
template <Element T>
struct Scalar {
  using value_type = T;

  ScalarLeaf leaf;

  void record_into(Recording& recording) const { recording.scalar(leaf); }
};

/// An operand as it is, or a number as an operand of `T`.
template <Element T, OperandOrNumber E>
decltype(auto) as_operand(E&& value) {
  if constexpr (Operand<E>) {
    return std::forward<E>(value);
  } else {
    return Scalar<T>{make_scalar(dtype_of<T>, number_as<T>(value))};
  }
}

template <class First, class... Others>
struct FirstElementType : FirstElementType<Others...> {};

template <class First, class... Others>
  requires Operand<First>
struct FirstElementType<First, Others...> {
  using type = typename First::value_type;
};

/// The element type of the first operand among operands and numbers.
template <class... Es>
using ElementTypeOf = typename FirstElementType<Es...>::type;

}  // namespace expr

/// A snapshot of a tensor, or of an expression's value.
template <Operand E>
Constant<typename E::value_type> constant(const E& source) {
  using T = typename E::value_type;
  if constexpr (std::is_same_v<E, Constant<T>>) {
    return source;
  } else if constexpr (std::is_same_v<E, Tensor<T>>) {
    return core::Access::make<Constant<T>>(expr::freeze(*core::Access::array(source.clone())));
  } else {
    return core::Access::make<Constant<T>>(expr::freeze(*core::Access::array(Tensor<T>(source))));
  }
}

}  // namespace smelt

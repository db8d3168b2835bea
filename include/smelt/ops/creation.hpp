// New tensors. Making one needs no LLVM: the host fills it, or else a GPU with its driver's or its backend's own code.
#pragma once

#include "smelt/core/random.hpp"
#include "smelt/core/tensor.hpp"
#include "smelt/expr/usage.hpp"

namespace smelt {

struct TensorOptions {
  Device device = Device::by_default();
};

struct RandomOptions {
  /// Each element is a function of the seed and its position alone. Without a seed, each call takes the next of a
  /// sequence that is the same in every run of the program. In a function given to `compile` or `scan` that throws,
  /// since the numbers would never change: use `rand_like` and its kin there.
  std::optional<std::uint64_t> seed = std::nullopt;
  Device device = Device::by_default();
};

struct WrapOptions {
  /// Where the pointer points.
  Device device = Device::cpu();
  /// In elements. Without them, the memory is contiguous.
  Strides strides = {};
  /// What keeps the memory alive, if the caller does not. It is dropped once no tensor or queued work needs the memory.
  std::shared_ptr<const void> owner = nullptr;
};

namespace ops {

using core::Distribution;

/// The value at a row-major position of a random tensor.
double random_value(Distribution distribution, DType dtype, std::uint64_t seed, std::int64_t position);
/// `lazy_form` is what draws anew in a plan, for the error.
std::uint64_t seed_of(const RandomOptions& options, std::string_view caller, std::string_view lazy_form);

/// A tensor, a constant, or a module's parameter or buffer.
template <class X>
concept Stored = requires(const X& x) { x.device(); } && Element<typename X::value_type>;

/// `shape`, unless no tensor can have it.
Shape checked_shape(std::string_view caller, const Shape& shape);

template <Element T, class Function>
Tensor<T> generate(const Shape& shape, Device device, const Function& value_at) {
  const auto host = core::Access::make<Tensor<T>>(core::allocate_array(dtype_of<T>, shape, Device::cpu()));
  T* const elements = host.data();
  for (std::int64_t position = 0, count = shape.numel(); position < count; ++position) {
    elements[position] = static_cast<T>(value_at(position));
  }
  return host.to(device);
}

template <FloatElement T>
Tensor<T> generate_random(Distribution distribution, const Shape& shape, const RandomOptions& options) {
  const bool is_normal = distribution == Distribution::normal;
  const std::uint64_t seed =
      seed_of(options, is_normal ? "randn" : "rand", is_normal ? "randn_like(x)" : "rand_like(x)");
  if (core::ArrayHandle drawn = core::draw_on_device(dtype_of<T>, shape, options.device, distribution, seed)) {
    return core::Access::make<Tensor<T>>(std::move(drawn));
  }
  return generate<T>(shape, options.device, [distribution, seed](std::int64_t position) {
    return random_value(distribution, dtype_of<T>, seed, position);
  });
}

}  // namespace ops

/// A tensor whose elements are not set.
template <Element T>
Tensor<T> empty(const Shape& shape, const TensorOptions& options = {}) {
  return core::Access::make<Tensor<T>>(
      core::allocate_array(dtype_of<T>, ops::checked_shape("empty", shape), options.device));
}
SMELT_TYPED_USAGE(empty, Element, "shape, [options]");

/// A copy of `values`, which are in row-major order.
template <Element T>
Tensor<T> tensor(const Shape& shape, const std::vector<T>& values, const TensorOptions& options = {}) {
  if (std::ssize(values) != ops::checked_shape("tensor", shape).numel()) {
    core::fail("tensor: the shape {} has {} elements, but {} were given", shape, shape.numel(), values.size());
  }
  return ops::generate<T>(shape, options.device, [&](std::int64_t position) -> T { return values[position]; });
}
SMELT_TYPED_USAGE(tensor, Element, "shape, values, [options]");

/// `value` in every element.
template <Element T>
Tensor<T> full(const Shape& shape, std::type_identity_t<T> value, const TensorOptions& options = {}) {
  ops::checked_shape("full", shape);
  if (core::ArrayHandle filled = core::fill_on_device(dtype_of<T>, shape, options.device, &value)) {
    return core::Access::make<Tensor<T>>(std::move(filled));
  }
  return ops::generate<T>(shape, options.device, [value](std::int64_t) { return value; });
}
SMELT_TYPED_USAGE(full, Element, "shape, value, [options]");

/// `full` with 0.
template <Element T>
Tensor<T> zeros(const Shape& shape, const TensorOptions& options = {}) {
  return full<T>(ops::checked_shape("zeros", shape), T(0), options);
}
SMELT_TYPED_USAGE(zeros, Element, "shape, [options]");

/// `full` with 1.
template <Element T>
Tensor<T> ones(const Shape& shape, const TensorOptions& options = {}) {
  return full<T>(ops::checked_shape("ones", shape), T(1), options);
}
SMELT_TYPED_USAGE(ones, Element, "shape, [options]");

/// 0, 1, ..., count - 1.
template <Element T>
Tensor<T> arange(std::int64_t count, const TensorOptions& options = {}) {
  return ops::generate<T>(ops::checked_shape("arange", {count}), options.device,
                          [](std::int64_t position) { return position; });
}
SMELT_TYPED_USAGE(arange, Element, "count, [options]");

/// Uniform in [0, 1).
template <FloatElement T>
Tensor<T> rand(const Shape& shape, const RandomOptions& options = {}) {
  return ops::generate_random<T>(ops::Distribution::uniform, ops::checked_shape("rand", shape), options);
}
SMELT_TYPED_USAGE(rand, FloatElement, "shape, [options]");

/// Normal, with mean 0 and variance 1.
template <FloatElement T>
Tensor<T> randn(const Shape& shape, const RandomOptions& options = {}) {
  return ops::generate_random<T>(ops::Distribution::normal, ops::checked_shape("randn", shape), options);
}
SMELT_TYPED_USAGE(randn, FloatElement, "shape, [options]");

namespace functions {

/// A contiguous tensor with the type, shape and device of `x`.
template <ops::Stored X>
Tensor<typename X::value_type> full_like(const X& x, typename X::value_type value) {
  return full<typename X::value_type>(x.shape(), value, {x.device()});
}
auto zeros_like(const ops::Stored auto& x) { return functions::full_like(x, 0); }
auto ones_like(const ops::Stored auto& x) { return functions::full_like(x, 1); }

/// `count` evenly spaced numbers, from `first` to `last`.
template <FloatElement T>
Tensor<T> linspace(double first, double last, std::int64_t count, const TensorOptions& options = {}) {
  const double step = count > 1 ? (last - first) / static_cast<double>(count - 1) : 0;
  // Each half counts from its own end, as in PyTorch, so both ends are exact, and so is every multiple of a whole step.
  return ops::generate<T>(ops::checked_shape("linspace", {count}), options.device, [=](std::int64_t position) {
    const std::int64_t rest = count - 1 - position;
    return position <= rest ? first + step * static_cast<double>(position) : last - step * static_cast<double>(rest);
  });
}
SMELT_TYPED_USAGE(linspace, FloatElement, "first, last, count, [options]");

/// The identity matrix.
template <Element T>
Tensor<T> eye(std::int64_t size, const TensorOptions& options = {}) {
  return ops::generate<T>(ops::checked_shape("eye", {size, size}), options.device,
                          [size](std::int64_t position) { return position % (size + 1) == 0 ? 1 : 0; });
}
SMELT_TYPED_USAGE(eye, Element, "size, [options]");

/// Uniform integers in [low, high).
Tensor<std::int64_t> randint(std::int64_t low, std::int64_t high, const Shape& shape,
                             const RandomOptions& options = {});

/// 0, 1, ..., count - 1 in a random order.
Tensor<std::int64_t> randperm(std::int64_t count, const RandomOptions& options = {});

}  // namespace functions
using namespace functions;

/// A tensor over the caller's memory, with no copy. It is read-only if `T` is const. Without an owner, the memory must
/// outlive the tensor and all that use it.
template <class T>
  requires Element<std::remove_const_t<T>>
Tensor<std::remove_const_t<T>> wrap(T* data, const Shape& shape, const WrapOptions& options = {}) {
  using Plain = std::remove_const_t<T>;
  return core::Access::make<Tensor<Plain>>(
      core::wrap_array({nullptr, reinterpret_cast<std::byte*>(const_cast<Plain*>(data)), dtype_of<Plain>,
                        options.device, shape, options.strides, 0, std::is_const_v<T>},
                       options.owner));
}

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/creation.ipp"
#endif

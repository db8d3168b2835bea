// The tensors that generated programs read and write.
#pragma once

#include <cmath>
#include <cstring>
#include <smelt/backend/guards.hpp>
#include <smelt/smelt.hpp>

#include "support/seeds.hpp"

namespace generated {

namespace sm = smelt;

enum class Content {
  quarters,  ///< Small multiples of 1/4, or small integers: sums are exact in any order, and ties are common.
  spread,    ///< Floats with all their bits, and integers from their whole range.
  special,   ///< The same, with NaNs, infinities and both zeros among them.
  sparse,    ///< Nine in ten are zero, so many results are too.
  offset,    ///< One large number, with noise in its last few digits or with none.
  wide,      ///< Magnitudes from 2^-24 to 2^24, as far as the type has them.
  whole,     ///< Integers from -2 to 2.
  unset,     ///< Bytes of all ones.
};

/// A tensor of any type, with `element(i)` at position i. On a CPU its very last byte touches an upper guard page.
inline sm::core::ArrayHandle filled(sm::DType dtype, const sm::Shape& shape, sm::Device device,
                                    sm::core::FunctionRef<sm::core::Number()> element) {
  const std::int64_t size = size_of(dtype);
  const bool is_flush = device.is_cpu() && sm::backend::guard() == sm::backend::Guard::upper;
  const std::int64_t slack = is_flush ? -shape.numel() * size & (sm::core::buffer_alignment - 1) : 0;
  std::vector<std::byte> bytes(slack + shape.numel() * size);
  sm::core::with_element_type(dtype, [&]<class T>(T) {
    for (std::byte* place = bytes.data() + slack; place != bytes.data() + bytes.size(); place += size) {
      const sm::core::Number number = element();
      T value{};
      if constexpr (sm::FloatElement<T>) {
        value = static_cast<T>(static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(number.real));
      } else {
        value = static_cast<T>(number.integer);
      }
      std::memcpy(place, &value, size);
    }
  });
  sm::core::Array array = *sm::core::upload_array(sm::DType::u8, {std::ssize(bytes)}, device, bytes.data());
  array.data += slack;
  array.dtype = dtype;
  array.shape = shape;
  array.strides = sm::core::contiguous_strides(shape);
  return std::make_shared<const sm::core::Array>(std::move(array));
}

inline sm::core::ArrayHandle sample_of(sm::DType dtype, const sm::Shape& shape, Content content, int seed,
                                       sm::Device device) {
  Draws draws(seed);
  const double offset = std::array{100.3, -293.15, 5000.7}[(seed + shape.numel()) % 3];
  const double noise = (seed + shape.rank()) % 2 == 0 ? 0 : 0x1p-10;
  return filled(dtype, shape, device, [&]() -> sm::core::Number {
    if (content == Content::unset) return {NAN, dtype == sm::DType::boolean ? 1 : -1};
    if (dtype == sm::DType::boolean) return {0, draws.between(0, 1)};
    if (content == Content::quarters || content == Content::whole) {
      const std::int64_t scale = content == Content::quarters ? 4 : 1;
      const std::int64_t count = draws.between(-2 * scale, 2 * scale);
      return {static_cast<double>(count) / static_cast<double>(scale), count};
    }
    if (content == Content::sparse && draws.between(0, 9) > 0) return {};
    const auto bits = static_cast<std::int64_t>(draws.bits());
    const double real = static_cast<double>(bits) * 0x1p-62;
    if (content == Content::offset) return {offset * (1 + noise * real), 100 + bits % 2};
    if (content == Content::wide) {
      const int exponent = static_cast<int>(draws.between(-24, dtype == sm::DType::f16 ? 7 : 24));
      return {std::ldexp(real, exponent), bits >> (exponent + 24)};
    }
    if (content == Content::special && draws.between(0, 8 + shape.numel() / 4) < 2) {
      return {std::array<double, 5>{NAN, INFINITY, -INFINITY, 0.0, -0.0}[draws.between(0, 4)],
              (draws.coin() ? sm::core::Number::lowest(dtype) : sm::core::Number::highest(dtype)).integer};
    }
    return {real, bits};
  });
}

/// Integers in [1, limit], so that the zero of a masked load is not among them.
inline sm::core::ArrayHandle ranks_of(sm::DType dtype, const sm::Shape& shape, std::int64_t limit, int seed,
                                      sm::Device device) {
  Draws draws(seed);
  return filled(dtype, shape, device, [&] { return sm::core::Number{0, draws.between(1, limit)}; });
}

/// A number that the compiler knows, as an imported model's are. Its operand only says which graph it is for.
template <class T>
struct Literal {
  static constexpr std::string_view name = "literal";
  template <class...>
  using Result = T;
  sm::DType dtype;
  double value;

  sm::graph::Value lower(sm::graph::Value beside) const {
    return literal(beside.graph(), dtype, sm::core::Number::of(dtype, value));
  }
};

// The forms in which a printed program calls them.

template <class T>
sm::Tensor<T> sample(const sm::Shape& shape, Content content, int seed) {
  return sm::core::Access::make<sm::Tensor<T>>(
      sample_of(sm::dtype_of<T>, shape, content, seed, sm::Device::by_default()));
}

template <class T, class E>
sm::Lazy<T> known(const E& beside, double value, sm::DType dtype = sm::dtype_of<T>) {
  return sm::ops::make_expr(Literal<T>{dtype, value}, beside);
}

template <class T>
sm::Tensor<T> ranks(const sm::Shape& shape, std::int64_t limit, int seed) {
  return sm::core::Access::make<sm::Tensor<T>>(ranks_of(sm::dtype_of<T>, shape, limit, seed, sm::Device::by_default()));
}

}  // namespace generated

#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "smelt/core/error.hpp"
#include "smelt/core/format.hpp"
#include "smelt/core/vector.hpp"

namespace smelt {

/// The extent of each axis of a tensor, outermost first. `Shape{}` is a scalar's.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> extents) : extents_(extents) {}
  Shape(std::vector<std::int64_t> extents) : extents_(std::move(extents)) {}

  int rank() const { return static_cast<int>(extents_.size()); }
  /// The number of elements. Throws if an extent is negative or the product overflows.
  std::int64_t numel() const;
  /// The extent of an axis; a negative axis counts from the end.
  std::int64_t operator[](std::int64_t axis) const;

  const std::vector<std::int64_t>& extents() const& { return extents_; }
  std::vector<std::int64_t> extents() const&& { return extents_; }
  auto begin() const { return extents_.begin(); }
  auto end() const { return extents_.end(); }

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  std::vector<std::int64_t> extents_;
};

/// The distance, in elements, between neighbours along each axis. It may be zero or negative.
using Strides = std::vector<std::int64_t>;

/// One axis or a list of them; a negative axis counts from the end.
class Axes {
 public:
  Axes(std::integral auto axis) : axes_{static_cast<std::int64_t>(axis)} {}
  Axes(std::initializer_list<std::int64_t> axes) : axes_(axes) {}
  Axes(std::vector<std::int64_t> axes) : axes_(std::move(axes)) {}

  auto begin() const { return axes_.begin(); }
  auto end() const { return axes_.end(); }

 private:
  std::vector<std::int64_t> axes_;
};

std::string to_string(const Shape& shape);

namespace core {

constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return floor_div(a + b - 1, b); }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t multiple) { return ceil_div(a, multiple) * multiple; }
constexpr std::int64_t round_up_to_power_of_two(std::int64_t a) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(a)));
}

/// A size that is negative or too large, found by arithmetic that does not know whom it serves.
class SizeError : public Error {
 public:
  using Error::Error;
};

/// Calls `function`, and names `caller` in a SizeError that it throws.
template <class Function>
auto in_the_name_of(std::string_view caller, const Function& function) {
  try {
    return function();
  } catch (const SizeError& error) {
    if (caller.empty()) throw;
    fail("{}: {}", caller, error.what());
  }
}

/// a * b + c. Throws if that overflows.
std::int64_t checked_multiply_add(std::int64_t a, std::int64_t b, std::int64_t c);

Strides contiguous_strides(const Shape& shape);

/// `axis` in [0, rank), or an error in the name of `caller`.
int normalize_axis(std::string_view caller, std::int64_t axis, int rank);
/// The same for a list, in which no axis may repeat.
Vector<int> normalize_axes(std::string_view caller, const Axes& axes, int rank);

/// The shape to which both broadcast, by NumPy's rule.
Shape broadcast_shapes(std::string_view caller, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

/// `requested` with its one -1, if any, replaced so that it has as many elements as `source`.
Shape infer_reshape(std::string_view caller, const Shape& source, const Shape& requested);

}  // namespace core
}  // namespace smelt

template <>
struct fmt::formatter<smelt::Shape> : smelt::core::ToStringFormatter {};

#ifndef SMELT_COMPILED
#include "smelt/core/shape.ipp"
#endif

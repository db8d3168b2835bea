// The types of options that have a value for each spatial axis.
#pragma once

#include <array>
#include <concepts>
#include <vector>

#include "smelt/core/error.hpp"

namespace smelt {
namespace ops {

/// Up to three values, held without allocating.
template <class T>
class SpatialValues {
 public:
  int size() const { return count_; }
  const T* begin() const { return values_.data(); }
  const T* end() const { return values_.data() + count_; }

 protected:
  void append(const T& value) {
    if (count_ == std::ssize(values_))
      core::fail("an option has more than 3 values, but needs one, or one for each spatial axis");
    values_[count_++] = value;
  }

 private:
  std::array<T, 3> values_ = {};
  int count_ = 0;
};

}  // namespace ops

/// One value for all spatial axes, `2`, or one for each, `{2, 1}`.
class PerAxis : public ops::SpatialValues<std::int64_t> {
 public:
  PerAxis() = default;
  PerAxis(std::integral auto value) { append(static_cast<std::int64_t>(value)); }
  PerAxis(std::initializer_list<std::int64_t> values) {
    for (const std::int64_t value : values) append(value);
  }
  PerAxis(const std::vector<std::int64_t>& values) {
    for (const std::int64_t value : values) append(value);
  }
};

/// One factor for all spatial axes, `1.5`, or one for each, `{2, 0.5}`.
class Scales : public ops::SpatialValues<double> {
 public:
  Scales() = default;
  Scales(std::integral auto value) { append(static_cast<double>(value)); }
  Scales(double value) { append(value); }
  Scales(std::initializer_list<double> values) {
    for (const double value : values) append(value);
  }
  Scales(const std::vector<double>& values) {
    for (const double value : values) append(value);
  }
};

/// The same on all sides, `1`; for each spatial axis, `{1, 2}`; or before and after each, `{{0, 1}, {2, 3}}`.
class Padding : public ops::SpatialValues<std::array<std::int64_t, 2>> {
 public:
  struct Sides {
    Sides(std::integral auto both) : before(static_cast<std::int64_t>(both)), after(before) {}
    Sides(std::int64_t first, std::int64_t second) : before(first), after(second) {}

    std::int64_t before;
    std::int64_t after;
  };

  Padding(std::integral auto width) : Padding({Sides(width)}) {}
  Padding(std::initializer_list<Sides> axes) {
    for (const Sides sides : axes) append({sides.before, sides.after});
  }
  Padding(const std::vector<Sides>& axes) {
    for (const Sides sides : axes) append({sides.before, sides.after});
  }

  /// As much as gives ceil(extent / stride) windows along each axis. An odd amount has its larger half at the end.
  static Padding same() { return INT64_MIN; }
  bool is_same() const { return size() == 1 && begin()->front() == INT64_MIN; }
};

}  // namespace smelt

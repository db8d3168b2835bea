// Inputs for tests, and the plain loops from which expected values are made.
#pragma once

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "support/checks.hpp"

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The largest relative error of one rounding to `T`.
template <smelt::FloatElement T>
inline constexpr double roundoff = std::is_same_v<T, double>           ? 0x1p-53
                                   : std::is_same_v<T, float>          ? 0x1p-24
                                   : std::is_same_v<T, smelt::Float16> ? 0x1p-11
                                                                       : 0x1p-8;

/// The same for the type in which arithmetic on `T` is done.
template <smelt::FloatElement T>
inline constexpr double arithmetic_roundoff = std::min(roundoff<T>, roundoff<float>);

using Point = std::vector<std::int64_t>;

/// Visits the points of `shape` in row-major order.
template <class Visit>
void for_each_point(const smelt::Shape& shape, const Visit& visit) {
  const Point& extents = shape.extents();
  Point point(extents.size(), 0);
  for (std::int64_t left = shape.numel(); left > 0; --left) {
    visit(std::as_const(point));
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      if (++point[axis] < extents[axis]) break;
      point[axis] = 0;
    }
  }
}

template <class Function>
Values tabulate(const smelt::Shape& shape, const Function& value_at) {
  Values values(shape, {});
  for_each_point(shape, [&](const Point& point) { values.elements.push_back(value_at(point)); });
  return values;
}

/// Where in row-major order a tensor of `shape` has the element that broadcasts to `point`.
inline std::int64_t position_in(const smelt::Shape& shape, const Point& point) {
  std::int64_t position = 0;
  const std::int64_t* coordinate = point.data() + point.size() - shape.rank();
  for (const std::int64_t extent : shape) position = position * extent + *coordinate++ % extent;
  return position;
}

inline double at(const Values& values, const Point& point) { return values.elements[position_in(values.shape, point)]; }

template <class Function>
Values mapped(Values values, const Function& function) {
  for (double& element : values.elements) element = function(element);
  return values;
}

/// Each element after one rounding to `T`.
template <smelt::FloatElement T>
Values rounded(const Values& values) {
  return mapped(values, [](double x) { return static_cast<T>(x); });
}

/// The elements that lie along `axes`, for each point of the other axes.
class Fibres {
 public:
  Fibres(const Values& values, const Point& axes) {
    Point extents = values.shape.extents();
    for (const std::int64_t axis : axes) extents[axis < 0 ? axis + values.shape.rank() : axis] = 1;
    shape_ = extents;
    fibres_.resize(shape_.numel());
    auto next = values.elements.begin();
    for_each_point(values.shape, [&](const Point& point) { fibres_[position_in(shape_, point)].push_back(*next++); });
  }

  /// One value for each fibre. The axes stay, with extent 1.
  template <class Fold>
  Values fold(const Fold& function) const {
    Values values(shape_, {});
    for (const std::vector<double>& fibre : fibres_) values.elements.push_back(function(fibre));
    return values;
  }

 private:
  smelt::Shape shape_;
  std::vector<std::vector<double>> fibres_;
};

inline double total_of(const std::vector<double>& xs) {
  long double total = 0;
  for (const double x : xs) total += x;
  return static_cast<double>(total);
}

inline double mean_of(const std::vector<double>& xs) { return total_of(xs) / static_cast<double>(xs.size()); }

/// The variance of a population.
inline double variance_of(std::vector<double> xs) {
  const double mean = mean_of(xs);
  for (double& x : xs) x = (x - mean) * (x - mean);
  return mean_of(xs);
}

inline double largest_of(const std::vector<double>& xs) { return *std::max_element(xs.begin(), xs.end()); }
inline double smallest_of(const std::vector<double>& xs) { return *std::min_element(xs.begin(), xs.end()); }

/// Makes tensors on one device. The random ones are the same in every run, and differ from call to call.
class Inputs {
 public:
  explicit Inputs(smelt::Device device) : device_(device) {}

  template <class T = float>
  smelt::Tensor<T> from(const Values& values) const {
    std::vector<T> elements;
    elements.reserve(values.elements.size());
    for (const double element : values.elements) elements.push_back(static_cast<T>(element));
    return smelt::tensor<T>(values.shape, elements, {.device = device_});
  }

  template <class T = float>
  smelt::Tensor<T> list(const std::vector<double>& elements) const {
    return from<T>({{std::ssize(elements)}, elements});
  }

  /// `first`, `first + 1` and so on, in row-major order.
  template <class T = float>
  smelt::Tensor<T> counting(const smelt::Shape& shape, double first = 0) const {
    return from<T>(tabulate(shape, [&](const Point&) { return first++; }));
  }

  /// Whole numbers from `low` to `high`. Sums of small ones, and of their products, are exact in any order.
  template <class T = float>
  smelt::Tensor<T> integers(const smelt::Shape& shape, int low = -4, int high = 4) {
    return from<T>(tabulate(shape, [&](const Point&) { return std::floor(draw(low, high + 1)); }));
  }

  template <class T = float>
  smelt::Tensor<T> reals(const smelt::Shape& shape, double low = -1, double high = 1) {
    return from<T>(tabulate(shape, [&](const Point&) { return draw(low, high); }));
  }

 private:
  double draw(double low, double high) { return low + (high - low) * static_cast<double>(bits_() >> 11) * 0x1p-53; }

  smelt::Device device_;
  std::mt19937_64 bits_;
};

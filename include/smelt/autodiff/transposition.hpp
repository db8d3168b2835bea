// The gradient of `reindex`. A read y[o] = x[f(o)] sends dy[o] to dx[f(o)], which is a scatter; solving f(o) = p for o
// makes it a gather again, so it needs no atomics, is reproducible and fuses:
//
//   y[o, t] = x[2*o + t]      =>      dx[p] = sum over n of dy[p / 2 - n, p % 2 + 2*n]
#pragma once

#include <algorithm>

#include "smelt/autodiff/cotangents.hpp"
#include "smelt/autodiff/equations.hpp"
#include "smelt/graph/bends.hpp"

namespace smelt::autodiff {

using graph::Atom;
using graph::Bindings;
using graph::Mask;
using graph::own_axes;

inline Value transpose_read(Value dy, const Shape& source, const Indices& indices, const Mask& mask);

/// `shape` with extent 1 at each axis on which neither `indices` nor `mask` depends.
inline Shape used_extents(const Shape& shape, Indices indices, const Mask& mask) {
  indices.insert(indices.end(), mask.conditions().begin(), mask.conditions().end());
  return graph::used_extents(shape, indices);
}

/// What `mask` asks beyond that `indices` are within `source`.
inline Mask beyond_bounds(const Mask& mask, const Shape& source, const Indices& indices) {
  Mask bounds;
  for (int axis = 0; axis < source.rank(); ++axis) bounds.require_within(indices[axis], source[axis]);
  const Indices& implied = bounds.conditions();
  Mask rest;
  for (const Index& condition : mask.conditions()) {
    if (std::find(implied.begin(), implied.end(), condition) == implied.end()) rest.require_nonnegative(condition);
  }
  return rest;
}

/// Says in linear equations that indices are at a position. Each quotient and remainder becomes an unknown.
class Equations {
 public:
  explicit Equations(const Shape& reader) {
    for (const std::int64_t extent : reader) axes.push_back(new_unknown(extent));
  }

  void locate(const Shape& source, const Indices& indices) {
    Indices places = own_axes(source);
    Indices reads = substituted(indices, Bindings(axes));
    // The digits of one number, which a reshape leaves, are joined again.
    std::int64_t extent = 1;
    for (int low = source.rank() - 1; low >= 0; --low) {
      extent *= source[low];
      if (low > 0 && Mask().require_within(reads[low], extent).always()) {
        const Index joined = reads[low - 1] * extent + reads[low];
        if (divisions_in(joined) < divisions_in(reads[low - 1]) + divisions_in(reads[low]) || extent == 1) {
          reads[low - 1] = joined;
          places[low - 1] = places[low - 1] * extent + places[low];
          continue;
        }
      }
      const Index equation = linear(reads[low]) - places[low];
      all.insert(all.begin(), equation);
      extent = 1;
    }
  }

  Indices axes;  // the unknown that is each axis of the reader
  Variables unknowns;
  Indices all;

 private:
  struct Division {
    Index dividend;
    std::int64_t divisor = 1;
    Index quotient;
    Index remainder;
  };

  static int divisions_in(const Index& index) {
    int count = 0;
    index.for_each_atom([&](const Atom& atom) { count += atom.kind == Atom::Kind::variable ? 0 : 1; });
    return count;
  }

  Index new_unknown(std::int64_t extent) {
    unknowns.push_back({Solution::first_unknown + static_cast<int>(unknowns.size()), extent});
    return unknowns.back();
  }

  Division divide(const Index& dividend, std::int64_t divisor) {
    for (const Division& known : divisions_) {
      if (known.divisor == divisor && known.dividend == dividend) return known;
    }
    const Index whole = linear(dividend);
    divisions_.push_back({dividend, divisor, new_unknown(dividend.range().high / divisor + 1), new_unknown(divisor)});
    all.push_back(divisions_.back().quotient * divisor + divisions_.back().remainder - whole);
    return divisions_.back();
  }

  Index linear(const Index& index) {
    Index sum = index.constant();
    for (const auto& [atom, factor] : index.summands()) {
      if (atom->kind == Atom::Kind::variable) {
        sum = sum + atom->variable * factor;
      } else {
        const Division division = divide(atom->left, atom->right.constant());
        sum = sum + (atom->kind == Atom::Kind::quotient ? division.quotient : division.remainder) * factor;
      }
    }
    return sum;
  }

  core::Vector<Division> divisions_;
};

/// The values of `axis` outside which `condition` is negative, if it depends on no other axis.
inline graph::Range range_where(const Index& condition, Variable axis, const Shape& shape) {
  graph::Range range{0, axis.extent - 1};
  if (!condition.depends_on(axis) || graph::used_extents(shape, {condition}).numel() > axis.extent) return range;
  std::vector<std::int64_t> point(shape.rank(), 0);
  const auto fails = [&](std::int64_t position) { return point[axis.id] = position, condition.evaluate(point) < 0; };
  while (range.size() > 0 && fails(range.low)) ++range.low;
  while (range.size() > 0 && fails(range.high)) --range.high;
  return range;
}

/// The part of a transposition where `condition` is not negative. Cropping `dy` to it keeps the sums short.
inline std::optional<Value> transpose_part(Value dy, const Shape& source, const Indices& indices, Mask mask,
                                           const Index& condition) {
  std::vector<std::int64_t> extents;
  Indices part;
  for (const Variable axis : graph::axes_of(dy.shape())) {
    const graph::Range range = range_where(condition, axis, dy.shape());
    if (range.size() == 0) return std::nullopt;
    extents.push_back(range.size());
    part.push_back(Variable{axis.id, range.size()} + Index(range.low));
  }
  mask = mask.require_nonnegative(condition).substitute(Bindings(part));
  if (mask.never()) return std::nullopt;
  return transpose_read(reindex(dy, extents, part), source, substituted(indices, Bindings(part)), mask);
}

/// A minimum, as from clamping or reflecting, makes two cases in which the indices have one less.
inline Value transpose_by_cases(Value dy, const Shape& source, const Indices& indices, const Mask& mask,
                                const Atom& minimum) {
  std::optional<Value> total;
  for (const bool takes_left : {true, false}) {
    Indices resolved = indices;
    for (Index& index : resolved) index = with_atom(index, minimum, takes_left ? minimum.left : minimum.right);
    const Index margin = takes_left ? minimum.right - minimum.left : minimum.left - minimum.right - 1;
    if (const auto part = transpose_part(dy, source, resolved, mask, margin)) total = total ? *total + *part : *part;
  }
  return total ? *total : broadcast_to(dy.literal(0), source);
}

/// The cotangent of a tensor of the shape `source`, from that of its elements at `indices` where `mask` holds.
inline Value transpose_read(Value dy, const Shape& source, const Indices& indices, const Mask& mask) {
  const Mask conditions = beyond_bounds(mask, source, indices);
  dy = sum_to(dy, used_extents(dy.shape(), indices, conditions));
  const Atom* minimum = nullptr;
  for (const Index& index : indices) {
    index.for_each_atom([&](const Atom& atom) { minimum = atom.kind == Atom::Kind::minimum ? &atom : minimum; });
  }
  if (minimum != nullptr) return transpose_by_cases(dy, source, indices, conditions, *minimum);

  Equations equations(dy.shape());
  equations.locate(source, indices);
  Solution solution = Solution::of(equations.all, equations.unknowns, source.rank());
  const Indices readers = substituted(equations.axes, solution.values);
  std::vector<std::int64_t> extents = source.extents();
  for (const Variable free : solution.free) extents.push_back(free.extent);
  const Value terms =
      reindex(dy, extents, readers, {}, solution.mask.require(conditions.substitute(Bindings(readers))));
  return reshape(sum(terms, axes_from(terms, source.rank())), source);
}

}  // namespace smelt::autodiff

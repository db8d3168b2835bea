// Properties of indices and masks, on formulas drawn at random and held against plain integers at every point.
#include <functional>
#include <smelt/graph/index.hpp>

#include "support/catch.hpp"
#include "support/seeds.hpp"

namespace graph = smelt::graph;
using graph::Index;
using graph::Variable;

namespace {

using Point = std::vector<std::int64_t>;

/// An index, beside the same formula in plain integers.
struct Formula {
  Index index;
  std::function<std::int64_t(const Point&)> value;
};

class Formulas : public Draws {
 public:
  explicit Formulas(int seed) : Draws(seed) {
    for (int id = 0; id < 3; ++id) variables.push_back({id, pick({1, 2, 3, 4, 4, 5, 6, 8})});
    for (std::int64_t flat = 0; flat < volume(variables); ++flat) {
      const std::int64_t row = flat / variables[2].extent;
      points.push_back({row / variables[1].extent, row % variables[1].extent, flat % variables[2].extent});
    }
  }

  Formula draw(std::int64_t depth) {
    if (depth == 0) {
      const Variable variable = variables[between(0, 2)];
      return {variable, [=](const Point& point) { return point[variable.id]; }};
    }
    const Formula a = draw(depth - 1);
    const Formula b = draw(between(0, depth - 1));
    const std::int64_t k = pick({1, 2, 2, 3, 4, 4, 5, 6, 8, 12, 30});
    const auto modulo = [k](std::int64_t x) { return (x % k + k) % k; };
    switch (between(0, 9)) {
      case 0:
      case 1: return {a.index / k, [=](const Point& p) { return (a.value(p) - modulo(a.value(p))) / k; }};
      case 2: return {a.index % k, [=](const Point& p) { return modulo(a.value(p)); }};
      case 3: return {a.index - b.index - k, [=](const Point& p) { return a.value(p) - b.value(p) - k; }};
      case 4: return {a.index * -k + 7, [=](const Point& p) { return a.value(p) * -k + 7; }};
      case 5: return {min(a.index, b.index), [=](const Point& p) { return std::min(a.value(p), b.value(p)); }};
      case 6: return {max(a.index, k), [=](const Point& p) { return std::max(a.value(p), k); }};
      case 7: return {a.index / k * k + a.index % k, a.value};
      default: return {a.index * k + b.index, [=](const Point& p) { return a.value(p) * k + b.value(p); }};
    }
  }

  bool everywhere(const std::function<bool(const Point&)>& holds) const {
    return std::all_of(points.begin(), points.end(), holds);
  }

  graph::Variables variables;
  std::vector<Point> points;
};

bool holds_at(const graph::Mask& mask, const Point& point) {
  const auto& conditions = mask.conditions();
  return std::all_of(conditions.begin(), conditions.end(),
                     [&](const Index& each) { return each.evaluate(point) >= 0; });
}

}  // namespace

TEST_CASE("simplifying an index keeps its value, and all that is claimed of it is true") {
  for (const int seed : test_seeds(2000)) {
    Formulas formulas(seed);
    const Formula formula = formulas.draw(4);
    const Index& index = formula.index;
    INFO("seed " << seed << ": " << to_string(index));
    const graph::Range range = index.range();
    const std::int64_t magnitude = index.magnitude();
    const std::int64_t divisor = formulas.between(2, 4);
    const Variable axis = formulas.variables[formulas.between(0, 2)];
    const std::optional<std::int64_t> stride = index.stride(axis);
    REQUIRE(formulas.everywhere([&](const Point& point) {
      const std::int64_t value = formula.value(point);
      Point start = point;
      start[axis.id] = 0;
      return index.evaluate(point) == value && range.low <= value && value <= range.high &&
             std::abs(value) <= magnitude && (!index.is_multiple_of(divisor) || value % divisor == 0) &&
             (!stride || value == index.evaluate(start) + *stride * point[axis.id]);
    }));
    // Kernels divide without regard to signs.
    bool divides_naturals = true;
    index.for_each_atom([&](const graph::Atom& atom) {
      const bool divides = atom.kind == graph::Atom::Kind::quotient || atom.kind == graph::Atom::Kind::remainder;
      divides_naturals = divides_naturals && (!divides || atom.left.range().low >= 0);
    });
    REQUIRE(divides_naturals);
  }
}

TEST_CASE("substituting into an index or a mask is composing functions") {
  for (const int seed : test_seeds(1000)) {
    Formulas formulas(seed);
    const Formula outer = formulas.draw(3);
    const std::int64_t extent = formulas.between(1, 9);
    const graph::Mask mask = graph::Mask().require_within(outer.index, extent);
    graph::Indices inner;
    for (const Variable variable : formulas.variables) inner.push_back(formulas.draw(2).index % variable.extent);
    const Index composed = outer.index.substitute(graph::Bindings(inner));
    const graph::Mask composed_mask = mask.substitute(graph::Bindings(inner));
    const graph::Mask two_sided = composed_mask.two_sided();
    INFO("seed " << seed << ": " << to_string(composed));
    REQUIRE(formulas.everywhere([&](const Point& point) {
      const std::int64_t value =
          outer.value({inner[0].evaluate(point), inner[1].evaluate(point), inner[2].evaluate(point)});
      const bool is_within = value >= 0 && value < extent;
      return composed.evaluate(point) == value && holds_at(composed_mask, point) == is_within &&
             holds_at(two_sided, point) == is_within && !(composed_mask.never() && is_within);
    }));
  }
}

TEST_CASE("the digits of a position come apart and join again without division") {
  const graph::Variables variables{{0, 4}, {1, 6}, {2, 5}};
  const Index position = flatten(variables);
  CHECK(position / 30 == variables[0]);
  CHECK(position / 5 % 6 == variables[1]);
  CHECK(position % 10 == Index(variables[1]) % 2 * 5 + variables[2]);

  const Variable flat{3, 120};
  CHECK(position.substitute(graph::Bindings().bind_digits(variables, flat)) == flat);
}

TEST_CASE("a mask keeps only the conditions that may fail") {
  const Index position = Variable{0, 4};
  CHECK(graph::Mask().require_within(position, 4).always());
  CHECK(graph::Mask().require_within(position + 4, 4).never());
  CHECK(graph::Mask().require_within(position - 1, 4).conditions().size() == 1);
}

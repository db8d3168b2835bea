// Reads drawn at random, against the definition of their gradient: each element read adds to its source's.
#include <smelt/autodiff/gradients.hpp>
#include <smelt/graph/indexing.hpp>
#include <smelt/graph/interpreter.hpp>
#include <smelt/graph/reindex.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/seeds.hpp"

using namespace smelt;
using graph::Value;

namespace {

/// A graph whose inputs hold small integers, so that sums of their products are exact.
class Experiment {
 public:
  explicit Experiment(int seed) : draws(seed) { graph.set_sweeps(1); }

  Shape draw_shape(std::int64_t most_axes) {
    std::vector<std::int64_t> extents(draws.between(1, most_axes));
    for (std::int64_t& extent : extents) extent = draws.between(1, 6);
    return extents;
  }

  Value draw_input(const Shape& shape, DType dtype = DType::f64) {
    std::vector<double> elements(shape.numel());
    for (double& element : elements) element = static_cast<double>(draws.between(-4, 9));
    inputs_.push_back(core::Access::array(tensor<double>(shape, elements)));
    return cast(input(graph, static_cast<int>(inputs_.size()) - 1, DType::f64, shape), dtype);
  }

  graph::Index draw_index(const Shape& shape, int depth) {
    const graph::Variables axes = graph::axes_of(shape);
    graph::Index index = draws.between(-2, 2);
    for (std::int64_t terms = draws.between(1, 2); terms > 0; --terms) {
      const std::int64_t kind = depth > 0 ? draws.between(0, 5) : 0;
      graph::Index term = axes[draws.between(0, shape.rank() - 1)];
      if (kind == 3) term = draw_index(shape, depth - 1) / draws.between(2, 4);
      if (kind == 4) term = draw_index(shape, depth - 1) % draws.between(2, 5);
      if (kind == 5) term = min(draw_index(shape, depth - 1), draw_index(shape, 0));
      index = index + term * draws.pick({1, 1, 1, 2, 3, 4, -1, -2});
    }
    return index;
  }

  Value draw_read(Value x, const Shape& shape, int depth) {
    graph::Indices indices;
    for (int axis = 0; axis < x.rank(); ++axis) indices.push_back(draw_index(shape, depth));
    graph::Mask mask;
    if (draws.between(0, 3) == 0) mask.require_nonnegative(draw_index(shape, depth));
    return reindex(x, shape, indices, {}, mask);
  }

  /// `y` is linear in `x`, so its value where `x` is one in a single place is a column of its Jacobian.
  Verdict check_gradient(Value y, Value x) {
    const Value dy = draw_input(y.shape());
    const Value total = sum(y * dy, axes_from(y, 0));
    const Values gradient = elements_of(autodiff::gradients({y}, {dy}, {x})[0]);
    std::vector<double> expected;
    for (std::int64_t place = 0; place < x.shape().numel(); ++place) {
      std::vector<double> unit(x.shape().numel(), 0);
      unit[place] = 1;
      inputs_[graph[x.id()].argument] = core::Access::array(tensor<double>(x.shape(), unit));
      expected.push_back(elements_of(total).elements[0]);
    }
    return same(gradient, {x.shape(), expected});
  }

  Draws draws;
  graph::Graph graph;

 private:
  Values elements_of(Value value) const {
    std::vector<double> elements;
    for (const core::Number number : interpret(graph, value.id(), inputs_, {})) elements.push_back(number.real);
    return {value.shape(), elements};
  }

  core::Vector<core::ArrayHandle> inputs_;
};

}  // namespace

TEST_CASE("a read at any indices has its transpose as its gradient") {
  for (const int seed : test_seeds(600)) {
    INFO("seed " << seed);
    Experiment test(seed);
    const Value x = test.draw_input(test.draw_shape(2));
    REQUIRE(test.check_gradient(test.draw_read(x, test.draw_shape(3), seed % 3), x));
  }
}

TEST_CASE("a sum of products has the right gradient through any window") {
  for (const int seed : test_seeds(600)) {
    INFO("seed " << seed);
    Experiment test(seed);
    const Value x = test.draw_input(test.draw_shape(2));
    const Shape shape = test.draw_shape(4);
    std::vector<std::int64_t> others = shape.extents();
    core::Vector<int> summed;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (test.draws.coin()) others[axis] = 1;
      if (test.draws.coin()) summed.push_back(axis);
    }
    REQUIRE(test.check_gradient(sum(test.draw_read(x, shape, 0) * test.draw_input(others), summed), x));
  }
}

TEST_CASE("a gather through any view has the right gradient") {
  for (const int seed : test_seeds(300)) {
    INFO("seed " << seed);
    Experiment test(seed);
    const Value x = test.draw_input(test.draw_shape(2));
    const Shape shape = test.draw_shape(3);
    graph::Indices indices;
    for (const std::int64_t extent : x.shape()) indices.push_back(test.draw_index(shape, 0) % extent);
    const int axis = static_cast<int>(test.draws.between(0, shape.rank() - 1));
    std::vector<std::int64_t> picks = shape.extents();
    for (std::int64_t& extent : picks) extent = extent == 1 ? test.draws.between(1, 3) : test.draws.pick({1, extent});
    const Value positions = test.draw_input(picks, DType::i32);
    REQUIRE(test.check_gradient(gather(reindex(x, shape, indices), axis, positions, graph::OutOfRange::zero), x));
  }
}

TEST_CASE("the gradient of a reshape or a permutation sums nothing") {
  Experiment test(0);
  const Value x = test.draw_input({6, 4, 10});
  for (const Shape& shape : {Shape{240}, Shape{8, 3, 10}, Shape{5, 48}, Shape{3, 16, 5}, Shape{2, 3, 2, 2, 5, 2}}) {
    const Value y = reshape(x, shape);
    const Value dx = autodiff::gradients({y}, {test.draw_input(shape)}, {x})[0];
    const graph::Node& node = test.graph[dx.id()];
    CHECK(test.graph[node.operands[0]].primitive == graph::Primitive::input);
    CHECK(node.mask.always());
  }
}

// Defines an operator in index notation, gives it a gradient of its own, and fits a point with it.
#include <smelt/smelt.hpp>

namespace sm = smelt;

namespace {

/// The distance [m, n] from each row of a [m, d] to each row of b [n, d].
///
/// Smelt could derive the gradient, but that of sqrt is infinite at 0, where two rows are equal. This one is 0 there.
sm::Lazy<float> distances(const sm::Lazy<float>& a, const sm::Lazy<float>& b) {
  const std::int64_t m = a.shape()[0];
  const std::int64_t n = b.shape()[0];
  const sm::Lazy<float> y = sm::compute({m, n}, [=](sm::Index i, sm::Index j) {
    return sm::sqrt(sm::sum_over(a.shape()[1], [=](sm::Index k) { return sm::square(a(i, k) - b(j, k)); }));
  });
  const auto gradient = [=](const sm::Lazy<float>& dy) {
    const sm::Lazy<float> slope = sm::where(y > 0, dy / y, 0);
    const sm::Lazy<float> da = sm::compute(a.shape(), [=](sm::Index i, sm::Index k) {
      return sm::sum_over(n, [=](sm::Index j) { return slope(i, j) * (a(i, k) - b(j, k)); });
    });
    const sm::Lazy<float> db = sm::compute(b.shape(), [=](sm::Index j, sm::Index k) {
      return sm::sum_over(m, [=](sm::Index i) { return slope(i, j) * (b(j, k) - a(i, k)); });
    });
    return std::tuple(da, db);
  };
  return sm::custom_gradient(y, gradient, a, b);
}

/// The point with the least total distance to the corners of a convex quadrilateral is where its diagonals cross.
void find_the_median() {
  const sm::Device device = sm::Device::best();
  const auto corners = sm::tensor<float>({4, 2}, {0, 0, 4, 0, 3, 3, 0, 4}, {.device = device});
  const auto point = sm::zeros<float>({1, 2}, {.device = device});  // on a corner

  const auto [slope] = sm::grad(sm::sum(distances(point, corners)), point);
  const auto descend = sm::assign(point, point - 0.5F * slope);
  for (int step = 0; step < 100; ++step) sm::eval(descend);

  const std::vector<float> found = point.to_vector();
  fmt::print("{}\n\nThe nearest point to all four is ({:.3f}, {:.3f}).\n", sm::explain(descend), found[0], found[1]);
}

}  // namespace

int main() {
  try {
    find_the_median();
  } catch (const sm::Error& error) {
    fmt::print(stderr, "custom_operator: {}\n", error.what());
    return 1;
  }
}

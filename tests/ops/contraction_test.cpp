// Matrix products and convolutions. Most inputs are small whole numbers, so that results must be exact.
#include <Eigen/Core>

#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/reference.hpp"

namespace sm = smelt;
using sm::BFloat16, sm::Float16;

namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The product of each pair of matrices in `a` and `b`, whose leading axes broadcast to `batch`.
Values product_of(const Values& a, const Values& b, const Point& batch = {}) {
  const auto matrix_at = [](const Values& x, const Point& point) {
    const std::int64_t index = position_in(Point(x.shape.begin(), x.shape.end() - 2), point);
    return Eigen::Map<const Matrix>(x.elements.data() + index * x.shape[-2] * x.shape[-1], x.shape[-2], x.shape[-1]);
  };
  Point extents = batch;
  extents.insert(extents.end(), {a.shape[-2], b.shape[-1]});
  Values result(extents, {});
  for_each_point(batch, [&](const Point& point) {
    const Matrix product = matrix_at(a, point) * matrix_at(b, point);
    result.elements.insert(result.elements.end(), product.data(), product.data() + product.size());
  });
  return result;
}

Values plus(const Values& x, const Values& addend) {
  return tabulate(x.shape, [&](const Point& point) { return at(x, point) + at(addend, point); });
}

template <class T>
T along(const sm::ops::SpatialValues<T>& option, int axis) {
  return option.begin()[option.size() == 1 ? 0 : axis];
}

Values convolution_of(const Values& x, const Values& weight, const sm::ConvOptions& options = {}) {
  const sm::Shape image = Point(x.shape.begin() + 2, x.shape.end());
  const sm::Shape kernel = Point(weight.shape.begin() + 2, weight.shape.end());
  const std::int64_t pixels = image.numel(), taps = kernel.numel();
  const std::int64_t outputs = weight.shape[0], inputs = weight.shape[1];
  Point extents{x.shape[0], outputs};
  for (int axis = 0; axis < image.rank(); ++axis) {
    const auto [before, after] = along(options.padding, axis);
    const std::int64_t slack = image[axis] + before + after - along(options.dilation, axis) * (kernel[axis] - 1) - 1;
    extents.push_back(slack / along(options.stride, axis) + 1);
  }

  // For each position of the result: the taps that fall inside the image, each with its pixel.
  std::vector<std::vector<std::array<std::int64_t, 2>>> windows;
  for_each_point(Point(extents.begin() + 2, extents.end()), [&](const Point& position) {
    windows.emplace_back();
    for_each_point(kernel, [&](const Point& tap) {
      Point source = position;
      for (int axis = 0; axis < image.rank(); ++axis) {
        source[axis] *= along(options.stride, axis);
        source[axis] += tap[axis] * along(options.dilation, axis) - along(options.padding, axis)[0];
        if (source[axis] < 0 || source[axis] >= image[axis]) return;
      }
      windows.back().push_back({position_in(kernel, tap), position_in(image, source)});
    });
  });

  Values result(extents, {});
  for_each_point({x.shape[0], outputs}, [&](const Point& plane) {
    const std::int64_t group = plane[1] / (outputs / options.groups);
    const double* channels = x.elements.data() + (plane[0] * options.groups + group) * inputs * pixels;
    const double* filter = weight.elements.data() + plane[1] * inputs * taps;
    for (const auto& window : windows) {
      double total = 0;
      for (const auto& [tap, pixel] : window) {
        for (std::int64_t c = 0; c < inputs; ++c) total += channels[c * pixels + pixel] * filter[c * taps + tap];
      }
      result.elements.push_back(total);
    }
  });
  return result;
}

struct Convolution {
  std::string name;
  sm::Shape input;
  sm::Shape weight;
  sm::ConvOptions options = {};
};

std::vector<Convolution> convolutions() {
  return {
      {"1-D", {2, 3, 37}, {5, 3, 4}},
      {"1-D, causal and dilated", {1, 8, 65}, {16, 8, 3}, {.padding = {{4, 0}}, .dilation = 2}},
      {"3x3", {2, 5, 9, 11}, {7, 5, 3, 3}, {.padding = 1}},
      {"3x3, in several tiles and tasks", {2, 33, 15, 17}, {70, 33, 3, 3}, {.padding = 1}},
      {"1x1", {3, 16, 4, 8}, {32, 16, 1, 1}},
      {"1x1, strided and padded", {1, 9, 7, 10}, {17, 9, 1, 1}, {.stride = 2, .padding = 1}},
      {"7x7, strided", {1, 3, 23, 30}, {16, 3, 7, 7}, {.stride = 2, .padding = 3}},
      {"all options unequal", {2, 4, 13, 17}, {9, 4, 2, 3}, {{3, 2}, {{0, 2}, {3, 1}}, {2, 3}}},
      {"padding wider than the kernel", {1, 2, 3, 2}, {8, 2, 2, 2}, {.padding = {3, 4}}},
      {"a kernel as large as the image", {3, 6, 4, 5}, {10, 6, 4, 5}},
      {"one channel", {1, 1, 12, 33}, {1, 1, 3, 5}, {.padding = {1, 2}}},
      {"groups", {2, 12, 6, 7}, {27, 4, 3, 2}, {.padding = 1, .groups = 3}},
      {"depthwise", {2, 17, 9, 19}, {17, 1, 3, 3}, {.padding = 1, .groups = 17}},
      {"depthwise, strided, with a multiplier",
       {1, 8, 11, 16},
       {16, 1, 5, 3},
       {.stride = 2, .padding = 2, .groups = 8}},
      {"3-D", {2, 3, 5, 6, 7}, {9, 3, 2, 3, 4}, {.stride = {1, 2, 1}, .padding = {1, 0, 2}}},
      {"3-D, in groups", {1, 4, 5, 4, 9}, {6, 2, 3, 1, 2}, {.dilation = {2, 1, 3}, .groups = 2}},
      {"an empty batch", {0, 3, 5, 5}, {4, 3, 3, 3}},
      {"no input channels", {1, 0, 3}, {2, 0, 2}},
  };
}

template <class T>
sm::Tensor<T> convolve(const sm::Lazy<T>& x, const sm::Lazy<T>& weight, const sm::ConvOptions& options) {
  if (weight.shape().rank() == 3) return sm::conv1d(x, weight, options);
  if (weight.shape().rank() == 4) return sm::conv2d(x, weight, options);
  return sm::conv3d(x, weight, options);
}

}  // namespace

TEST_CASE("matmul agrees with Eigen, whether or not its right operand is constant") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [rows, depth, columns] = GENERATE(table<int, int, int>({
      {1, 1, 1},
      {3, 5, 7},
      {16, 8, 32},
      {17, 33, 15},
      {1, 65, 63},
      {65, 31, 1},
      {9, 1, 20},
      {131, 67, 97},
      {7, 1100, 18},
      {2, 20011, 3},
      {0, 3, 4},
      {3, 0, 4},
  }));
  CAPTURE(rows, depth, columns);
  const auto a = make.integers({rows, depth});
  const auto b = make.integers({depth, columns});
  const Values expected = product_of(a, b);
  CHECK(same(sm::matmul(a, b), expected));
  CHECK(same(sm::matmul(a, sm::constant(b)), expected));
}

TEST_CASE("matmul broadcasts its batch axes") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [left, right, batch] = GENERATE(table<sm::Shape, sm::Shape, Point>({
      {{3, 9, 5}, {3, 5, 17}, {3}},
      {{2, 3, 7, 12}, {12, 16}, {2, 3}},
      {{10, 6}, {4, 6, 9}, {4}},
      {{2, 1, 5, 8}, {3, 8, 11}, {2, 3}},
  }));
  CAPTURE(left, right);
  const auto a = make.integers(left);
  const auto b = make.integers(right);
  CHECK(same(sm::matmul(a, b), product_of(a, b, batch)));
}

TEST_CASE("matmul takes a vector as a row on the left and as a column on the right") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto vector = make.list({1, 10});
  const auto matrices = make.counting({3, 2, 2});
  CHECK(same(sm::matmul(vector, vector), {{}, {101}}));
  CHECK(same(sm::matmul(vector, matrices), {{3, 2}, {20, 31, 64, 75, 108, 119}}));
  CHECK(same(sm::matmul(matrices, vector), {{3, 2}, {10, 32, 54, 76, 98, 120}}));
}

TEST_CASE("matmul reads views and expressions, and feeds another product") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto a = make.integers({21, 19}).transpose(0, 1);
  const auto b = make.integers({21, 70}).slice(0, {.step = -1}).slice(1, {.start = 1, .step = 2});
  CHECK(same(sm::matmul(a, b), product_of(a, b)));
  CHECK(same(sm::matmul(a, sm::transpose(a, 0, 1)), product_of(a, a.transpose(0, 1))));

  // Adding 1 to an operand must not add 1 to the zeros that fill its last tile.
  const auto successor = [](double v) { return v + 1; };
  CHECK(same(sm::matmul(a + 1, b + 1), product_of(mapped(a, successor), mapped(b, successor))));
  const auto c = make.integers({35, 9});
  CHECK(same(sm::matmul(sm::matmul(a, b), c), product_of(product_of(a, b), c)));
}

TEMPLATE_TEST_CASE("matmul accumulates in the arithmetic type and rounds once", "", float, double, Float16, BFloat16) {
  using T = TestType;
  Inputs make(GENERATE(from_range(test_devices())));
  const auto a = make.reals<T>({19, 130}, 0, 1);
  const auto b = make.reals<T>({130, 35}, 0, 1);
  CHECK(near(sm::matmul(a, b), product_of(a, b), {.relative = 130 * arithmetic_roundoff<T> + roundoff<T>}));
}

TEMPLATE_TEST_CASE("an integer matmul wraps", "", std::int8_t, std::int32_t, std::int64_t) {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto a = make.integers<TestType>({9, 21}, -100, 100);
  const auto b = make.integers<TestType>({21, 18}, -100, 100);
  const auto wrapped = [](double v) { return static_cast<TestType>(static_cast<std::int64_t>(v)); };
  CHECK(same(sm::matmul(a, b), mapped(product_of(a, b), wrapped)));
}

TEST_CASE("a NaN or an infinity reaches only its own row and column of a product") {
  Inputs make(GENERATE(from_range(test_devices())));
  Values a = make.integers({17, 33}, 1, 4);
  Values b = make.integers({33, 15}, 1, 4);
  a.elements.back() = not_a_number;
  b.elements.front() = infinity;
  CHECK(same(sm::matmul(make.from(a), make.from(b)), product_of(a, b)));
}

TEST_CASE("linear multiplies the last axis by the transposed weight and adds the bias") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.integers({2, 7, 33});
  const auto weight = make.integers({20, 33});
  const auto bias = make.integers({20});
  const Values product = product_of(x, weight.transpose(0, 1), {2});
  CHECK(same(sm::linear(x, weight), product));
  CHECK(same(sm::linear(x, sm::constant(weight), sm::constant(bias)), plus(product, bias)));
  CHECK(same(sm::linear(make.list({1, 10}), make.counting({3, 2}), make.list({1, 2, 3})), {{3}, {11, 34, 57}}));
}

TEST_CASE("matmul and linear refuse shapes that do not chain") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({2, 3});
  CHECK(
      refused(sm::matmul(x, x), "matmul: the left operand [2, 3] has 3 columns, but the right one [2, 3] has 2 rows"));
  CHECK(refused(sm::matmul(x, make.counting({1})), "but the right one [1] has 1 rows"));
  CHECK(refused(sm::matmul(make.counting({}), x), "matmul: the operands [] and [2, 3] must each have an axis"));
  CHECK(refused(sm::matmul(make.counting({2, 1, 1}), make.counting({3, 1, 1})),
                "matmul: the batch axes of [2, 1, 1] and [3, 1, 1] do not broadcast"));
  CHECK(refused(sm::linear(x, make.counting({3, 2})),
                "linear: the input [2, 3] must be [..., in] and the weight [3, 2]"));
  CHECK(refused(sm::linear(x, make.counting({3})), "the weight [3] must be [out, in]"));
  CHECK(refused(sm::linear(x, x, make.counting({3})), "linear: the bias has the shape [3], but must have [2]"));
}

TEST_CASE("convolution agrees with plain loops, whether or not its weight is constant") {
  Inputs make(GENERATE(from_range(test_devices())));
  const Convolution layer = GENERATE(from_range(convolutions()));
  INFO(layer.name);
  const auto x = make.integers(layer.input);
  const auto weight = make.integers(layer.weight);
  const Values expected = convolution_of(x, weight, layer.options);
  CHECK(same(convolve<float>(x, weight, layer.options), expected));
  CHECK(same(convolve<float>(x, sm::constant(weight), layer.options), expected));
}

TEST_CASE("so does a GPU's convolution in f16, which is for its tensor cores", "[gpu]") {
  Inputs make(sm::Device::cuda());
  const Convolution layer = GENERATE(from_range(convolutions()));
  INFO(layer.name);
  const auto x = make.integers<Float16>(layer.input);
  const auto weight = make.integers<Float16>(layer.weight);
  CHECK(same(convolve<Float16>(x, sm::constant(weight), layer.options), convolution_of(x, weight, layer.options)));
}

TEST_CASE("convolution does not flip its kernel, adds its bias, and needs no batch axis") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list({1, 2, 3});
  const auto weight = make.list({1, 10, -1, 0});
  const auto bias = make.list({100, 200});
  const std::vector<double> expected{121, 132, 199, 198};
  CHECK(same(sm::conv1d(x.view({1, 3}), weight.view({2, 1, 2}), bias), {{2, 2}, expected}));
  CHECK(same(sm::conv2d(x.view({1, 3, 1}), weight.view({2, 1, 2, 1}), bias), {{2, 2, 1}, expected}));
  CHECK(same(sm::conv3d(x.view({1, 3, 1, 1}), weight.view({2, 1, 2, 1, 1}), bias), {{2, 2, 1, 1}, expected}));
}

TEST_CASE("convolution reads channels-last and cropped views") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto channels_last = make.integers({2, 7, 9, 16}).permute({0, 3, 1, 2});
  const auto cropped = make.integers({2, 17, 9, 12}).slice(1, {.start = 1}).slice(2, {1, -1}).slice(3, {1, -2});
  const sm::ConvOptions options{.padding = 1, .groups = GENERATE(1, 16)};
  const auto weight = make.integers({32, 3, 3, 16 / options.groups}).permute({0, 3, 1, 2});
  for (const auto& x : {channels_last, cropped}) {
    CHECK(same(sm::conv2d(x, weight, options), convolution_of(x, weight, options)));
  }
}

TEST_CASE("convolution reads a weight that is a slice of input channels") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.list({1, 1}).view({1, 2, 1, 1});
  const auto weight = make.counting({2, 3, 1, 1}, 1).slice(1, {1, 3});
  CHECK(same(sm::conv2d(x, weight), {{1, 2, 1, 1}, {5, 11}}));
}

TEST_CASE("convolutions chain, and pad with zeros whatever is fused before them") {
  Inputs make(GENERATE(from_range(test_devices())));
  const sm::ConvOptions padded{.padding = 1};
  const auto x = make.integers({2, 5, 7, 9});
  const auto first = make.integers({24, 5, 3, 3});
  const auto second = make.integers({5, 24, 3, 3});
  const auto bias = make.integers({24});
  const auto hidden = sm::relu(sm::conv2d(x + 1, sm::constant(first), bias, padded));

  const Values sums = plus(convolution_of(plus(x, {{}, {1}}), first, padded), bias.view({24, 1, 1}));
  const Values rectified = mapped(sums, [](double v) { return std::max(v, 0.0); });
  CHECK(same(sm::conv2d(hidden, sm::constant(second), padded) + x, plus(convolution_of(rectified, second, padded), x)));
}

TEMPLATE_TEST_CASE("convolution accumulates in the arithmetic type and rounds once", "", double, Float16, BFloat16) {
  using T = TestType;
  Inputs make(GENERATE(from_range(test_devices())));
  const sm::ConvOptions options{.padding = 1, .groups = GENERATE(1, 12)};
  const auto x = make.reals<T>({2, 12, 6, 11}, 0, 1);
  const auto weight = make.reals<T>({24, 12 / options.groups, 3, 3}, 0, 1);
  const auto bias = make.reals<T>({24}, 0, 1);
  CHECK(near(sm::conv2d(x, sm::constant(weight), bias, options),
             plus(convolution_of(x, weight, options), bias.view({24, 1, 1})),
             {.relative = (12 * 9 + 1) * arithmetic_roundoff<T> + roundoff<T>}));
}

TEST_CASE("convolution refuses shapes and options that do not fit") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({1, 4, 5, 6});
  const auto weight = make.counting({6, 4, 3, 3});
  CHECK(refused(sm::conv1d(x, weight), "conv1d: the input [1, 4, 5, 6] must have 3 axes, or 2 without a batch"));
  CHECK(refused(sm::conv3d(x, weight), "conv3d: the weight [6, 4, 3, 3] must have 5 axes"));
  CHECK(refused(sm::conv2d(x, weight, make.counting({4})), "conv2d: the bias has the shape [4], but must have [6]"));
  CHECK(refused(sm::conv2d(x, make.counting({6, 4, 0, 3})), "conv2d: the kernel is 0"));

  const auto with = [&](const sm::ConvOptions& options) { return sm::conv2d(x, weight, options); };
  CHECK(refused(with({.groups = 2}),
                "conv2d: the input [1, 4, 5, 6] has 4 channels, but the weight [6, 4, 3, 3] with groups=2 expects 8"));
  CHECK(refused(with({.groups = 4}), "conv2d: groups=4 does not divide the 6 output channels"));
  CHECK(refused(with({.groups = 0}), "conv2d: the number of groups is 0"));
  CHECK(refused(with({.stride = {1, 0}}), "conv2d: the stride is 0"));
  CHECK(refused(with({.stride = {1, 1, 1}}), "conv2d: the stride has 3 values"));
  CHECK(refused(with({.padding = {{0, -1}, {0, 0}}}), "conv2d: the padding is -1"));
  CHECK(refused(with({.dilation = -2}), "conv2d: the dilation is -2"));
  CHECK(refused(with({.dilation = 3}), "conv2d: the kernel spans 7 along spatial axis 0, but the input [1, 4, 5, 6]"));
  CHECK(refused([&] { return with({.stride = {1, 1, 1, 1}}); }, "more than 3 values"));
}

TEST_CASE("linear layers give Paddle's and Torch7's values") {
  CHECK_CASE("paddle/Linear", f32, (Real x, Real weight, Real bias), matmul(x, weight) + bias);
  CHECK_CASE("paddle/Bilinear", f32, (Real a, Real b, Real weight, Real bias), bilinear(a, b, weight, flatten(bias)));
  CHECK_CASE("numpy/nn.Linear", f32, (Real x, Real weight, Real bias), linear(x, weight, bias));
  CHECK_CASE("numpy/nn.LinearNoBias", f32, (Real x, Real weight), linear(x, weight));
  CHECK_CASE("numpy/nn.MM", f32, (Real a, Real b), matmul(a, b));
  CHECK_CASE("numpy/nn.MM transposed", f32, (Real a, Real b), matmul(transpose(a, -1, -2), b));
}

TEST_CASE("einsum and bilinear give PyTorch's values") {
  CHECK_CASE("torch/einsum of batches", floats, (Real a, Real b), einsum("bij,bkj->bki", a, b));
  CHECK_CASE("torch/einsum of one operand", f32, (Real a), einsum("iji->j", a), einsum("iji->ji", a), einsum("jBa", a),
             einsum("...i->", a));
  CHECK_CASE("torch/einsum with ellipses", f64, (Real a, Real b), einsum("...ij, j...", a, b),
             einsum("i...j,j...->i", a, b));
  CHECK_CASE("torch/einsum with broadcasting", f32, (Real a, Real b), einsum("...i,...i->...", a, b),
             einsum("abi,ci->abc", std::vector{a, b}));
  CHECK_CASE("torch/einsum of a chain", f64, (Real a, Real b, Real c, Real d, Real e),
             einsum("ij,kl,jk,l,->i", a, b, c, d, e));
  CHECK_CASE("torch/einsum of nothing", f32, (Real a, Real b), einsum("ij,jk", a, b), einsum("ij,jk->kj", a, b));
  CHECK_CASE("torch/einsum of integers", i32, (Real a), einsum("ij,kj,kl", a, a, a));
  CHECK_CASE("torch/bilinear", f64 | f16, (Real a, Real b, Real weight), bilinear(a, b, weight));
}

TEST_CASE("einsum reaches the contraction schedules, and keeps what it stores small") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto a = unset({64, 48}, device);
  const auto b = unset({48, 32}, device);
  CHECK(sm::explain(sm::einsum("ij,jk", a, b)).kernels.at(0).schedule ==
        sm::explain(sm::matmul(a, b)).kernels.at(0).schedule);
  CHECK(families(sm::einsum("bqhd,bkhd->bhqk", unset({2, 40, 4, 16}, device), unset({2, 24, 4, 16}, device))) ==
        Families{"contraction"});

  // From the left, the first product would be 512 x 512.
  const auto kernels =
      sm::explain(sm::einsum("ij,jk,kl", unset({512, 8}, device), unset({8, 512}, device), unset({512, 16}, device)))
          .kernels;
  REQUIRE(kernels.size() == 2);
  CHECK(kernels[0].shape.numel() == 8 * 16);
}

TEST_CASE("einsum and bilinear refuse what does not fit") {
  const auto x = unset({2, 5});
  CHECK(refused(sm::bilinear(x, x, unset({3, 5, 4})), "bilinear: the inputs [2, 5] and [2, 5]"));
  CHECK(refused(sm::einsum("ij,jk", x), R"(einsum: "ij,jk" has 2 operands, but 1 were given)"));
  CHECK(refused(sm::einsum("ijk", x), R"(has the term "ijk" for an operand [2, 5] of 2 axes)"));
  CHECK(refused(sm::einsum("...ijk", x), R"(has the term "...ijk" for an operand [2, 5])"));
  CHECK(refused(sm::einsum("i1", x), R"(has the term "i1", which may hold only letters)"));
  CHECK(refused(sm::einsum("...i...", x), "which may hold only letters and one"));
  CHECK(refused(sm::einsum("ij->i->j", x), R"(has the term "i->j")"));
  CHECK(refused(sm::einsum("ij,jk", x, x), "gives j the extents 5 and 2"));
  CHECK(refused(sm::einsum("ii", unset({1, 3})), "gives i the extents 1 and 3"));
  CHECK(refused(sm::einsum("...,...", x, unset({3})), "gives an axis of ... the extents 5 and 3"));
  CHECK(refused(sm::einsum("ij->k", x), "has k in its result, but in no operand"));
  CHECK(refused(sm::einsum("ij->ii", x), "has i twice in its result"));
}

// Softmax, the normalisation layers, and the lengths by which weights and gradients are rescaled.
#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/reference.hpp"

namespace sm = smelt;
using sm::BFloat16, sm::Float16;

namespace {

/// For results of order 1 that rest on a sum of `count` terms, whose rounding errors add up like a random walk.
template <class T>
Tolerance after_summing(std::int64_t count) {
  const double error = (8 + std::sqrt(static_cast<double>(count))) * arithmetic_roundoff<T>;
  return {.absolute = error, .relative = error + roundoff<T>};
}

Values log_softmax_of(const Values& x, std::int64_t axis) {
  const Values totals = Fibres(mapped(x, [](double v) { return std::exp(v); }), {axis}).fold(total_of);
  return tabulate(x.shape, [&](const Point& point) { return at(x, point) - std::log(at(totals, point)); });
}

template <class T>
void check_softmax(const sm::Tensor<T>& x, std::int64_t axis) {
  const Values logarithms = log_softmax_of(x, axis);
  const Tolerance tolerance = after_summing<T>(x.shape()[axis]);
  const auto [probabilities, log_probabilities] = sm::eval(sm::softmax(x, axis), sm::log_softmax(x, axis));
  CHECK(
      near(probabilities, mapped(logarithms, [](double v) { return std::exp(v); }), {.relative = tolerance.relative}));
  CHECK(near(log_probabilities, logarithms, tolerance));
}

Values normalized(const Values& x, const Values& mean, const Values& variance, double eps) {
  return tabulate(x.shape, [&](const Point& point) {
    return (at(x, point) - at(mean, point)) / std::sqrt(at(variance, point) + eps);
  });
}

/// Brings each run of `length` elements to mean 0 and variance 1.
Values standardized(const Values& x, std::int64_t length, double eps = 1e-5) {
  const Values rows{{x.shape.numel() / length, length}, x.elements};
  const Fibres fibres(rows, {1});
  return {x.shape, normalized(rows, fibres.fold(mean_of), fibres.fold(variance_of), eps).elements};
}

Values affine(const Values& x, const Values& weight, const Values& bias) {
  return tabulate(x.shape, [&](const Point& point) { return at(x, point) * at(weight, point) + at(bias, point); });
}

/// A parameter [channels], shaped to broadcast against `input` [batch, channels, ...].
Values by_channel(const Values& parameter, const sm::Shape& input) {
  Point extents(input.rank() - 1, 1);
  extents[0] = input[1];
  return {extents, parameter.elements};
}

template <class T, class Parameter = T>
void check_batch_norm(Inputs& make, const sm::Tensor<T>& x) {
  const sm::Shape& shape = x.shape();
  const auto parameter = [&](double low) { return make.reals<Parameter>({shape[1]}, low, 1); };
  const auto mean = parameter(-1), variance = parameter(0.5), weight = parameter(-1), bias = parameter(-1);
  const auto [plain, scaled] = sm::eval(sm::batch_norm(x, mean, variance, {.eps = 0.25}),
                                        sm::batch_norm(x, mean, variance, weight, bias, {.eps = 0.25}));
  const Values expected = normalized(x, by_channel(mean, shape), by_channel(variance, shape), 0.25);
  CHECK(near(plain, expected, after_summing<T>(0)));
  CHECK(near(scaled, affine(expected, by_channel(weight, shape), by_channel(bias, shape)), after_summing<T>(0)));
}

template <class T, class Parameter = T>
void check_layer_norm(Inputs& make, const sm::Tensor<T>& x, const sm::Shape& block) {
  const auto weight = make.reals<Parameter>(block), bias = make.reals<Parameter>(block);
  CHECK(near(sm::layer_norm(x, block, weight, bias), affine(standardized(x, block.numel()), weight, bias),
             after_summing<T>(block.numel())));
}

template <class T, class Parameter = T>
void check_group_norm(Inputs& make, const sm::Tensor<T>& x, std::int64_t groups) {
  const sm::Shape& shape = x.shape();
  const std::int64_t length = shape.numel() / shape[0] / groups;
  const auto weight = make.reals<Parameter>({shape[1]}), bias = make.reals<Parameter>({shape[1]});
  CHECK(near(sm::group_norm(x, groups, weight, bias),
             affine(standardized(x, length), by_channel(weight, shape), by_channel(bias, shape)),
             after_summing<T>(length)));
}

}  // namespace

TEST_CASE("softmax and log_softmax normalise along any axis") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [shape, axis] = GENERATE(table<sm::Shape, int>({
      {{5}, 0},
      {{3, 1}, 1},
      {{67, 16}, -1},
      {{2, 3, 33}, 2},
      {{9, 1000}, 1},
      {{2, 40009}, 1},
      {{7, 65}, 0},
      {{2, 31, 9}, 1},
      {{0, 4}, 1},
      {{4, 0}, 1},
  }));
  CAPTURE(shape, axis);
  check_softmax(make.reals(shape, -2, 2), axis);
}

TEMPLATE_TEST_CASE("softmax rounds only its result to the element type", "", double, Float16, BFloat16) {
  Inputs make(GENERATE(from_range(test_devices())));
  check_softmax(make.reals<TestType>({5, 131}), 1);
}

TEST_CASE("softmax survives large and masked logits, and keeps a NaN in its row") {
  const auto x = Inputs(GENERATE(from_range(test_devices())))
                     .from({{5, 2}, {1e30, 1e30, -2000, -1000, -infinity, 3, -infinity, -infinity, 1, not_a_number}});
  const auto [probabilities, logarithms] = sm::eval(sm::softmax(x, 1), sm::log_softmax(x, 1));
  const double nan = not_a_number;
  CHECK(same(probabilities, {{5, 2}, {0.5, 0.5, 0, 1, 0, 1, nan, nan, nan, nan}}));
  CHECK(near(logarithms, {{5, 2}, {std::log(0.5), std::log(0.5), -1000, 0, -infinity, 0, nan, nan, nan, nan}},
             {.relative = 4 * roundoff<float>}));
}

TEST_CASE("batch_norm applies each channel's statistics") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto shape = GENERATE(values<sm::Shape>({{5, 17}, {1, 1, 9}, {2, 3, 7, 5}, {2, 4, 3, 2, 8}, {0, 3, 2}}));
  CAPTURE(shape);
  check_batch_norm(make, make.reals(shape));
}

TEST_CASE("layer_norm standardises each block of the last axes") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [shape, block] = GENERATE(table<sm::Shape, sm::Shape>({
      {{7}, {7}},
      {{3, 1}, {1}},
      {{2, 35, 32}, {32}},
      {{3, 5, 13}, {5, 13}},
      {{70, 771}, {771}},
      {{1, 40009}, {40009}},
      {{0, 4}, {4}},
  }));
  CAPTURE(shape, block);
  check_layer_norm(make, make.reals(shape), block);
}

TEST_CASE("group_norm standardises each group of each sample") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [shape, groups] = GENERATE(table<sm::Shape, int>({
      {{3, 18}, 2},
      {{2, 6, 5, 7}, 3},
      {{2, 5, 16}, 5},
      {{1, 4, 2, 3, 5}, 1},
      {{2, 32, 24, 33}, 8},
  }));
  CAPTURE(shape, groups);
  check_group_norm(make, make.reals(shape), groups);
}

TEST_CASE("the norms read a channels-last view") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.reals({2, 5, 7, 16}).permute({0, 3, 1, 2});
  check_batch_norm(make, x);
  check_layer_norm(make, x, {5, 7});
  check_group_norm(make, x, 4);
}

TEMPLATE_TEST_CASE("the norms round only their result to the element type", "", (std::pair<double, double>),
                   (std::pair<Float16, Float16>), (std::pair<BFloat16, float>)) {
  using T = typename TestType::first_type;
  using Parameter = typename TestType::second_type;
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.reals<T>({2, 6, 37});
  check_batch_norm<T, Parameter>(make, x);
  check_layer_norm<T, Parameter>(make, x, {37});
  check_group_norm<T, Parameter>(make, x, 2);
}

TEST_CASE("layer_norm and group_norm take eps, and need no parameters") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.from({{1, 2}, {1, 7}});
  const auto [plain, scaled, grouped] =
      sm::eval(sm::layer_norm(x, {2}, {.eps = 7}), sm::layer_norm(x, {2}, make.list({4, 8}), {.eps = 7}),
               sm::group_norm(x, 1, {.eps = 7}));
  CHECK(same(plain, {{1, 2}, {-0.75, 0.75}}));
  CHECK(same(scaled, {{1, 2}, {-3, 6}}));
  CHECK(same(grouped, {{1, 2}, {-0.75, 0.75}}));
}

TEST_CASE("layer_norm loses nothing to a large mean, nor overflows on the squares of halves") {
  Inputs make(GENERATE(from_range(test_devices())));
  const Values pytorch{{4}, {-1.3416, -0.4472, 0.4472, 1.3416}};
  CHECK(near(sm::layer_norm(make.counting({4}, 40000), {4}), pytorch, {.absolute = 5e-5}));
  CHECK(same(sm::layer_norm(make.list<Float16>({-300, 300}), {2}), {{2}, {-1, 1}}));
}

TEST_CASE("softmax and the norms refuse bad axes, parameters and options") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({2, 6, 5});
  const auto five = make.counting({5});
  const auto six = make.counting({6});
  CHECK(refused(sm::softmax(x, 3), "softmax: axis 3 is out of range for rank 3"));
  CHECK(refused(sm::log_softmax(x, -4), "log_softmax: axis -4 is out of range for rank 3"));

  CHECK(refused(sm::batch_norm(six, six, six), "batch_norm: the input [6] must be [batch, channels, ...]"));
  CHECK(refused(sm::batch_norm(x, five, six), "batch_norm: the mean has the shape [5], but must have [6]"));
  CHECK(refused(sm::batch_norm(x, six, five), "batch_norm: the variance has the shape [5]"));
  CHECK(refused(sm::batch_norm(x, six, six, five, six), "batch_norm: the weight has the shape [5]"));
  CHECK(refused(sm::batch_norm(x, six, six, six, five), "batch_norm: the bias has the shape [5]"));
  CHECK(refused(sm::batch_norm(x, six, six, {.eps = -1}), "batch_norm: eps is -1"));

  CHECK(refused(sm::layer_norm(x, {6}), "layer_norm: the normalized shape [6] must be one or more of the last axes"));
  CHECK(refused(sm::layer_norm(five, {6, 5}), "of the input [5]"));
  CHECK(refused(sm::layer_norm(x, sm::Shape{}), "layer_norm: the normalized shape []"));
  CHECK(refused(sm::layer_norm(x, {6, 5}, five), "layer_norm: the weight has the shape [5], but must have [6, 5]"));
  CHECK(refused(sm::layer_norm(x, {5}, five, six), "layer_norm: the bias has the shape [6], but must have [5]"));
  CHECK(refused(sm::layer_norm(x, {5}, {.eps = not_a_number}), "layer_norm: eps is nan"));

  CHECK(refused(sm::group_norm(x, 4), "group_norm: groups=4 must be positive and divide the 6 channels"));
  CHECK(refused(sm::group_norm(x, 0), "group_norm: groups=0"));
  CHECK(refused(sm::group_norm(x, 2, five, six), "group_norm: the weight has the shape [5], but must have [6]"));
}

TEST_CASE("norms give PyTorch's and Torch7's values") {
  CHECK_CASE("torch/nn.BatchNormalization training", floats, (Real x, Real mean, Real variance, Real weight, Real bias),
             batch_norm_training(x, mean, variance, weight, bias));
  CHECK_CASE("torch/nn.BatchNormalization inference", f32, (Real x, Real mean, Real variance, Real weight, Real bias),
             batch_norm(x, mean, variance, weight, bias));
  CHECK_CASE("torch/nn.InstanceNormalization", f32, (Real x, Real mean, Real variance, Real weight, Real bias),
             instance_norm_training(x, mean, variance, weight, bias));
  CHECK_CASE("torch/batch_norm_training", f16, (Real x, F32 mean, F32 variance),
             batch_norm_training(x, mean, variance, {.momentum = 0.3, .eps = 0.01}));
  CHECK_CASE("torch/instance_norm_training", f64, (Real x, Real mean, Real variance),
             instance_norm_training(x, mean, variance, {.momentum = 0.3, .eps = 0.01}));
  CHECK_CASE("torch/instance_norm", f64 | f16, (Real x), instance_norm(x, {.eps = 0.1}));
  CHECK_CASE("torch/rms_norm", floats, (Real x, Real w), rms_norm(x, {1, 5}, w, {.eps = 0.01}));
  CHECK_CASE("torch/rms_norm of specials", f64, (Real x), rms_norm(x, {5}));
  CHECK_CASE("torch/rms_norm with the eps of f32", f32 | bf16, (Real x), rms_norm(x, {5}));
  CHECK_CASE("torch/rms_norm with the eps of f64", f64, (Real x), rms_norm(x, {5}));
  const double p = 3;
  CHECK_CASE("numpy/nn.Normalize", f32 | f64, (Real x),
             normalize(x, {.p = p, .axis = -1, .eps = 1e-10, .eps_mode = EpsMode::add_to_sum}));
  CHECK_CASE("numpy/nn.Normalize2", f32, (Real x), normalize(x, {.eps = 1e-5, .eps_mode = EpsMode::add_to_sum}));
}

TEST_CASE("norms give Paddle's values") {
  const int groups = 2;
  const sm::Shape normalized_shape{5};
  CHECK_CASE("paddle/BatchNorm inference", f32, (Real x, Real mean, Real variance, Real weight, Real bias),
             batch_norm(x, mean, variance, weight, bias));
  CHECK_CASE("paddle/BatchNorm training", f32, (Real x, Real mean, Real variance, Real weight, Real bias),
             batch_norm_training(x, mean, variance, weight, bias, {.unbiased = false}));
  CHECK_CASE("paddle/BatchNorm1D inference", f32, (Real x, Real mean, Real variance, Real weight, Real bias),
             batch_norm(x, mean, variance, weight, bias));
  CHECK_CASE("paddle/BatchNorm1D training", f32, (Real x, Real mean, Real variance, Real weight, Real bias),
             batch_norm_training(x, mean, variance, weight, bias, {.unbiased = false}));
  CHECK_CASE("paddle/BatchNorm2D inference", f32, (Real x, Real mean, Real variance, Real weight, Real bias),
             batch_norm(x, mean, variance, weight, bias));
  CHECK_CASE("paddle/BatchNorm2D training", f32, (Real x, Real mean, Real variance, Real weight, Real bias),
             batch_norm_training(x, mean, variance, weight, bias, {.unbiased = false}));
  CHECK_CASE("paddle/BatchNorm3D inference", f32, (Real x, Real mean, Real variance, Real weight, Real bias),
             batch_norm(x, mean, variance, weight, bias));
  CHECK_CASE("paddle/BatchNorm3D training", f32, (Real x, Real mean, Real variance, Real weight, Real bias),
             batch_norm_training(x, mean, variance, weight, bias, {.unbiased = false}));
  CHECK_CASE("paddle/InstanceNorm1D", f32, (Real x, Real weight, Real bias), instance_norm(x, weight, bias));
  CHECK_CASE("paddle/InstanceNorm2D", f32, (Real x, Real weight, Real bias), instance_norm(x, weight, bias));
  CHECK_CASE("paddle/InstanceNorm3D", f32, (Real x, Real weight, Real bias), instance_norm(x, weight, bias));
  CHECK_CASE("paddle/GroupNorm", f32, (Real x, Real weight, Real bias), group_norm(x, groups, weight, bias));
  CHECK_CASE("paddle/LayerNorm", f32, (Real x, Real weight, Real bias), layer_norm(x, normalized_shape, weight, bias));
  CHECK_CASE("paddle/functional.normalize", f32, (Real x), normalize(x));
}

TEST_CASE("a batch norm's statistics are updated in place, and a new momentum compiles nothing") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::reshape(sm::arange<float>(12, {device}), {2, 1, 2, 3});
  const auto mean = sm::zeros<float>({1}, {device});
  const auto variance = sm::ones<float>({1}, {device});
  const auto step = [&](const sm::Lazy<float>& input, double momentum) {
    const auto [y, new_mean, new_variance] = sm::batch_norm_training(input, mean, variance, {.momentum = momentum});
    return std::get<0>(sm::eval(y, sm::assign(mean, new_mean), sm::assign(variance, new_variance)));
  };
  CHECK(std::abs(step(x, 0.1).to_vector().front() + 5.5 / std::sqrt(143.0 / 12 + 1e-5)) < 1e-6);
  CHECK(near(mean, {{1}, {0.55}}, {1e-6}));
  CHECK(near(variance, {{1}, {2.2}}, {1e-6}));

  const std::int64_t plans = sm::stats().plans_built;
  step(x, 1);
  CHECK(sm::stats().plans_built == plans);
  CHECK(near(mean, {{1}, {5.5}}, {1e-6}));
  CHECK(near(variance, {{1}, {13}}, {2e-6}));
}

TEST_CASE("an empty batch leaves a batch norm's statistics as they were") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto mean = sm::arange<float>(5, {device});
  const auto variance = sm::full<float>({5}, 2, {device});
  const auto [y, new_mean, new_variance] = sm::batch_norm_training(unset({0, 5, 9}, device), mean, variance);
  CHECK(std::get<0>(sm::eval(y, sm::assign(mean, new_mean), sm::assign(variance, new_variance))).shape() ==
        sm::Shape{0, 5, 9});
  CHECK(same(mean, {{5}, {0, 1, 2, 3, 4}}));
  CHECK(same(variance, {{5}, {2, 2, 2, 2, 2}}));
}

TEST_CASE("rms_norm does not overflow on the squares of halves") {
  const auto device = GENERATE(from_range(test_devices()));
  CHECK(same(sm::rms_norm(sm::full<sm::Float16>({4}, sm::Float16(300), {device}), {4}), {{4}, {1, 1, 1, 1}}));
}

TEST_CASE("norms and what surrounds them are one kernel at ordinary sizes") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto is_one_launch = [](const sm::Lazy<float>& y) {
    const sm::Explanation explanation = sm::explain(y);
    return explanation.kernels.size() == 1 && explanation.kernels[0].launches == 1;
  };
  const auto image = unset({2, 320, 64, 64}, device);
  const auto channels = unset({320}, device);
  const auto tokens = unset({8, 128, 768}, device);
  const auto features = unset({768}, device);
  CHECK(is_one_launch(sm::silu(sm::group_norm(image, 32, channels, channels))));
  CHECK(is_one_launch(sm::leaky_relu(sm::instance_norm(image, channels, channels))));
  CHECK(is_one_launch(sm::softmax(unset({8, 12, 128, 128}, device) * 0.125F, -1)));
  CHECK(is_one_launch(sm::softmax(unset({64, 32000}, device), -1)));
  CHECK(is_one_launch(sm::rms_norm(tokens + unset({8, 128, 768}, device), {768}, features)));
  CHECK(is_one_launch(sm::normalize(tokens, {.axis = -1})));
}

TEST_CASE("lengths and distances give PyTorch's and Paddle's values") {
  CHECK_CASE("torch/vector_norm", f32 | f64, (Real x), vector_norm(x, 2, -1), vector_norm(x, 1, -1),
             vector_norm(x, 0, -1), vector_norm(x, infinity, -1), vector_norm(x, -infinity, -1),
             vector_norm(x, 1.5, -1), vector_norm(x, -2, -1));
  CHECK_CASE("torch/vector_norm of several axes", f16, (Real x), vector_norm(x),
             vector_norm(x, 3, {0, 2}, {.keepdim = true}));
  CHECK_CASE("torch/vector_norm of nothing", f32, (Real x), vector_norm(x, 2, 1));
  CHECK_CASE("torch/logsumexp", f32 | f64 | bf16, (Real x), logsumexp(x, 1));
  CHECK_CASE("torch/logsumexp of several axes", f32, (Real x, Real no), logsumexp(x, {0, 2}, {.keepdim = true}),
             logsumexp(no, 1));
  CHECK_CASE("torch/normalize", f64 | f16, (Real x), normalize(x), normalize(x, {.p = 1, .axis = -1, .eps = 2.5}));
  CHECK_CASE("torch/cosine_similarity", f64 | f16, (Real a, Real b), cosine_similarity(a, b));
  CHECK_CASE("torch/cosine_similarity along a broadcast axis", f32, (Real a, Real b),
             cosine_similarity(a, b, {.axis = 0, .eps = 2}));
  CHECK_CASE("torch/pairwise_distance", f64 | bf16, (Real a, Real b),
             pairwise_distance(a, b, {.p = 3, .eps = 0.1, .keepdim = true}));
  CHECK_CASE("torch/cdist", f32 | f64, (Real a, Real b), cdist(a, b), cdist(a, b, 1));
  CHECK_CASE("paddle/CosineSimilarity", f32, (Real a, Real b), cosine_similarity(a, b));
  CHECK_CASE("paddle/PairwiseDistance", f32, (Real a, Real b), pairwise_distance(a, b));
}

TEST_CASE("weights and gradients are rescaled as in PyTorch and Paddle") {
  CHECK_CASE("torch/spectral_norm", f64, (Real weight, Real u, Real v),
             spectral_norm(weight, u, v, {.n_power_iterations = 2, .axis = 1}));
  CHECK_CASE("torch/spectral_norm in inference", f16, (Real weight, Real u, Real v),
             spectral_norm(weight, u, v, {.n_power_iterations = 0}));
  CHECK_CASE("paddle/SpectralNorm", f32, (Real weight, Real u, Real v),
             spectral_norm(weight, u, v, {.v_first = true}).weight);
  CHECK_CASE("paddle/SpectralNorm with options", f32, (Real weight, Real u, Real v),
             spectral_norm(
                 weight, u, v,
                 {.n_power_iterations = 2, .eps = 0.25, .axis = 1, .v_first = true, .eps_mode = EpsMode::add_to_norm})
                 .weight);
  CHECK_CASE("paddle/spectral_norm", f32, (Real weight, Real u, Real v),
             spectral_norm(weight, u, v, {.v_first = true}));
  CHECK_CASE("paddle/utils.spectral_norm", f32, (Real weight, Real u, Real v),
             spectral_norm(weight, u, v, {.v_first = true}));
  CHECK_CASE("paddle/utils.weight_norm", f32, (Real v, Real g), weight_norm(v, g));
  CHECK_CASE("torch/weight_norm", f64 | bf16, (Real v, Real g, Real whole), weight_norm(v, g, 1),
             weight_norm(v, whole, std::nullopt));

  const double limit = 1.5;
  CHECK_CASE("torch/clip_grad_norm", f16, (Real a, Real b), clip_grad_norm({a, b}, 0.5, {.norm_type = infinity}));
  CHECK_CASE("torch/clip_grad_norm below the limit", f64, (Real a, Real b),
             clip_grad_norm(std::vector{a, b}, 100, {.norm_type = 1}));
  CHECK_CASE("paddle/utils.clip_grad_norm_", f32, (Real a, Real b), clip_grad_norm({a, b}, limit));
}

TEST_CASE("norms and distances refuse bad shapes and options") {
  const auto x = unset({2, 5});
  const auto five = unset({5});
  CHECK(refused(sm::batch_norm_training(unset({1, 5}), five, five).running_var,
                "batch_norm_training: the input [1, 5] has one value a channel"));
  CHECK(refused(sm::batch_norm_training(x, unset({2}), five).running_mean,
                "batch_norm_training: the running mean has the shape [2], but must have [5]"));
  CHECK(refused(sm::batch_norm_training(five, five, five).output, "the input [5] must be [batch, channels, ...]"));
  CHECK(refused(sm::instance_norm(x), "instance_norm: the input [2, 5] must be [batch, channels, spatial...]"));
  CHECK(refused(sm::rms_norm(x, {2}), "rms_norm: the normalized shape [2]"));
  CHECK(refused(sm::rms_norm(x, {5}, {.eps = -1}), "rms_norm: eps is -1"));
  CHECK(refused(sm::normalize(five), "normalize: axis 1 is out of range for rank 1"));
  CHECK(refused(sm::vector_norm(x, NAN), "vector_norm: the order of the norm is NaN"));
  CHECK(refused(sm::cosine_similarity(x, unset({4})), "cosine_similarity: the shapes [2, 5] and [4] do not broadcast"));
  CHECK(refused(sm::cdist(x, unset({2, 4})), "cdist: the operands [2, 5] and [2, 4]"));
  CHECK(refused(sm::cdist(x, x, -1), "cdist: p is -1"));
  CHECK(refused(sm::weight_norm(x, five), "weight_norm: for v [2, 5], g must be [2, 1] or [2], but is [5]"));
  CHECK(
      refused(sm::spectral_norm(x, five, five).u, "spectral_norm: the vector u has the shape [5], but must have [2]"));
  CHECK(refused(sm::spectral_norm(x, unset({2}), five, {.n_power_iterations = -1}).v, "n_power_iterations is -1"));
  CHECK(refused(sm::clip_grad_norm({x}, 1, {.norm_type = 0}).total_norm, "clip_grad_norm: norm_type is 0"));
  CHECK(refused(sm::clip_grad_norm<float>({}, 1).total_norm, "clip_grad_norm: there are no gradients"));
}

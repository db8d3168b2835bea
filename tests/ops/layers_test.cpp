// Activations, norms, rearrangements and linear layers, against PyTorch, Paddle and formulas.
#include <algorithm>

#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;

namespace {

constexpr double infinity = INFINITY;

using Families = std::vector<std::string>;

template <class... Roots>
Families families(const Roots&... roots) {
  Families all;
  for (const sm::KernelInfo& kernel : sm::explain(roots...).kernels) all.push_back(kernel.family);
  return all;
}

template <class T = float>
sm::Lazy<T> unset(const sm::Shape& shape, sm::Device device = sm::Device::cpu()) {
  return sm::empty<T>(shape, {device});
}

}  // namespace

TEST_CASE("activations give PyTorch's values") {
  CHECK_CASE("torch/piecewise linear activations", floats, (Real x), hardshrink(x), softshrink(x), hardsigmoid(x),
             hardswish(x), hardtanh(x), relu6(x));
  CHECK_CASE("torch/exponential activations", floats, (Real x), elu(x), celu(x), selu(x), logsigmoid(x));
  CHECK_CASE("torch/smooth activations", floats, (Real x), softplus(x), mish(x), softsign(x), tanhshrink(x));
  CHECK_CASE("torch/activations with options", f32 | f64 | f16, (Real x), elu(x, {.alpha = 0.3}),
             celu(x, {.alpha = 1.7}), hardshrink(x, {.lambd = 1}), softshrink(x, {.lambd = 0.25}),
             hardtanh(x, {.min_val = -0.5, .max_val = 3}), leaky_relu(x, {.negative_slope = -0.2}),
             threshold(x, 0.5, -4), softplus(x, {.beta = 2, .threshold = 1}));
  CHECK_CASE("torch/glu", f64 | bf16, (Real x), glu(x, 1));
  CHECK_CASE("torch/softmin", f32 | f64, (Real x), softmin(x, -2));
  CHECK_CASE("torch/prelu", f64 | f16, (Real x, Real w, Real one), prelu(x, w), prelu(x, one));
  CHECK_CASE("torch/prelu of a scalar", f32, (Real x, Real one), prelu(x, one));
  CHECK_CASE("torch/empty activations", f32, (Real x), glu(x, 1), mish(x), softmin(x, 0));
}

TEST_CASE("activations give Paddle's values") {
  const int groups = 3;
  CHECK_CASE("paddle/CELU", f32, (Real x), celu(x));
  CHECK_CASE("paddle/ELU", f32, (Real x), elu(x));
  CHECK_CASE("paddle/GELU", f32, (Real x), gelu(x));
  CHECK_CASE("paddle/GLU", f32, (Real x), glu(x));
  CHECK_CASE("paddle/Hardshrink", f32, (Real x), hardshrink(x));
  CHECK_CASE("paddle/Hardsigmoid", f32, (Real x), hardsigmoid(x));
  CHECK_CASE("paddle/Hardswish", f32, (Real x), hardswish(x));
  CHECK_CASE("paddle/Hardtanh", f32, (Real x), hardtanh(x));
  CHECK_CASE("paddle/LeakyReLU", f32, (Real x), leaky_relu(x));
  CHECK_CASE("paddle/LogSigmoid", f32, (Real x), logsigmoid(x));
  CHECK_CASE("paddle/LogSoftmax", f32, (Real x), log_softmax(x, -1));
  CHECK_CASE("paddle/Maxout", f32, (Real x), maxout(x, groups));
  CHECK_CASE("paddle/Mish", f32, (Real x), mish(x));
  CHECK_CASE("paddle/PReLU", f32, (Real x, Real weight), prelu(x, weight));
  CHECK_CASE("paddle/ReLU", f32, (Real x), relu(x));
  CHECK_CASE("paddle/ReLU6", f32, (Real x), relu6(x));
  CHECK_CASE("paddle/SELU", f32, (Real x), selu(x));
  CHECK_CASE("paddle/Sigmoid", f32, (Real x), sigmoid(x));
  CHECK_CASE("paddle/Silu", f32, (Real x), silu(x));
  CHECK_CASE("paddle/Swish", f32, (Real x), silu(x));
  CHECK_CASE("paddle/Softmax", f32, (Real x), softmax(x, -1));
  CHECK_CASE("paddle/Softmax2D", f32, (Real x), softmax(x, -3));
  CHECK_CASE("paddle/Softplus", f32, (Real x), softplus(x));
  CHECK_CASE("paddle/Softshrink", f32, (Real x), softshrink(x));
  CHECK_CASE("paddle/Softsign", f32, (Real x), softsign(x));
  CHECK_CASE("paddle/Tanh", f32, (Real x), tanh(x));
  CHECK_CASE("paddle/Tanhshrink", f32, (Real x), tanhshrink(x));
  CHECK_CASE("paddle/ThresholdedReLU", f32, (Real x), threshold(x, 1, 0));
  CHECK_CASE("paddle/Maxout last", f16, (Real x), maxout(x, 2, -1));
  CHECK_CASE("paddle/activations with options", f32, (Real x, Real weight), selu(x, {.scale = 1.5, .alpha = 0.5}),
             hardsigmoid(x, {.slope = 0.2, .offset = 0.4}), prelu(x, weight, {.axis = -1}));
}

TEST_CASE("activations give Torch7's values") {
  CHECK_CASE("torch/nn.ReLU", f32, (Real x), relu(x));
  CHECK_CASE("torch/nn.LeakyReLU", f32, (Real x), leaky_relu(x));
  CHECK_CASE("torch/nn.PReLU", f32, (Real x, Real weight), prelu(x, weight));
  CHECK_CASE("torch/nn.Sigmoid", f32, (Real x), sigmoid(x));
  CHECK_CASE("torch/nn.Tanh", f32, (Real x), tanh(x));
  CHECK_CASE("numpy/nn.SoftMax", f32, (Real x), softmax(x, 1));
  CHECK_CASE("numpy/nn.LogSoftMax", f32, (Real x), log_softmax(x, 1));
  CHECK_CASE("numpy/cudnn.LogSoftMax", f32, (Real x), reshape(log_softmax(flatten(x, 1), 1), x.shape()));
}

TEST_CASE("activations refuse bad options") {
  const auto x = unset({2, 5});
  CHECK(refused(sm::celu(x, {.alpha = 0}), "celu: alpha must not be 0"));
  CHECK(refused(sm::softplus(x, {.beta = 0}), "softplus: beta must not be 0"));
  CHECK(refused(sm::glu(x), "glu: axis -1 of [2, 5] must have an even extent"));
  CHECK(refused(sm::softmin(x, 2), "softmin: axis 2 is out of range for rank 2"));
  CHECK(refused(sm::softshrink(x, {.lambd = -1}), "softshrink: lambd is -1"));
  CHECK(refused(sm::hardtanh(x, {.min_val = 2}), "hardtanh: min_val=2 is above max_val=1"));
  CHECK(refused(sm::prelu(x, unset({2})), "prelu: the weight has the shape [2], but must have [5]"));
  CHECK(refused(sm::maxout(x, 2), "maxout: groups=2 must be positive and divide axis 1 of [2, 5]"));
  CHECK(refused(sm::maxout(x, 0), "maxout: groups=0"));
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

TEST_CASE("rearrangements give PyTorch's values") {
  CHECK_CASE("torch/split", f32, (Real x), split(x, 2, 1), split(x, {1, 0, 4}, -2), split(x, 9));
  CHECK_CASE("torch/chunk", f16, (Real x), chunk(x, 4, 1), unbind(x, -1));
  CHECK_CASE("torch/stack", f64, (Real a, Real b), stack({a, b, a}, -1), stack(std::vector{b}));
  CHECK_CASE("torch/flip and roll", f32 | bf16, (Real x), flip(x, {0, -1}), roll(x, 7), roll(x, -12, 1),
             roll(x, {1, 2, 1}, {0, -2, 1}));
  CHECK_CASE("torch/tile", f32, (Real x), tile(x, {2}), tile(x, {2, 1, 1, 1}));
  CHECK_CASE("torch/repeat_interleave", f64, (Real x), repeat_interleave(x, 3, 1), repeat_interleave(x, 2));
  CHECK_CASE("torch/triangles", f32 | f64, (Real x), tril(x), triu(x), tril(x, -2), triu(x, 1), tril(x, 99),
             triu(x, INT64_MAX));
  CHECK_CASE("torch/arrangements of integers", u8 | i64, (Real x), flip(tril(x, 1), 0), roll(x, 1, 1),
             flatten(unflatten(x, 1, {-1, 1, 2}), 1));
  CHECK_CASE("torch/arrangements of nothing", f32, (Real x, Real full), split(x, 2), chunk(x, 3), unbind(x),
             stack({x, x}), flip(x, 0), roll(x, 1, 0), roll(x, 1), tril(x), tile(x, {2, 2}), tile(full, {0}),
             repeat_interleave(full, 0, 1), unflatten(x, 0, {0, 4}));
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

TEST_CASE("linear layers and shapes give Paddle's values") {
  const int axis = 1;
  const sm::Shape shape{3, -1};
  CHECK_CASE("paddle/Linear", f32, (Real x, Real weight, Real bias), matmul(x, weight) + bias);
  CHECK_CASE("paddle/Bilinear", f32, (Real a, Real b, Real weight, Real bias), bilinear(a, b, weight, flatten(bias)));
  CHECK_CASE("paddle/Identity", f32, (Real x), x);
  CHECK_CASE("paddle/Flatten", f32, (Real x), flatten(x, 1));
  CHECK_CASE("paddle/Unflatten", f32, (Real x), unflatten(x, axis, shape));
  CHECK_CASE("paddle/split with a rest", f32, (Real x), split(x, {1, -1, 2}, 1));
  CHECK_CASE("paddle/utils.parameters_to_vector", f32, (Real a, Real b), concat({flatten(a), flatten(b)}));
  const std::vector<std::int64_t> sizes{6, 5};
  CHECK_CASE("paddle/utils.vector_to_parameters", f32, (Real vector), split(vector, sizes));
}

TEST_CASE("linear layers and shapes give Torch7's values") {
  const int axis = 1;
  const int first = 0;
  const int second = 2;
  const double factor = 1.5;
  const sm::Shape shape{-1, 9};
  CHECK_CASE("numpy/nn.Linear", f32, (Real x, Real weight, Real bias), linear(x, weight, bias));
  CHECK_CASE("numpy/nn.LinearNoBias", f32, (Real x, Real weight), linear(x, weight));
  CHECK_CASE("numpy/nn.MM", f32, (Real a, Real b), matmul(a, b));
  CHECK_CASE("numpy/nn.MM transposed", f32, (Real a, Real b), matmul(transpose(a, -1, -2), b));
  CHECK_CASE("numpy/nn.CAddTable", f32, (Real a, Real b), a + b);
  CHECK_CASE("numpy/nn.Concat", f32, (Real a, Real b), concat({a, b}, axis));
  CHECK_CASE("numpy/nn.SplitTable", f32, (Real x), unbind(x, axis));
  CHECK_CASE("numpy/nn.Mean", f32, (Real x), mean(x, 0));
  CHECK_CASE("numpy/nn.MulConstant", f32, (Real x), x * factor);
  CHECK_CASE("numpy/nn.ScaleTable", f32, (Real x, Real scale), x * scale);
  CHECK_CASE("numpy/nn.Identity", f32, (Real x), x);
  CHECK_CASE("numpy/nn.Contiguous", f32, (Real x), eval(x));
  CHECK_CASE("numpy/nn.Reshape", f32, (Real x), reshape(x, shape));
  CHECK_CASE("numpy/nn.Squeeze", f32, (Real x), squeeze(x, axis));
  CHECK_CASE("numpy/nn.Transpose", f32, (Real x), transpose(x, first, second));
}

TEST_CASE("rearrangements, einsum and bilinear refuse what does not fit") {
  const auto x = unset({2, 5});
  CHECK(refused([&] { return sm::split(x, 0); }, "split: the size is 0"));
  CHECK(refused([&] { return sm::split(x, {2, 2}, 1); }, "split: the sizes [2, 2] do not add up to axis 1 of [2, 5]"));
  CHECK(refused([&] { return sm::split(x, {-1, -1}, 1); }, "split: the sizes [-1, -1]"));
  CHECK(refused([&] { return sm::chunk(x, 0); }, "chunk: the count is 0"));
  CHECK(refused([&] { return sm::unbind(x, 2); }, "unbind: axis 2 is out of range"));
  CHECK(refused(sm::stack({x, unset({2, 4})}), "stack: the shapes [2, 5] and [2, 4] differ"));
  CHECK(refused(sm::stack<float>({}), "stack: there is nothing to join"));
  CHECK(refused(sm::flip(x, {1, -1}), "flip: axis 1 is named twice"));
  CHECK(refused(sm::roll(x, {1, 2}, 0), "roll: there are 2 shifts for 1 axes"));
  CHECK(refused(sm::tile(x, {-1}), "tile: the repeats [-1]"));
  CHECK(refused(sm::repeat_interleave(x, -1), "repeat_interleave: repeats is -1"));
  CHECK(refused(sm::unflatten(x, 1, {2, 2}), "unflatten: the 5 elements of [5] do not fill the shape [2, 2]"));
  CHECK(refused(sm::triu(unset({3})), "triu: the input [3] must have at least two axes"));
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

TEST_CASE("quantised weights follow Paddle's formulas") {
  CHECK_CASE("paddle/quant.weight_quantize", f32, (Real weight), weight_quantize(transpose(weight, 0, 1)));
  CHECK_CASE("numpy/quant.weight_quantize", f64 | bf16, (Real weight), weight_quantize(weight));
  CHECK_CASE("numpy/weight_quantize to 4 bits", f32 | f16, (Real weight),
             weight_quantize(weight, {.bits = 4, .group_size = 64}));
  CHECK_CASE("numpy/quant.weight_dequantize", f16, (I8 weight, Real scale), weight_dequantize(weight, scale));
  CHECK_CASE("numpy/weight_dequantize from 4 bits", f32, (I8 weight, Real scale),
             weight_dequantize(weight, scale, {.bits = 4, .group_size = 3}));
  CHECK_CASE("numpy/quant.weight_only_linear", floats, (Real x, I8 weight, Real scale, Real bias),
             weight_only_linear(x, weight, scale, bias));
  CHECK_CASE("numpy/weight_only_linear of a vector", f32 | f16, (Real x, I8 weight, Real scale, Real bias),
             weight_only_linear(x, weight, scale, bias, {.bits = 4, .group_size = 64}));
  CHECK_CASE("numpy/weight_only_linear in groups", f32 | f16 | bf16, (Real x, I8 weight, F32 scale, Real bias),
             weight_only_linear(x, weight, scale, bias, {.bits = 4, .group_size = 128}));
  CHECK_CASE("numpy/weight_only_linear of many rows", f32 | f16, (Real x, I8 weight, Real scale, Real bias),
             weight_only_linear(x, weight, scale, bias, {.group_size = 64}));
  CHECK_CASE("numpy/weight_only_linear of no rows", f32, (Real x, I8 weight, Real scale, Real bias),
             weight_only_linear(x, weight, scale, bias, {.bits = 4}));
  CHECK_CASE("numpy/quant.llm_int8_linear", f32 | f16, (Real x, I8 weight, Real scale, Real bias),
             llm_int8_linear(x, weight, scale, bias));
  CHECK_CASE("numpy/llm_int8_linear with a threshold", f64, (Real x, I8 weight, Real scale),
             llm_int8_linear(x, weight, scale, {.threshold = 7}));
}

TEMPLATE_TEST_CASE("a quantised weight is never stored expanded, in the workspace or for good", "", float,
                   sm::Float16) {
  const auto device = GENERATE(from_range(test_devices()));
  const auto options = GENERATE(sm::QuantizationOptions{8, -1}, sm::QuantizationOptions{4, 64});
  const bool is_constant = GENERATE(false, true);
  const std::int64_t rows = GENERATE(1, 3, 40, 2048);
  const std::int64_t out = 1002;
  const std::int64_t in = options.bits == 8 && rows == 40 ? 1023 : 1024;  // no whole number of vectors
  const auto stored = sm::empty<std::int8_t>({out * options.bits / 8, in}, {device});
  const auto scales = sm::empty<TestType>(options.bits == 8 ? sm::Shape{out} : sm::Shape{in / 64, out}, {device});
  const sm::Lazy weight = is_constant ? sm::Lazy(sm::constant(stored)) : sm::Lazy(stored);
  const sm::Lazy scale = is_constant ? sm::Lazy(sm::constant(scales)) : sm::Lazy(scales);
  const auto y = sm::weight_only_linear(unset<TestType>({rows, in}, device), weight, scale, options);
  INFO(fmt::format("{}, {} bits, {} rows, constant: {}", device, options.bits, rows, is_constant));
  for (const sm::fuse::Parameter& buffer : Scheduled<TestType>(y, device).own_buffers()) {
    // The input may be repacked, and sums may be kept in parts. Neither is of the weight's size here.
    const std::int64_t elements = buffer.offsets.size();
    if (buffer.dtype == sm::DType::i8) {
      CHECK(elements < stored.shape().numel() * 5 / 4);
    } else {
      CHECK((elements < out * in * 3 / 4 || (elements >= rows * in && rows > out && !buffer.is_constant)));
    }
  }
}

TEST_CASE("a constant quantised weight is right in each tiling, past whole panels and blocks of depth") {
  const auto device = GENERATE(from_range(test_devices()));
  const int bits = GENERATE(8, 4);
  const std::int64_t rows = 3, out = 150, in = 512, group = 128;
  std::vector<std::int8_t> bytes(out * bits / 8 * in);
  std::vector<float> inputs(rows * in), scales(in / group * out);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::int8_t>(i * i / 7 + i);
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = static_cast<float>(i * i % 11) - 5;
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = static_cast<float>(1 + i % 7);

  // Every sum is a whole number below 2^24, so it is exact in any order.
  Values expected{{rows, out}, std::vector<double>(rows * out)};
  for (std::int64_t row = 0; row < rows * out; ++row) {
    const std::int64_t o = row % out;
    for (std::int64_t k = 0; k < in; ++k) {
      const std::int8_t byte = bytes[o * bits / 8 * in + k];
      const int level = bits == 8 ? byte : o % 2 == 1 ? byte >> 4 : ((byte & 15) ^ 8) - 8;
      expected.elements[row] += inputs[row / out * in + k] * scales[k / group * out + o] * static_cast<float>(level);
    }
  }
  Scheduled<float> product(
      sm::weight_only_linear(sm::tensor<float>({rows, in}, inputs, {device}),
                             sm::constant(sm::tensor<std::int8_t>({out * bits / 8, in}, bytes, {device})),
                             sm::constant(sm::tensor<float>({in / group, out}, scales, {device})), {bits, group}),
      device);
  for (std::size_t tiling = 0; tiling < (device.is_cpu() ? product.tilings() : 1); ++tiling) {
    CHECK(same(product.run(tiling), expected));
  }
}

TEST_CASE("a quantised product of halves runs on tensor cores") {
  using Half = sm::Float16;
  const auto weight = sm::constant(sm::zeros<std::int8_t>({128, 1024}));
  const auto x = unset<Half>({64, 1024});
  const auto uses_tensor_cores = [](const sm::Lazy<Half>& y) {
    return std::ranges::any_of(sm::emit_ptx(y, "sm_80"),
                               [](const std::string& ptx) { return ptx.find("mma.sync") != std::string::npos; });
  };
  for (const sm::Lazy<Half>& y :
       {sm::Lazy(sm::weight_only_linear(x, weight, unset<Half>({128}))),
        sm::Lazy(sm::weight_only_linear(x, weight, unset<Half>({16, 256}), {.bits = 4, .group_size = 64}))}) {
    CHECK(uses_tensor_cores(y));
  }
  const auto filters = sm::cast<Half>(sm::constant(sm::zeros<std::int8_t>({64, 32, 3, 3})));
  CHECK(uses_tensor_cores(sm::conv2d(unset<Half>({2, 32, 16, 16}), filters)));
}

TEST_CASE("quantised layers refuse bad options and shapes") {
  const auto weight = unset<std::int8_t>({4, 6});
  CHECK(refused(sm::weight_quantize(unset({4, 6}), {.bits = 3}).weight,
                "weight_quantize: bits is 3, but must be 8 or 4"));
  CHECK(
      refused(sm::weight_quantize(unset({4, 6}), {.group_size = 4}).scale, "group_size=4 must be -1, or divide the 6"));
  CHECK(refused(sm::weight_quantize(unset({6})).scale, "weight_quantize: the weight [6] must have two axes"));
  CHECK(
      refused(sm::weight_dequantize(weight, unset({8})), "the weight [4, 6] and the scale [8] do not belong together"));
  CHECK(refused(sm::weight_only_linear(unset({5}), weight, unset({4})),
                "weight_only_linear: the input [5] must end with the 6"));
  CHECK(refused(sm::llm_int8_linear(unset({6}), weight, unset({4}), {.threshold = -1}),
                "llm_int8_linear: threshold is -1"));
}

// Every CHECK_CASE checks gradients. Here are the cases that are there only for that, and what no peer can give.
#include <functional>
#include <numeric>

#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/reference.hpp"
#include "support/tune_mode_scope.hpp"

namespace sm = smelt;

namespace {

using Reals = sm::Lazy<double>;
using Function = std::function<Reals(const Reals&)>;

/// Numbers in [-1, 1] that follow no pattern, and are the same in each call.
Values scattered(const sm::Shape& shape, double seed) {
  return tabulate(shape, [&](const Point&) { return std::sin(std::pow(++seed, 2)); });
}

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.elements.begin(), a.elements.end(), b.elements.begin(), 0.0);
}

/// The vector-Jacobian product of `function`, for scattered weights.
Function gradient_of(const Function& function, sm::Device device) {
  return [=](const Reals& x) {
    const Reals y = function(x);
    return std::get<0>(sm::vjp(y, Inputs(device).from<double>(scattered(y.shape(), 1)), x));
  };
}

/// Holds the gradient at `point`, along a scattered direction, against central differences.
Verdict follows_differences(const Function& function, const Values& point, sm::Device device) {
  constexpr double step = 1e-6;
  const Values direction = scattered(point.shape, 2);
  const auto at = [&](double distance) {
    Values moved = point;
    for (std::size_t i = 0; i < moved.elements.size(); ++i) moved.elements[i] += distance * direction.elements[i];
    return Inputs(device).from<double>(moved);
  };
  const Values above = function(at(step));
  const Values weights = scattered(above.shape, 3);
  const double expected = (dot(above, weights) - dot(function(at(-step)), weights)) / (2 * step);
  if (!(std::abs(expected) > 1e-4)) return {fmt::format("the slope is {}, which shows nothing", expected)};
  const auto x = at(0);
  const auto [gradient] = sm::vjp(function(x), Inputs(device).from<double>(weights), x);
  return near({{}, {dot(gradient, direction)}}, {{}, {expected}}, {1e-8, 1e-7});
}

}  // namespace

TEST_CASE("arithmetic has PyTorch's gradients") {
  CHECK_CASE("torch/arithmetic", f32, (Real a, Real b), a + b, b - a, a * b, a / b, -a, square(a), reciprocal(b));
  CHECK_CASE("torch/roots and logarithms", f32, (Real x), sqrt(x), rsqrt(x), log(x), log1p(x));
  CHECK_CASE("torch/transcendentals", f32, (Real x), exp(x), expm1(x), sin(x), cos(x), tanh(x), erf(x));
  CHECK_CASE("torch/pow", f32, (Real a, Real b), pow(a, b), pow(b, 3));
  CHECK_CASE("torch/pow of zero", f32, (Real a, Real b), pow(a, b));
  CHECK_CASE("torch/steps", f64, (Real x), floor(x), ceil(x), trunc(x), round(x), sign(x), cast<float>(x) * 2);
  CHECK_CASE("torch/where", f32, (Bool mask, Real a, Real b), where(mask, a, b));
  CHECK_CASE("torch/gates", f32, (Real x), sigmoid(x), silu(x), gelu(x), gelu(x, {GeluApproximation::tanh}));
}

TEST_CASE("reductions have PyTorch's gradients") {
  CHECK_CASE("torch/sum and mean", f32, (Real x), sum(x), sum(x, {0, 2}), mean(x, 1, {.keepdim = true}));
  CHECK_CASE("torch/var and stddev", f32, (Real x), var(x, 1), stddev(x, {0, 2}, {.correction = 0}));
  CHECK_CASE("torch/max and min with ties", f32, (Real x), max(x, 1), min(x));
  CHECK_CASE("torch/products with zeros", f32, (Real x), prod(x, 1), cumprod(x, 1));
  CHECK_CASE("torch/cumprod long", f64, (Real x), cumprod(x, 1));
  CHECK_CASE("torch/softmax under a mask", f32, (Real x), softmax(x, 1), log_softmax(x, 1));
  CHECK_CASE("torch/layer_norm of two axes", bf16, (Real x, Real w, Real b), layer_norm(x, {4, 5}, w, b));
}

TEST_CASE("views and products have PyTorch's gradients") {
  CHECK_CASE("torch/views", f32, (Real x), reshape(permute(x, {2, 0, 1}), {6, 10}), select(x, 1, 1),
             slice(x, 2, {.start = 1, .step = 3}), slice(x, 1, {.step = -2}),
             expand(slice(x, 1, {.stop = 1}), {3, 2, 5}));
  CHECK_CASE("torch/concat of three", f32, (Real a, Real b), concat({a, b, a}, 1));
  CHECK_CASE("torch/pad and crop", f32, (Real x), pad(x, {-1, 3}), pad(x, {-1, 3}, {PadMode::reflect}),
             pad(x, {-1, 3}, {PadMode::replicate}), pad(x, {-1, 3}, {PadMode::circular}));
  CHECK_CASE("torch/matmul broadcast", f16, (Real a, Real b), matmul(a, b));
  CHECK_CASE("torch/matmul of vectors", f32, (Real a, Real v), matmul(a, v), matmul(v, transpose(a, 1, 2)),
             matmul(v, v));
  CHECK_CASE("torch/linear of a batch", f32, (Real x, Real w, Real b), linear(x, w, b));
}

TEST_CASE("awkward windows have PyTorch's gradients") {
  CHECK_CASE("torch/conv1d skipping pixels", f32, (Real x, Real w), conv1d(x, w, {.stride = 4, .padding = 3}));
  CHECK_CASE("torch/conv2d with every option", f32, (Real x, Real w, Real b),
             conv2d(x, w, b, {.stride = {2, 3}, .padding = {1, 2}, .dilation = {2, 1}, .groups = 2}));
  CHECK_CASE("torch/conv2d depthwise", f32, (Real x, Real w), conv2d(x, w, {.stride = 2, .padding = 1, .groups = 4}));
  CHECK_CASE("torch/conv2d of single pixels", f16, (Real x, Real w), conv2d(x, w, {.stride = 2}));
  CHECK_CASE("torch/conv2d padded by side", f32, (Real x, Real w), conv2d(x, w, {.padding = {{0, 1}, {3, 0}}}));
  CHECK_CASE("torch/conv3d strided", f32, (Real x, Real w),
             conv3d(x, w, {.stride = {2, 1, 2}, .padding = {1, 0, 1}, .dilation = {1, 2, 1}}));
  CHECK_CASE("torch/max_pool2d overlapping ties", f32, (Real x),
             max_pool2d(x, {.kernel = 3, .stride = 2, .padding = 1}));
  CHECK_CASE("torch/adaptive_max_pool1d ties", f32, (Real x), adaptive_max_pool1d(x, 4));
  CHECK_CASE("torch/avg_pool2d with every option", f32, (Real x),
             avg_pool2d(x, {.kernel = {3, 2}, .stride = {2, 3}, .padding = 1, .ceil_mode = true}),
             avg_pool2d(x, {.kernel = 2, .divisor_override = 3}));
}

TEST_CASE("at a kink the gradient takes the peer's side") {
  CHECK_CASE("torch/kinks of activations", f32, (Real x), abs(x), relu(x), leaky_relu(x), elu(x), logsigmoid(x),
             softsign(x), rrelu(x));
  CHECK_CASE("torch/ties of two", f32, (Real a, Real b), maximum(a, b), minimum(a, b));
  CHECK_CASE("torch/clamp at its bounds", f32, (Real x, Real low, Real high), clamp(x, -1, 1), clamp(x, low, high));
  CHECK_CASE("torch/losses at their kinks", f32, (Real x, Real y), l1_loss(x, y), huber_loss(x, y),
             binary_cross_entropy_with_logits(x, y), margin_ranking_loss(x, y, 0 * y + 1),
             hinge_embedding_loss(x, 0 * y - 1));
  CHECK_CASE("torch/norms at zero", f32, (Real x), vector_norm(x, 2, 1), vector_norm(x, 1, 1), vector_norm(x, 3, 1),
             vector_norm(x, 0.5, 1), vector_norm(x, infinity, 1));
  CHECK_CASE("torch/distances at zero", f32, (Real x), cdist(x, x), stddev(x, 1), lp_pool1d(x, 2, {.kernel = 3}));
  CHECK_CASE("paddle/maxout ties", f32, (Real x), maxout(x, 3));
}

TEST_CASE("a partial window of an average pooling divides its gradient by what it counts") {
  const auto x = Inputs(GENERATE(from_range(test_devices()))).counting({1, 4}, 1);
  const auto y = sm::avg_pool1d(x, {.kernel = 3, .stride = 2, .ceil_mode = true});
  const auto [dx] = sm::grad(sm::sum(y), x);
  CHECK(near(dx, {{1, 4}, {1.0 / 3, 1.0 / 3, 5.0 / 6, 0.5}}, {1e-7}));
}

TEMPLATE_TEST_CASE("an average pooling's gradient rounds only its sum of shares", "", sm::Float16, sm::BFloat16) {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto dy = make.integers<TestType>({1, 6, 8, 8}, 1, 200).permute({0, 3, 1, 2});
  const auto x = make.reals<TestType>(dy.shape());
  const Values cotangent = dy;
  const Values expected = tabulate(dy.shape(), [&](const Point& at) {
    double total = 0;
    for (std::int64_t row = std::max<std::int64_t>(at[2] - 1, 0); row < std::min<std::int64_t>(at[2] + 2, 6); ++row) {
      for (std::int64_t column = at[3] - 1; column <= at[3] + 1; ++column)
        total += column >= 0 && column < 8 ? cotangent.elements[(at[1] * 6 + row) * 8 + column] : 0;
    }
    return static_cast<float>(static_cast<TestType>(total / 9));
  });
  const auto [dx] = sm::vjp(sm::avg_pool2d(x, {.kernel = 3, .stride = 1, .padding = 1}), dy, x);
  // No ninth of these sums is near a tie.
  CHECK(same(dx, expected));
}

TEST_CASE("a backward kernel draws the same mask as dropout did") {
  const auto x = sm::ones<float>({8, 9}, {GENERATE(from_range(test_devices()))});
  const auto y = sm::dropout(x, 0.5);
  const auto [dx] = sm::grad(sm::sum(y), x);
  const Values output = y;
  CHECK(std::ranges::count(output.elements, 0) > 0);
  CHECK(std::ranges::count(output.elements, 2) > 0);
  CHECK(same(dx, output));
}

TEST_CASE("random operators have the gradient of the draw that they made") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto drawn = [](const Reals& x) {
    return sm::dropout1d(x, 0.25, {.seed = 1}) + sm::alpha_dropout(x, 0.25, {.training = true, .seed = 2}) +
           sm::rrelu(x, {.training = true, .seed = 3}) + sm::gumbel_softmax(x, 0.5, {.seed = 4});
  };
  CHECK(follows_differences(drawn, scattered({5, 4}, 4), device));
}

TEST_CASE("operators keep their own gradients in index notation") {
  const auto own = [](const Reals& x) {
    return sm::compute({3, 4},
                       [=](sm::Index i, sm::Index j) { return clamp(sigmoid(x(i + j)), x(i), 0.6) * silu(x(j)); });
  };
  CHECK(follows_differences(own, scattered({6}, 4), GENERATE(from_range(test_devices()))));
}

TEST_CASE("a gradient passes straight through a hard choice and through rounding") {
  const auto device = GENERATE(from_range(test_devices()));
  Inputs inputs(device);
  const auto x = inputs.from<double>(scattered({2, 3}, 4));
  const auto choice = [&](bool hard) {
    return gradient_of([=](const Reals& logits) { return sm::gumbel_softmax(logits, 2, {.hard = hard, .seed = 1}); },
                       device)(x);
  };
  CHECK(near(choice(true), choice(false), {1e-15}));

  const auto weight = inputs.from<std::int8_t>({{2, 3}, {1, 2, 3, -40, 50, 60}});
  const auto [dx] = sm::grad(sm::sum(sm::llm_int8_linear(x, weight, inputs.list<double>({2, 0.5}))), x);
  CHECK(same(dx, {{2, 3}, {-18, 29, 36, -18, 29, 36}}));
}

TEST_CASE("attention's backward pass drops what its forward pass dropped, in blocks and under masks") {
  const auto device = GENERATE(from_range(test_devices()));
  // The first query is left with no key.
  const auto is_token = Inputs(device).list<bool>({0, 1, 1, 0, 1, 1});
  const auto attend = [&](const Reals& x) {
    return sm::scaled_dot_product_attention(x, sm::sin(x), x * x, is_token,
                                            {.dropout_p = 0.25, .is_causal = true, .query_block = 2, .seed = 5});
  };
  CHECK(follows_differences(attend, scattered({6, 3}, 4), device));
}

TEST_CASE("attention's backward pass takes memory in proportion to the length") {
  // A tuner could split the sums of one length and not of the other.
  const TuneModeScope untuned(sm::TuneMode::off);
  const auto device = GENERATE(from_range(test_devices()));
  const std::int64_t features = GENERATE(1, 2);  // which take a loop, and stay on chip
  const auto bytes_for = [&](std::int64_t length) {
    using Floats = const sm::Lazy<float>&;
    const auto near_by = sm::compute({length, length}, [](sm::Index i, sm::Index j) { return i - j < 100; });
    const auto backward = [&](Floats q, Floats k, Floats v, const sm::Lazy<bool>& is_token) {
      const auto y =
          sm::scaled_dot_product_attention(q, k, v, near_by & is_token, {.dropout_p = 0.1, .is_causal = true});
      return sm::grad(sm::sum(y * y), q, k, v);
    };
    const auto x = [&] { return sm::empty<float>({length, features}, {device}); };
    return sm::compile(backward, x(), x(), x(), sm::empty<bool>({length}, {device})).workspace_bytes();
  };
  // In a loop, both lengths take over 256 blocks of queries, whose shares are summed in f64. Both are too long for a
  // cluster, which would need no partial sums.
  constexpr std::int64_t length = 27 << 12;
  const std::int64_t bytes = bytes_for(length);
  CHECK(bytes < length * length / 24);
  CHECK(bytes_for(3 * length) <= 3 * bytes);
}

TEST_CASE("all products of narrow attention's backward pass run on tensor cores") {
  const auto x = [] { return sm::empty<sm::Float16>({16, 2048, 64}); };
  const auto q = x(), k = x(), v = x();
  const auto [dq, dk, dv] = sm::vjp(sm::scaled_dot_product_attention(q, k, v, {.dropout_p = 0.1}), x(), q, k, v);
  CHECK(std::ranges::count(families(dq + dk + dv), "contraction") == 0);
  // The forward pass, the gradient of the queries, and those of the keys and the values.
  CHECK(kernels_on_tensor_cores(dq + dk + dv) == 3);
}

TEST_CASE("second derivatives follow finite differences") {
  const auto device = GENERATE(from_range(test_devices()));
  Inputs inputs(device);
  const auto check = [&](const char* name, const Values& point, const Function& function) {
    INFO(name << " on " << fmt::format("{}", device));
    CHECK(follows_differences(gradient_of(function, device), point, device));
  };
  const Values wide{{7}, {-800, -3.5, -0.5, 0, 0.25, 2, 800}};
  check("gates", wide, [](const Reals& x) { return sigmoid(x) + silu(x) + gelu(x) + sm::logsigmoid(x); });
  check("soft corners", wide, [](const Reals& x) { return sm::softplus(x) + sm::mish(x) + sm::elu(x + 0.1); });
  const auto targets = inputs.list<double>({0, 1, 0.5, 0, 0.25, 1, 1});
  check("losses of elements", wide, [&](const Reals& x) {
    return sm::binary_cross_entropy_with_logits(x, targets) + sm::huber_loss(x, targets, {.delta = 2}) +
           sm::binary_cross_entropy(0.5 + 0.25 * sin(x), targets) + sm::sigmoid_focal_loss(x, targets);
  });

  const Values rows = scattered({4, 3}, 4);
  const auto labels = inputs.list<std::int64_t>({2, 0, -100, 1});
  check("softmax", rows, [&](const Reals& x) { return softmax(x, 1) + sm::cross_entropy(x, labels); });
  check("norms", rows, [](const Reals& x) { return layer_norm(x, {3}) + sm::normalize(x) + sm::rms_norm(x, {3}); });
  check("products", rows, [](const Reals& x) { return sm::cumprod(x, 1) + prod(x, 0); });
  check("indexing", rows, [](const Reals& x) { return square(sm::sort(x).values); });
  check("attention", rows, [](const Reals& x) {
    return sm::scaled_dot_product_attention(x, x, x, {.is_causal = true, .query_block = 2});
  });
  check("a recurrence", rows, [](const Reals& x) {
    const Reals weight = slice(x, 0, {.stop = 3});
    return sm::rnn(x, std::vector{sm::RecurrentWeights<double>{weight, weight * weight}}).output;
  });
  check("an alignment", rows, [&](const Reals& x) {
    const auto integers = [&](const std::vector<double>& list) { return inputs.list<std::int64_t>(list); };
    return sm::ctc_loss(x, integers({2, 1}), integers({4}), integers({2}));
  });
  check("a network", scattered({2, 2, 5}, 4), [&](const Reals& x) {
    const auto y = conv1d(x, slice(x, 2, {.stop = 2}), {.stride = 2, .padding = 1});
    const auto zeros = inputs.list<double>({0, 0});
    return max_pool1d(relu(sm::batch_norm_training(y, zeros, zeros).output), {.kernel = 2, .stride = 1});
  });
}

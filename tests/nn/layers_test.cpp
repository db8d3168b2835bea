// Each layer against its peer's, from the peer's state dict.
#include "support/modules.hpp"

namespace sm = smelt;
namespace nn = smelt::nn;
using Real = sm::Lazy<float>;

namespace {

constexpr std::int64_t in_features = 4, out_features = 6, in_channels = 4, out_channels = 6, kernel_size = 2;
constexpr std::int64_t num_features = 4, num_classes = 6;

}  // namespace

TEST_CASE("linear layers, embeddings and PReLU match PyTorch's") {
  const std::int64_t in1_features = 4, in2_features = 3, num_embeddings = 6, embedding_dim = 4, num_parameters = 4;
  CHECK_MODULE("torch/module Linear", nn::Linear(in_features, out_features));
  CHECK_MODULE("torch/module Linear without a bias", nn::Linear(in_features, out_features, {.bias = false}));
  CHECK_MODULE("torch/module Bilinear", nn::Bilinear(in1_features, in2_features, out_features));
  CHECK_MODULE("torch/module Embedding", nn::Embedding(num_embeddings, embedding_dim));
  CHECK_MODULE("torch/module PReLU", nn::PReLU(num_parameters));
}

TEST_CASE("convolutions match PyTorch's") {
  CHECK_MODULE("torch/module Conv1d", nn::Conv1d(in_channels, out_channels, kernel_size));
  CHECK_MODULE("torch/module Conv2d", nn::Conv2d(in_channels, out_channels, kernel_size));
  CHECK_MODULE("torch/module Conv3d", nn::Conv3d(in_channels, out_channels, kernel_size));
  CHECK_MODULE("torch/module ConvTranspose1d", nn::ConvTranspose1d(in_channels, out_channels, kernel_size));
  CHECK_MODULE("torch/module ConvTranspose2d", nn::ConvTranspose2d(in_channels, out_channels, kernel_size));
  CHECK_MODULE("torch/module ConvTranspose3d", nn::ConvTranspose3d(in_channels, out_channels, kernel_size));
  CHECK_MODULE("torch/module Conv2d with options", nn::Conv2d(4, 6, {1, 2}, {2, 1, 3, 2, false, sm::PadMode::reflect}));
  CHECK_MODULE("torch/module ConvTranspose1d with options", nn::ConvTranspose1d(4, 6, 2, {2, 3, 1, 2, false, 5}));
}

TEST_CASE("norms match their peers in both modes, and so do their running statistics") {
  const std::int64_t normalized_shape = 4, num_groups = 2, num_channels = 4;
  CHECK_MODULE("torch/module BatchNorm1d", nn::BatchNorm1d(num_features));
  CHECK_MODULE("torch/module BatchNorm2d", nn::BatchNorm2d(num_features));
  CHECK_MODULE("torch/module BatchNorm3d", nn::BatchNorm3d(num_features));
  CHECK_MODULE("torch/module BatchNorm1d averaging", nn::BatchNorm1d(4, {0.5, std::nullopt, false}));
  CHECK_MODULE("torch/module BatchNorm1d untracked", nn::BatchNorm1d(4, {.track_running_stats = false}));
  CHECK_MODULE("paddle/module BatchNorm", nn::BatchNorm1d(num_features, {.unbiased = false}));
  CHECK_MODULE("paddle/module BatchNorm frozen", nn::BatchNorm1d(4, {.use_global_stats = true}));
  CHECK_MODULE("torch/module InstanceNorm1d", nn::InstanceNorm1d(num_features, {.affine = true}));
  CHECK_MODULE("torch/module InstanceNorm2d", nn::InstanceNorm2d(num_features, {.affine = true}));
  CHECK_MODULE("torch/module InstanceNorm3d", nn::InstanceNorm3d(num_features, {.affine = true}));
  CHECK_MODULE("torch/module InstanceNorm2d tracked",
               nn::InstanceNorm2d(num_features, {.affine = true, .track_running_stats = true}));
  CHECK_MODULE("torch/module InstanceNorm1d unbatched", nn::InstanceNorm1d(4, {.eps = 0.5}));
  CHECK_MODULE("torch/module LayerNorm", nn::LayerNorm(normalized_shape));
  CHECK_MODULE("torch/module LayerNorm without a bias", nn::LayerNorm({4, 4}, {.eps = 0.5, .bias = false}));
  CHECK_MODULE("torch/module GroupNorm", nn::GroupNorm(num_groups, num_channels));
  CHECK_MODULE("torch/module RMSNorm", nn::RMSNorm({4}, {.eps = 0.5}));
}

TEST_CASE("losses with weights match their peers") {
  const std::vector<std::int64_t> cutoffs{3};
  CHECK_MODULE("paddle/module HSigmoidLoss", nn::HSigmoidLoss(in_features, num_classes));
  CHECK_MODULE("torch/module AdaptiveLogSoftmaxWithLoss",
               nn::AdaptiveLogSoftmaxWithLoss(in_features, num_classes, cutoffs));

  const nn::AdaptiveLogSoftmaxWithLoss<> adaptive(8, 9, {3, 5}, {.div_value = 2, .head_bias = true});
  CHECK(adaptive.get_parameter("tail.1.1.weight").shape() == sm::Shape{4, 2});
  adaptive.head.bias.assign(sm::tensor<float>({5}, {0, 0, 99, 0, 0}));
  CHECK(same(adaptive.predict(sm::ones<float>({1, 8})), {{1}, {2}}));

  const nn::HSigmoidLoss<> custom(1, 2, {.is_custom = true});
  custom.weight.assign(sm::tensor<float>({2, 1}, {5, 1}));
  const auto one = sm::ones<std::int64_t>({1, 1});
  CHECK(near(custom(sm::ones<float>({1, 1}), one, one), {{1, 1}, {std::log1p(std::exp(-1))}}, {1e-6}));
}

TEST_CASE("whole models have PyTorch's names, outputs and gradients") {
  const nn::Sequential features(nn::Conv2d(2, 3, 2, {.bias = false}), nn::BatchNorm2d(3),
                                [](const Real& x) { return sm::relu(x); });
  CHECK_MODULE("torch/module network",
               nn::Sequential(
                   nn::named("features", features), [](const auto& x) { return sm::flatten(x, 1); },
                   nn::named("head", nn::Linear(12, 2))));

  const nn::Embedding embedding(6, 4);
  const nn::Linear head(4, 6);
  const nn::Sequential<float, std::int64_t> tied(embedding, head);
  head.weight.tie_to(embedding.weight);
  CHECK_MODULE("torch/module tied", tied);

  const nn::BatchNorm1d norm(4, {.momentum = 0.25});
  CHECK_MODULE("torch/module called twice", nn::Sequential(norm, norm));
}

TEST_CASE("weight norm matches PyTorch's") {
  const nn::Linear layer(4, 6);
  CHECK_MODULE("torch/module weight_norm", nn::weight_norm(layer));
  CHECK_MODULE("torch/module weight_norm of the whole", nn::weight_norm(nn::PReLU(4), {.axis = std::nullopt}));
}

TEST_CASE("spectral norm matches its peers") {
  const nn::Linear layer(4, 6);
  const sm::Shape weight_shape{6, 4};
  CHECK_MODULE("torch/module spectral_norm", nn::spectral_norm(layer));
  CHECK_MODULE("torch/module spectral_norm transposed", nn::spectral_norm(nn::ConvTranspose1d(2, 3, 1)));
  CHECK_MODULE("paddle/module SpectralNorm", nn::SpectralNorm(weight_shape));
}

TEST_CASE("a weight keeps its value under weight norm, and after either norm is removed") {
  const auto layer = nn::Linear(4, 6);
  const Values before = layer.weight;
  nn::weight_norm(layer);
  CHECK(near(layer.weight, before, {1e-6}));
  CHECK(refused([&] { layer.weight.assign(0); }, "computes it from others"));
  CHECK(refused([&] { nn::spectral_norm(layer); }, "'weight' is already computed"));
  CHECK(refused([&] { nn::remove_spectral_norm(layer); }, "is not under spectral_norm"));
  nn::remove_weight_norm(layer);
  CHECK(near(layer.weight.tensor(), before, {1e-6}));

  nn::spectral_norm(layer);
  CHECK(layer.state_dict().names() == std::vector<std::string>{"bias", "weight_orig", "weight_u", "weight_v"});
  layer.eval();
  const Values normalized = layer.weight;
  layer.train();
  nn::remove_spectral_norm(layer);
  CHECK(same(layer.weight.tensor(), normalized));
  CHECK(layer.state_dict().names() == std::vector<std::string>{"bias", "weight"});
}

TEST_CASE("spectral norm iterates once in an evaluation, however often it reads the weight") {
  const auto once = nn::spectral_norm(nn::Linear(4, 6));
  const auto twice = nn::spectral_norm(nn::Linear(4, 6));
  twice.load_state_dict(once.state_dict());
  sm::eval(once.weight);
  sm::eval(twice.weight + twice.weight);
  CHECK(near(twice.get_buffer("weight_u"), once.get_buffer("weight_u"), {1e-6}));
}

TEST_CASE("a random layer is its function in the module's mode") {
  const auto x = sm::randn<float>({4, 3, 2, 2}, {.seed = 1, .device = GENERATE(from_range(test_devices()))});
  const auto check = [&](const auto& layer, const auto& function, const Values& expected) {
    sm::manual_seed(3);
    const Values trained = layer(x);
    layer.eval();
    const Values evaluated = layer(x);
    const Values next_draw = sm::rand<float>({1});
    sm::manual_seed(3);
    CHECK(same(trained, function()));
    CHECK(same(next_draw, sm::rand<float>({1})));
    CHECK(near(evaluated, expected, {1e-6}));
  };
  constexpr double p = 0.25;
  constexpr auto late = sm::DropoutMode::downscale_in_infer;
  using sm::DropoutMode;
  check(MODULE_CASE(nn::Dropout(p)), [&] { return sm::dropout(x, p); }, x);
  check(nn::Dropout(p, {late, 1}), [&] { return sm::dropout(x, p, {.mode = late, .axis = 1}); }, x * (1 - p));
  check(MODULE_CASE(nn::Dropout2d(p)), [&] { return sm::dropout2d(x, p); }, x);
  check(
      MODULE_CASE(nn::Dropout2d(p, {.mode = DropoutMode::downscale_in_infer})),
      [&] { return sm::dropout2d(x, p, {.mode = late}); }, x * (1 - p));
  check(MODULE_CASE(nn::Dropout3d(p)), [&] { return sm::dropout3d(x, p); }, x);
  check(MODULE_CASE(nn::AlphaDropout(p)), [&] { return sm::alpha_dropout(x, p, {true}); }, x);
  check(MODULE_CASE(nn::FeatureAlphaDropout(p)), [&] { return sm::feature_alpha_dropout(x, p, {true}); }, x);
  check(MODULE_CASE(nn::RReLU()), [&] { return sm::rrelu(x, {.training = true}); }, sm::rrelu(x));
  CHECK(refused(nn::Dropout1d()(x), "dropout1d: the input [4, 3, 2, 2] must have 3 axes"));
}

TEST_CASE("TotalVariation passes its input on, and adds to its gradient") {
  const auto x = sm::tensor<float>({1, 2, 2}, {1, 3, 6, 9}, {GENERATE(from_range(test_devices()))});
  const double strength = 0.5;
  const Real y = MODULE_CASE(nn::TotalVariation(strength))(x);
  CHECK(same(y, x));
  CHECK(same(std::get<0>(sm::grad(sm::sum(y * 10), x)), {{1, 2, 2}, {10 - 3.5, 10 + 1, 10 + 2.5, 10}}));
}

TEST_CASE("layers take other float types") {
  const nn::Sequential<sm::Float16> half(nn::Linear<sm::Float16>(4, 6), nn::BatchNorm1d<sm::Float16>(6));
  const nn::Sequential<double> wide(nn::Linear<double>(4, 6), nn::BatchNorm1d<double>(6));
  wide.load_state_dict(half.state_dict());
  const auto x = sm::randn<sm::Float16>({8, 4}, {.seed = 1});
  CHECK(near(half(x), wide(sm::cast<double>(x)), {0.01}));
  CHECK(near(half.get_buffer<sm::Float16>("1.running_var"), wide.get_buffer<double>("1.running_var"), {0.002}));
}

TEST_CASE("layers refuse what cannot work") {
  const auto x = sm::zeros<float>({2, 4, 3});
  CHECK(refused([] { return nn::Conv2d(4, 6, 3, {.groups = 4}); }, "Conv2d: groups=4 must be positive and divide"));
  CHECK(refused([] { return nn::Conv3d(4, 6, {3, 3}); }, "kernel_size=[3, 3] must be one positive number, or 3"));
  CHECK(refused([] { return nn::ConvTranspose1d(4, 6, 3, {.stride = 0}); }, "ConvTranspose1d: stride=[0]"));
  CHECK(refused([] { return nn::Linear(-1, 3); }, "Linear: in_features is -1, but must be at least 0"));
  CHECK(refused([] { return nn::Linear(1L << 40, 1L << 40); }, "Linear: the shape"));
  CHECK(refused([] { return nn::Conv2d(4, -6, 3); }, "Conv2d: out_channels is -6"));
  CHECK(refused([] { return nn::Conv2d(4, 6, INT64_MAX); }, "Conv2d: the shape"));
  CHECK(refused([] { return nn::Embedding(3, -4); }, "Embedding: embedding_dim is -4"));
  CHECK(refused([] { return nn::InstanceNorm1d(-1); }, "InstanceNorm1d: num_features is -1"));
  CHECK(refused([] { return nn::LayerNorm(-1); }, "LayerNorm: the shape [-1] has a negative extent"));
  CHECK(refused([] { return nn::HSigmoidLoss(3, INT64_MIN); }, "HSigmoidLoss: num_classes is"));
  CHECK(refused([] { return nn::AdaptiveLogSoftmaxWithLoss(8, 9, {5}, {1e-300}); }, "WithLoss: the shape"));
  CHECK(refused([] { return nn::GroupNorm(3, 4); }, "num_groups=3 must be positive and divide num_channels=4"));
  CHECK(refused([] { return nn::Embedding(3, 4, {.padding_idx = 3}); }, "padding_idx=3 is not one of the 3 rows"));
  CHECK(refused([] { return nn::Dropout(1.5); }, "Dropout: p is 1.5, but must be from 0 to 1"));
  CHECK(refused([] { return nn::HSigmoidLoss(3, 1); }, "the tree has no inner node"));
  CHECK(refused([] { return nn::AdaptiveLogSoftmaxWithLoss(8, 9, {5, 3}); }, "the cutoffs [5, 3] must"));
  CHECK(refused([] { return nn::weight_norm(nn::Linear(2, 2), {.name = "gain"}); }, "there is no parameter 'gain'"));
  CHECK(refused([&] { return nn::BatchNorm2d(4)(x); }, "BatchNorm2d: the input [2, 4, 3] must have 4 axes"));
  CHECK(refused([&] { return sm::eval(nn::BatchNorm1d(5)(x)); }, "has the shape [5], but must have [4]"));
}

// How the image operators are scheduled, what they refuse, and the inputs that broke other compilers.
#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/reference.hpp"

namespace sm = smelt;

namespace {

using Mode = sm::InterpolateMode;

/// Adds each product to where it belongs, for x [batch, in, length] and one group.
Values transposed(const Values& x, const Values& weight, const sm::ConvTransposeOptions& options) {
  const std::int64_t stride = *options.stride.begin();
  const std::int64_t dilation = *options.dilation.begin();
  const auto [before, after] = *options.padding.begin();
  const std::int64_t length = (x.shape[2] - 1) * stride + (weight.shape[2] - 1) * dilation + 1 - before - after +
                              *options.output_padding.begin();
  Values y = tabulate({x.shape[0], weight.shape[1], length}, [](const Point&) { return 0.0; });
  for (std::int64_t out = 0; out < weight.shape[1]; ++out) {
    for (std::int64_t tap = 0; tap < weight.shape[2]; ++tap) {
      for (std::int64_t i = 0; i < x.shape.numel(); ++i) {
        const std::int64_t line = i / x.shape[2];
        const std::int64_t position = i % x.shape[2] * stride + tap * dilation - before;
        if (position < 0 || position >= length) continue;
        y.elements[position_in(y.shape, {line / x.shape[1], out, position})] +=
            x.elements[i] * at(weight, {line % x.shape[1], out, tap});
      }
    }
  }
  return y;
}

template <class T>
auto plan_within(std::int64_t limit, const sm::Tensor<T>& x, const sm::Tensor<T>& weight,
                 sm::ConvTransposeOptions options) {
  options.workspace_limit = limit;
  return sm::compile([=](const sm::Lazy<T>& input) { return sm::conv_transpose2d(input, weight, options); }, x);
}

}  // namespace

TEST_CASE("output_padding shows what the padding would have cropped") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto y = sm::conv_transpose1d(make.from({{1, 2}, {1, 2}}), make.from({{1, 1, 3}, {1, 1, 1}}),
                                      {.stride = 2, .padding = 1, .output_padding = 1});
  CHECK(same(y, {{1, 4}, {1, 3, 2, 2}}));
}

TEST_CASE("a transposed convolution agrees with plain loops, in phases or as one kernel") {
  Inputs make(GENERATE(from_range(test_devices())));
  auto [kernel, options] = GENERATE(table<int, sm::ConvTransposeOptions>({
      {3, {.stride = 2, .padding = 1, .output_padding = 1}},
      {6, {.stride = 3, .padding = {{1, 2}}}},
      {5, {.stride = 4, .padding = {{3, 0}}, .dilation = 3}},
      {4, {.stride = 6, .padding = 5, .output_padding = 3, .dilation = 4}},
      {1, {.stride = 2, .output_padding = 1}},
      {40, {.stride = 37, .dilation = 2}},
  }));
  options.workspace_limit = GENERATE(0, 1 << 20);
  CAPTURE(kernel, options.workspace_limit);
  const auto x = make.integers({2, 5, 9});
  const auto weight = make.integers({5, 18, kernel});
  CHECK(same(sm::conv_transpose1d(x, sm::constant(weight), options), transposed(x, weight, options)));
}

TEST_CASE("the phases of a transposed convolution are tiled contractions") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  const auto x = sm::empty<float>({1, 32, 16, 16}, {device});
  const auto weight = [&](int kernel) { return sm::constant(sm::ones<float>({32, 32, kernel, kernel}, {device})); };
  const sm::Lazy<float> doubled =
      sm::conv_transpose2d(x, weight(4), sm::ones<float>({32}, {device}), {.stride = 2, .padding = 1});
  CHECK(families(sm::relu(doubled)) == Families{"contraction"});
  CHECK(families(sm::conv_transpose2d(x, weight(2), {.stride = 2})) == Families{"contraction"});
  CHECK(families(sm::conv_transpose2d(x, weight(3))) == Families{"contraction"});

  Families phases(4, "contraction");
  phases.emplace_back("pointwise");
  CHECK(families(sm::relu(sm::conv_transpose2d(x, weight(3), {.stride = 2, .padding = 1}))) == phases);
  sm::ConvTransposeOptions options{.stride = 2, .padding = 1, .output_padding = 1};
  CHECK(families(sm::conv_transpose2d(x, weight(3), options)) == phases);
  options.workspace_limit = 0;
  CHECK(families(sm::conv_transpose2d(x, weight(3), options)) == Families{"contraction"});
  // Inside the crop, the two factors would both vary with the row.
  CHECK(families(sm::pad(doubled, {0, -1, 0, -1})) == Families{"contraction", "pointwise"});
}

TEMPLATE_TEST_CASE("a transposed convolution keeps within its workspace limit", "", float, sm::Float16) {
  Inputs make(GENERATE(from_range(test_devices())));
  const sm::ConvTransposeOptions options{.stride = 2, .padding = 1, .output_padding = 1};
  const auto x = make.integers<TestType>({1, 16, 6, 8}, -2, 2);
  const auto weight = make.integers<TestType>({16, 16, 3, 3}, -2, 2);
  const auto roomy = plan_within(options.workspace_limit, x, weight, options);
  const Values expected = roomy(x);
  REQUIRE(roomy.workspace_bytes() >= expected.shape.numel() * std::int64_t{sizeof(TestType)});
  for (const std::int64_t limit : {roomy.workspace_bytes() - 1, std::int64_t{0}}) {
    const auto plan = plan_within(limit, x, weight, options);
    CHECK(plan.workspace_bytes() <= limit);
    CHECK(same(plan(x), expected));
  }
}

TEST_CASE("a transposed convolution whose phases pass the default limit stores none, and stays a contraction") {
  const auto x = sm::empty<float>({256, 32, 128, 128});
  const sm::ConvTransposeOptions options{.stride = 2, .padding = 1, .output_padding = 1};
  CHECK(families(sm::conv_transpose2d(x, sm::zeros<float>({32, 32, 3, 3}), options)) == Families{"contraction"});
}

TEST_CASE("padding, a convolution and its activation are one kernel") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  const auto mode =
      GENERATE(sm::PadMode::constant, sm::PadMode::reflect, sm::PadMode::replicate, sm::PadMode::circular);
  const auto x = sm::empty<float>({2, 32, 56, 56}, {device});
  const auto weight = sm::constant(sm::ones<float>({64, 32, 3, 3}, {device}));
  const sm::Explanation explanation =
      sm::explain(sm::relu(sm::conv2d(sm::pad(x, {1, 1, 1, 1}, {.mode = mode}), weight)));
  REQUIRE(explanation.kernels.size() == 1);
  CHECK(explanation.kernels[0].family == "contraction");
  CHECK(explanation.kernels[0].launches == 1);
  CHECK(families(sm::silu(sm::conv2d(x, weight, {.padding = 1, .padding_mode = mode}))) == Families{"contraction"});
}

// A CPU stores the resized image where pricing finds that faster.
TEST_CASE("resizing, normalising and casting an image are one kernel on a GPU") {
  const sm::Device device = test_devices().back();
  if (device.is_cpu()) return skip("there is no GPU");
  const auto mode = GENERATE(Mode::nearest, Mode::nearest_exact, Mode::bilinear, Mode::bicubic, Mode::area);
  const auto [height, width] = GENERATE(table<int, int>({{480, 640}, {256, 256}, {128, 160}}));
  CAPTURE(mode, height);
  const auto image = sm::empty<std::uint8_t>({1, height, width, 3}, {device}).permute({0, 3, 1, 2});
  const auto mean = sm::empty<float>({3, 1, 1}, {device});
  const auto deviation = sm::empty<float>({3, 1, 1}, {device});
  const auto resized = sm::interpolate(sm::cast<float>(image), {.size = 224, .mode = mode});
  CHECK(families(sm::cast<sm::Float16>((resized / 255 - mean) / deviation)).size() == 1);
}

TEST_CASE("sampling, folds and shuffles fuse with their neighbours") {
  const auto x = sm::empty<float>({2, 3, 64, 64});
  CHECK(families(sm::grid_sample(x, sm::empty<float>({2, 32, 32, 2})) + 1) == Families{"pointwise"});
  CHECK(families(sm::fold(sm::unfold(x, {.kernel = 3}) * 2, 64, {.kernel = 3})).size() == 1);
  CHECK(families(sm::pixel_shuffle(sm::conv2d(x, sm::empty<float>({48, 3, 3, 3})), 2)) == Families{"contraction"});
}

TEST_CASE("a window of minus infinity has the index of its first element") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto pooled = sm::max_pool2d_with_indices(make.from({{1, 2, 2}, std::vector(4, -infinity)}), {.kernel = 2});
  CHECK(same(pooled.values, {{1, 1, 1}, {-infinity}}));
  CHECK(same(pooled.indices, {{1, 1, 1}, {0}}));
}

TEST_CASE("a last window that holds only padding gives minus infinity, or NaN for a mean of nothing") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({1, 5}, 1);
  CHECK(same(sm::max_pool1d(x, {.kernel = 2, .padding = 1, .ceil_mode = true, .keep_last_window = true}),
             {{1, 4}, {1, 3, 5, -infinity}}));
  CHECK(
      same(sm::avg_pool1d(
               x, {.kernel = 2, .padding = 1, .ceil_mode = true, .count_include_pad = false, .keep_last_window = true}),
           {{1, 4}, {1, 2.5, 4.5, not_a_number}}));
}

TEST_CASE("interpolation weights stay exact along an axis whose index products pass 2^31") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto y = sm::interpolate(make.counting<double>({1, 1, 65536}), {.size = 65535, .mode = Mode::linear});
  const auto position = [](const Point& point) { return (static_cast<double>(point[2]) + 0.5) * 65536 / 65535 - 0.5; };
  CHECK(near(y, tabulate({1, 1, 65535}, position), {.absolute = 1e-10}));
}

TEST_CASE("grid_sample reads nothing at a coordinate that is huge or not a number") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({1, 1, 2, 2}, 1);
  const auto grid = make.from({{1, 1, 4, 2}, {1e30, 0.5, 0.5, -1e30, not_a_number, 0.5, 0.5, 0.5}});
  CHECK(same(sm::grid_sample(x, grid, {.mode = sm::GridMode::nearest}), {{1, 1, 1, 4}, {0, 0, 0, 4}}));
  CHECK(same(sm::grid_sample(x, grid), {{1, 1, 1, 4}, {0, 0, not_a_number, 4}}));
}

TEST_CASE("a new sample of a fractional pooling compiles nothing, and a bad one throws") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({1, 1, 5});
  const auto pooled = [&](double sample) {
    return Values(sm::fractional_max_pool2d(x, sample, {.kernel = 1, .output_size = {1, 4}}));
  };
  CHECK(same(pooled(0.125), {{1, 1, 4}, {0, 1, 2, 4}}));
  const auto before = sm::stats();
  CHECK(same(pooled(0.625), {{1, 1, 4}, {0, 2, 3, 4}}));
  CHECK(sm::stats().kernels_compiled == before.kernels_compiled);
  CHECK(refused([&] { return pooled(1.5); }, "fractional_max_pool2d: an index is out of range"));
}

TEST_CASE("max unpooling throws for an index outside the plane, and for options that do not fit") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({2, 2});
  for (const double bad : {4.0, -1.0}) {
    const auto indices = make.from<std::int64_t>({{2, 2}, {0, bad, 1, 2}});
    CHECK(refused([&] { return Values(sm::max_unpool1d(x, indices, {.kernel = 2})); },
                  "max_unpool1d: an index is out of range"));
  }
  const auto indices = make.counting<std::int64_t>({2, 2});
  CHECK(refused(sm::max_unpool1d(x, indices, {}), "max_unpool1d: the option kernel is required"));
  CHECK(refused(sm::max_unpool1d(x, indices.view({4}), {.kernel = 2}),
                "max_unpool1d: the tensor of indices has the shape [4]"));
  CHECK(refused(sm::max_unpool1d(x, indices, {.kernel = 2, .output_size = 6}),
                "max_unpool1d: the output_size is 6 along spatial axis 0, but must be from 3 to 5"));
  CHECK(
      refused(sm::max_unpool1d(x, indices, {.kernel = 2, .padding = sm::Padding::same()}), "must be given as numbers"));
}

TEST_CASE("transposed and padded convolutions refuse shapes and options that do not fit") {
  const auto x = sm::empty<float>({1, 4, 5, 6});
  const auto weight = sm::empty<float>({4, 3, 3, 3});
  const auto with = [&](const sm::ConvTransposeOptions& options) { return sm::conv_transpose2d(x, weight, options); };
  CHECK(refused(with({.stride = {1, 0}}), "conv_transpose2d: the stride is 0"));
  CHECK(refused(with({.dilation = 0}), "conv_transpose2d: the dilation is 0"));
  CHECK(refused(with({.groups = 3}), "conv_transpose2d: groups=3 does not divide the 4 input channels"));
  CHECK(refused(with({.groups = 0}), "conv_transpose2d: the number of groups is 0"));
  CHECK(refused(with({.stride = 2, .output_padding = 2}),
                "conv_transpose2d: the output_padding 2 must be less than the stride 2 or the dilation 1"));
  CHECK(refused(with({.output_padding = -1}), "conv_transpose2d: the output_padding is -1"));
  CHECK(refused(with({.padding = 4}), "conv_transpose2d: the padding 4 + 4 leaves nothing of the 7 positions"));
  CHECK(refused(with({.workspace_limit = -1}), "conv_transpose2d: the workspace_limit is -1"));
  CHECK(refused(sm::conv_transpose2d(x, weight.transpose(0, 1)),
                "has 4 channels, but the weight [3, 4, 3, 3] expects 3"));
  CHECK(
      refused(sm::conv_transpose2d(x, weight, sm::empty<float>({4})), "the bias has the shape [4], but must have [3]"));
  CHECK(refused(sm::conv_transpose3d(x, weight), "conv_transpose3d: the weight [4, 3, 3, 3] must have 5 axes"));
  CHECK(refused(sm::conv2d(x, weight.transpose(0, 1), {.padding = 5, .padding_mode = sm::PadMode::reflect}),
                "conv2d: an axis of extent 5 can be padded by at most 4"));
}

TEST_CASE("folds and poolings refuse shapes and options that do not fit") {
  const auto x = sm::empty<float>({1, 4, 5, 6});
  const auto columns = sm::empty<float>({1, 8, 9});
  CHECK(refused(sm::unfold(x, {}), "unfold: the option kernel is required"));
  CHECK(refused(sm::unfold(x, {.kernel = 2, .stride = 0}), "unfold: the stride is 0"));
  CHECK(refused(sm::fold(columns, 5, {.kernel = 2}),
                "fold: the input [1, 8, 9] must end in a multiple of 2x2 taps and in the 4x4 windows"));
  CHECK(refused(sm::fold(columns, 5, {.kernel = 3}), "a multiple of 3x3 taps"));
  CHECK(refused(sm::fold(columns, 1, {.kernel = 2}),
                "fold: the kernel spans 2 along spatial axis 0, but the output [1, 1]"));
  CHECK(refused(sm::lp_pool2d(x, 0, {.kernel = 2}), "lp_pool2d: the power is 0"));
  CHECK(refused(sm::max_pool2d_with_indices(x, {.kernel = 2, .stride = 0}).indices, "max_pool2d: the stride is 0"));
  CHECK(refused(sm::fractional_max_pool2d(x, 0.5, {}),
                "fractional_max_pool2d: needs exactly one of the options output_size and output_ratio"));
  CHECK(refused(sm::fractional_max_pool2d(x, 0.5, {.kernel = 3, .output_size = 4}),
                "fractional_max_pool2d: 4 windows need an extent of 6 along spatial axis 0"));
  CHECK(refused(sm::fractional_max_pool2d(x, columns, {.output_size = 2}), "the option kernel is required"));
  CHECK(refused(sm::fractional_max_pool2d(x, columns, {.kernel = 2, .output_size = 2}),
                "the tensor of samples has the shape [1, 8, 9], but must have [1, 4, 2]"));
}

TEST_CASE("resizing and sampling refuse shapes and options that do not fit") {
  const auto x = sm::empty<float>({1, 4, 5, 6});
  const auto with = [&](const sm::InterpolateOptions& options) { return sm::interpolate(x, options); };
  CHECK(refused(with({}), "interpolate: needs exactly one of the options size and scale_factor"));
  CHECK(refused(with({.size = 2, .scale_factor = 2}), "needs exactly one"));
  CHECK(refused(with({.size = {2, 0}}), "interpolate: the size is 0"));
  CHECK(refused(with({.scale_factor = 0.1}),
                "interpolate: the scale_factor 0.1 must bring spatial axis 0 of [1, 4, 5, 6]"));
  CHECK(refused(with({.scale_factor = not_a_number}), "interpolate: the scale_factor nan"));
  CHECK(refused(with({.size = 2, .mode = Mode::trilinear}), "interpolate: the input [1, 4, 5, 6] must have 5 axes"));
  CHECK(refused(with({.size = 2, .align_corners = true}), "are for the linear and cubic modes"));
  CHECK(refused(with({.size = 2, .mode = Mode::linear, .align_corners = true, .asymmetric = true}),
                "exclude each other"));
  CHECK(refused(sm::interpolate(x.view({4, 30}), {.size = 2}), "interpolate: the input [4, 30] must have 3 to 5 axes"));
  CHECK(refused(sm::interpolate(sm::empty<float>({1, 2, 0}), {.size = 2}), "has an empty spatial axis"));
  CHECK(refused(sm::interpolate(sm::cast<std::uint8_t>(x), {.size = 2, .mode = Mode::bilinear}),
                "interpolate: only the nearest modes take u8"));
  CHECK(refused(sm::grid_sample(x, x), "grid_sample: the grid [1, 4, 5, 6] must have the rank and the batch"));
  CHECK(refused(sm::grid_sample(x.unsqueeze(0), x, {.mode = sm::GridMode::bicubic}),
                "grid_sample: the input [1, 1, 4, 5, 6] must have 4 axes"));
  CHECK(refused(sm::affine_grid(x, {1, 4, 5, 6}),
                "affine_grid: the theta has the shape [1, 4, 5, 6], but must have [1, 2, 3]"));
  CHECK(refused(sm::affine_grid(x, {5, 6}), "affine_grid: the size [5, 6] must have 4 or 5 axes"));
}

TEST_CASE("shuffles and contrast operators refuse shapes and options that do not fit") {
  const auto x = sm::empty<float>({1, 4, 5, 6});
  CHECK(refused(sm::pixel_shuffle(x, 3), "pixel_shuffle: the factor squared, 9, does not divide the 4 channels"));
  CHECK(refused(sm::pixel_shuffle(x, 0), "pixel_shuffle: the factor is 0"));
  CHECK(refused(sm::pixel_unshuffle(x, 2), "pixel_unshuffle: the factor, 2, does not divide the 5 rows"));
  CHECK(
      refused(sm::pixel_unshuffle(x.view({4, 30}), 2), "pixel_unshuffle: the input [4, 30] must have at least 3 axes"));
  CHECK(refused(sm::channel_shuffle(x, 3), "channel_shuffle: the number of groups, 3, does not divide the 4 channels"));
  CHECK(refused(sm::temporal_shift(x, 2), "temporal_shift: the number of segments, 2, does not divide the 1 frames"));
  CHECK(refused(sm::temporal_shift(x, 1, {.shift_ratio = 0.6}), "temporal_shift: the shift_ratio is 0.6"));
  CHECK(refused(sm::local_response_norm(x, 0), "local_response_norm: the size is 0"));
  CHECK(refused(sm::subtractive_norm(x, sm::empty<float>({3, 4})), "subtractive_norm: the kernel [3, 4] must have"));
  CHECK(refused(sm::total_variation(x.view({120})), "total_variation: the input [120] must have at least 2 axes"));
}

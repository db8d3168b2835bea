// Convolution, pooling and the other image operators against PyTorch, Paddle and Torch7's formulas.
#include "support/cases.hpp"
#include "support/reference.hpp"

namespace sm = smelt;

TEST_CASE("convolutions give the values of Paddle's and Torch7's layers") {
  const sm::PerAxis dilation{2, 3};
  CHECK_CASE("paddle/Conv1D", f32, (Real x, Real weight, Real bias), conv1d(x, weight, bias));
  CHECK_CASE("paddle/Conv2D", f32, (Real x, Real weight, Real bias), conv2d(x, weight, bias));
  CHECK_CASE("paddle/Conv3D", f32, (Real x, Real weight, Real bias), conv3d(x, weight, bias));
  CHECK_CASE("paddle/Conv1DTranspose", f32, (Real x, Real weight, Real bias), conv_transpose1d(x, weight, bias));
  CHECK_CASE("paddle/Conv2DTranspose", f32, (Real x, Real weight, Real bias), conv_transpose2d(x, weight, bias));
  CHECK_CASE("paddle/Conv3DTranspose", f32, (Real x, Real weight, Real bias), conv_transpose3d(x, weight, bias));
  CHECK_CASE("torch/nn.SpatialConvolution", f32, (Real x, Real weight, Real bias), conv2d(x, weight, bias));
  CHECK_CASE("torch/nn.SpatialDilatedConvolution", f32, (Real x, Real weight, Real bias),
             conv2d(x, weight, bias, {.dilation = dilation}));
  CHECK_CASE("torch/nn.VolumetricConvolution", f32, (Real x, Real weight, Real bias), conv3d(x, weight, bias));
  CHECK_CASE("torch/nn.SpatialFullConvolution", f32, (Real x, Real weight, Real bias),
             conv_transpose2d(x, weight, bias));
}

TEST_CASE("convolutions pad to the same size, and in every mode") {
  CHECK_CASE("torch/conv2d same", f32, (Real x, Real weight),
             conv2d(x, weight, {.padding = Padding::same(), .dilation = {2, 3}}));
  CHECK_CASE("paddle/Conv2D same", f32, (Real x, Real weight),
             conv2d(x, weight, {.stride = 2, .padding = Padding::same()}));
  CHECK_CASE("paddle/Conv2DTranspose same", f32, (Real x, Real weight),
             conv_transpose2d(x, weight, {.stride = 2, .padding = Padding::same()}));
  CHECK_CASE("torch/conv2d reflect", f32 | f16, (Real x, Real weight, Real bias),
             conv2d(x, weight, bias, {.stride = {1, 2}, .padding = {2, 1}, .padding_mode = PadMode::reflect}));
  CHECK_CASE("torch/conv2d replicate", f64, (Real x, Real weight, Real bias),
             conv2d(x, weight, bias, {.stride = {1, 2}, .padding = {2, 1}, .padding_mode = PadMode::replicate}));
  CHECK_CASE("torch/conv2d circular", f32, (Real x, Real weight, Real bias),
             conv2d(x, weight, bias, {.stride = {1, 2}, .padding = {2, 1}, .padding_mode = PadMode::circular}));
}

TEST_CASE("transposed convolutions give PyTorch's values") {
  CHECK_CASE("torch/conv_transpose2d even phases", floats, (Real x, Real weight, Real bias),
             conv_transpose2d(x, weight, bias, {.stride = 2, .padding = 1}));
  CHECK_CASE("torch/conv_transpose2d uneven phases", f64 | f16, (Real x, Real weight, Real bias),
             conv_transpose2d(x, weight, bias, {.stride = 2, .padding = {1, 0}, .output_padding = {1, 0}}));
  CHECK_CASE("torch/conv_transpose2d groups", f32, (Real x, Real weight, Real bias),
             conv_transpose2d(
                 x, weight, bias,
                 {.stride = {3, 2}, .padding = {2, 1}, .output_padding = {2, 1}, .groups = 2, .dilation = {2, 4}}));
  CHECK_CASE("torch/conv_transpose2d specials", f32, (Real x, Real weight),
             conv_transpose2d(x, weight, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 4}));
  CHECK_CASE(
      "torch/conv_transpose2d specials without workspace", f32, (Real x, Real weight),
      conv_transpose2d(x, weight, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 4, .workspace_limit = 0}));
  CHECK_CASE("torch/conv_transpose2d one pixel", f32, (Real x, Real weight),
             conv_transpose2d(x, weight, {.stride = 5}));
  CHECK_CASE("torch/conv_transpose2d empty", f32, (Real x, Real weight, Real bias),
             conv_transpose2d(x, weight, bias, {.stride = 2}));
  CHECK_CASE("torch/conv_transpose1d", f64, (Real x, Real weight),
             conv_transpose1d(x, weight, {.stride = 3, .padding = 4, .output_padding = 1}));
  CHECK_CASE("torch/conv_transpose3d", f32, (Real x, Real weight, Real bias),
             conv_transpose3d(
                 x, weight, bias,
                 {.stride = {2, 2, 1}, .padding = {0, 1, 1}, .output_padding = {0, 1, 1}, .dilation = {1, 1, 2}}));
}

TEST_CASE("unfold and fold give PyTorch's and Paddle's values") {
  const sm::PerAxis kernel_sizes{2, 3};
  const sm::PerAxis output_sizes{5, 7};
  CHECK_CASE("paddle/Unfold", f32, (Real x), unfold(x, {.kernel = kernel_sizes}));
  CHECK_CASE("paddle/Fold", f32, (Real x), fold(x, output_sizes, {.kernel = kernel_sizes}));
  CHECK_CASE("paddle/Unfold by side", f32, (Real x),
             unfold(x, {.kernel = {2, 3}, .padding = {{0, 1}, {2, 1}}, .stride = {2, 1}}));
  CHECK_CASE("torch/unfold", f64 | f16, (Real x),
             unfold(x, {.kernel = {3, 2}, .dilation = {2, 1}, .padding = {1, 2}, .stride = {2, 3}}));
  CHECK_CASE("torch/unfold unbatched", f32, (Real x), unfold(x, {.kernel = 2, .padding = 1}));
  CHECK_CASE("torch/fold", floats, (Real x),
             fold(x, 7, {.kernel = {3, 2}, .dilation = 2, .padding = {1, 2}, .stride = {2, 3}}));
  CHECK_CASE("torch/fold by side", f32, (Real x),
             fold(x, 5, {.kernel = {2, 3}, .padding = {{0, 1}, {2, 1}}, .stride = {2, 1}}));
}

TEST_CASE("poolings give the values of Paddle's and Torch7's layers") {
  const int kernel_size = 3;
  const int padding = 1;
  const int output_size = 4;
  const double norm_type = 2;
  const double random_u = 0.3;
  CHECK_CASE("paddle/MaxPool1D", f32, (Real x), max_pool1d(x, {.kernel = kernel_size}));
  CHECK_CASE("paddle/MaxPool2D", f32, (Real x), max_pool2d(x, {.kernel = kernel_size}));
  CHECK_CASE("paddle/MaxPool3D", f32, (Real x), max_pool3d(x, {.kernel = kernel_size}));
  CHECK_CASE("paddle/AvgPool1D", f32, (Real x),
             avg_pool1d(x, {.kernel = kernel_size, .padding = padding, .count_include_pad = false}));
  CHECK_CASE("paddle/AvgPool2D", f32, (Real x),
             avg_pool2d(x, {.kernel = kernel_size, .padding = padding, .count_include_pad = false}));
  CHECK_CASE("paddle/AvgPool3D", f32, (Real x),
             avg_pool3d(x, {.kernel = kernel_size, .padding = padding, .count_include_pad = false}));
  CHECK_CASE("paddle/LPPool1D", f32, (Real x), lp_pool1d(x, norm_type, {.kernel = kernel_size}));
  CHECK_CASE("paddle/LPPool2D", f32, (Real x), lp_pool2d(x, norm_type, {.kernel = kernel_size}));
  CHECK_CASE("paddle/AdaptiveAvgPool1D", f32, (Real x), adaptive_avg_pool1d(x, output_size));
  CHECK_CASE("paddle/AdaptiveAvgPool2D", f32, (Real x), adaptive_avg_pool2d(x, output_size));
  CHECK_CASE("paddle/AdaptiveAvgPool3D", f32, (Real x), adaptive_avg_pool3d(x, output_size));
  CHECK_CASE("paddle/AdaptiveMaxPool1D", f32, (Real x), adaptive_max_pool1d(x, output_size));
  CHECK_CASE("paddle/AdaptiveMaxPool2D", f32, (Real x), adaptive_max_pool2d(x, output_size));
  CHECK_CASE("paddle/AdaptiveMaxPool3D", f32, (Real x), adaptive_max_pool3d(x, output_size));
  CHECK_CASE("paddle/FractionalMaxPool2D", f32, (Real x),
             fractional_max_pool2d(x, random_u, {.output_size = output_size}));
  CHECK_CASE("paddle/FractionalMaxPool3D", f32, (Real x),
             fractional_max_pool3d(x, random_u, {.output_size = output_size}));
  CHECK_CASE("paddle/MaxUnPool1D", f32, (Real x, I64 indices), max_unpool1d(x, indices, {.kernel = kernel_size}));
  CHECK_CASE("paddle/MaxUnPool2D", f32, (Real x, I64 indices), max_unpool2d(x, indices, {.kernel = kernel_size}));
  CHECK_CASE("paddle/MaxUnPool3D", f32, (Real x, I64 indices), max_unpool3d(x, indices, {.kernel = kernel_size}));
  CHECK_CASE("torch/nn.SpatialMaxPooling", f32, (Real x), max_pool2d(x, {.kernel = kernel_size}));
  CHECK_CASE("torch/inn.SpatialMaxPooling", f32, (Real x), max_pool2d(x, {.kernel = kernel_size, .ceil_mode = true}));
  CHECK_CASE("torch/nn.VolumetricMaxPooling", f32, (Real x), max_pool3d(x, {.kernel = kernel_size}));
  CHECK_CASE("torch/nn.SpatialAveragePooling", f32, (Real x), avg_pool2d(x, {.kernel = kernel_size, .stride = 1}));
  CHECK_CASE("torch/nn.VolumetricAveragePooling", f32, (Real x), avg_pool3d(x, {.kernel = kernel_size}));
  CHECK_CASE("torch/nn.SpatialFractionalMaxPooling", f32, (Real x, Real samples),
             fractional_max_pool2d(x, samples, {.kernel = kernel_size, .output_size = output_size}));
  CHECK_CASE("torch/nn.SpatialMaxUnpooling", f32, (Real x, I64 indices),
             max_unpool2d(x, indices, {.kernel = kernel_size}));
}

TEST_CASE("max pooling gives PyTorch's indices, among ties and NaNs too") {
  CHECK_CASE("torch/max_pool2d_with_indices ties", f32 | bf16 | u8, (Real x),
             max_pool2d_with_indices(
                 x, {.kernel = {3, 2}, .stride = {2, 1}, .padding = 1, .dilation = {1, 2}, .ceil_mode = true}));
  CHECK_CASE("torch/max_pool1d_with_indices nans", f32 | f16, (Real x),
             max_pool1d_with_indices(x, {.kernel = 2, .stride = 1, .padding = 1}));
  CHECK_CASE("torch/max_pool3d_with_indices", f64, (Real x),
             max_pool3d_with_indices(x, {.kernel = {2, 3, 2}, .padding = {1, 0, 1}}));
  CHECK_CASE("torch/max_pool2d_with_indices empty", f32, (Real x), max_pool2d_with_indices(x, {.kernel = 2}));
  CHECK_CASE("torch/adaptive_max_pool1d_with_indices", f32, (Real x), adaptive_max_pool1d_with_indices(x, 1));
  CHECK_CASE("torch/adaptive_max_pool2d_with_indices", f32, (Real x), adaptive_max_pool2d_with_indices(x, {3, 4}));
  CHECK_CASE("torch/adaptive_max_pool3d_with_indices", f64, (Real x), adaptive_max_pool3d_with_indices(x, {2, 7, 3}));
}

TEST_CASE("pooling has Paddle's SAME padding and its last window") {
  CHECK_CASE("paddle/MaxPool2D same", f32, (Real x),
             max_pool2d(x, {.kernel = {2, 4}, .stride = {2, 3}, .padding = Padding::same()}));
  CHECK_CASE("paddle/AvgPool2D same", f32, (Real x),
             avg_pool2d(x, {.kernel = {4, 2}, .stride = 2, .padding = Padding::same(), .count_include_pad = false}));
  CHECK_CASE(
      "paddle/MaxPool1D last window", f32, (Real x),
      max_pool1d_with_indices(x, {.kernel = 2, .padding = 1, .ceil_mode = true, .keep_last_window = true}).indices);
  CHECK_CASE("paddle/AvgPool1D last window", f32, (Real x),
             avg_pool1d(x, {.kernel = 2, .padding = 1, .ceil_mode = true, .keep_last_window = true}));
  CHECK_CASE("paddle/LPPool2D last window", f32, (Real x),
             lp_pool2d(x, 2,
                       {.kernel = 2,
                        .ceil_mode = true,
                        .padding = {1, 0},
                        .keep_last_window = true,
                        .scale_partial_windows = false}));
}

TEST_CASE("Lp pooling gives PyTorch's values") {
  CHECK_CASE("torch/lp_pool2d", floats, (Real x),
             lp_pool2d(x, 1.5, {.kernel = {2, 3}, .stride = {2, 1}, .ceil_mode = true}));
  CHECK_CASE("torch/lp_pool1d", f32, (Real x), lp_pool1d(x, 2, {.kernel = 3, .stride = 2}));
  CHECK_CASE("torch/lp_pool3d", f64, (Real x), lp_pool3d(x, 1, {.kernel = {2, 3, 2}}));
  CHECK_CASE("torch/lp_pool1d infinite", f32, (Real x), lp_pool1d(x, infinity, {.kernel = 3}),
             lp_pool1d(x, -infinity, {.kernel = 3}));
}

TEST_CASE("fractional max pooling has PyTorch's windows, or Paddle's") {
  CHECK_CASE("torch/fractional_max_pool2d", f32 | f16, (Real x, Real samples),
             fractional_max_pool2d_with_indices(x, samples, {.kernel = {2, 3}, .output_ratio = {0.6, 0.5}}));
  CHECK_CASE("torch/fractional_max_pool3d", f64, (Real x, Real samples),
             fractional_max_pool3d_with_indices(x, samples, {.kernel = {2, 1, 2}, .output_size = {1, 4, 5}}));
  CHECK_CASE("paddle/FractionalMaxPool2D kernel", f32, (Real x),
             fractional_max_pool2d_with_indices(x, 0.7, {.kernel = {2, 3}, .output_size = {3, 5}}));
  CHECK_CASE("paddle/FractionalMaxPool2D indices", f32, (Real x),
             fractional_max_pool2d_with_indices(x, 0.9, {.output_size = {3, 5}}));
}

TEST_CASE("max unpooling puts back what overlapping windows found") {
  CHECK_CASE("torch/max_unpool2d", f64 | f16, (Real x), [&] {
    const auto pooled = max_pool2d_with_indices(x, {.kernel = 3, .stride = {2, 3}, .padding = 1});
    return max_unpool2d(pooled.values, pooled.indices,
                        {.kernel = 3, .stride = {2, 3}, .padding = 1, .output_size = {7, 9}});
  }());
}

TEST_CASE("pad gives the values of Paddle's and Torch7's layers") {
  const int left = 2;
  const int right = 1;
  const int top = 0;
  const int bottom = 3;
  const int front = 1;
  const int back = 2;
  const int size = 1;
  const double value = 1.5;
  CHECK_CASE("paddle/Pad1D", f32, (Real x), pad(x, {left, right}));
  CHECK_CASE("paddle/Pad2D", f32, (Real x), pad(x, {left, right, top, bottom}));
  CHECK_CASE("paddle/Pad3D", f32, (Real x), pad(x, {left, right, top, bottom, front, back}));
  CHECK_CASE("paddle/ZeroPad1D", f32, (Real x), pad(x, {left, right}));
  CHECK_CASE("paddle/ZeroPad2D", f32, (Real x), pad(x, {left, right, top, bottom}));
  CHECK_CASE("paddle/ZeroPad3D", f32, (Real x), pad(x, {left, right, top, bottom, front, back}));
  CHECK_CASE("paddle/ConstantPad1D", f32, (Real x), pad(x, {left, right}, {.value = value}));
  CHECK_CASE("paddle/ConstantPad2D", f32, (Real x), pad(x, {left, right, top, bottom}, {.value = value}));
  CHECK_CASE("paddle/ConstantPad3D", f32, (Real x), pad(x, {left, right, top, bottom, front, back}, {.value = value}));
  CHECK_CASE("paddle/ReflectionPad1D", f32, (Real x), pad(x, {left, right}, {.mode = PadMode::reflect}));
  CHECK_CASE("paddle/ReflectionPad2D", f32, (Real x), pad(x, {left, right, top, bottom}, {.mode = PadMode::reflect}));
  CHECK_CASE("paddle/ReflectionPad3D", f32, (Real x),
             pad(x, {left, right, top, bottom, front, back}, {.mode = PadMode::reflect}));
  CHECK_CASE("paddle/ReplicationPad1D", f32, (Real x), pad(x, {left, right}, {.mode = PadMode::replicate}));
  CHECK_CASE("paddle/ReplicationPad2D", f32, (Real x),
             pad(x, {left, right, top, bottom}, {.mode = PadMode::replicate}));
  CHECK_CASE("paddle/ReplicationPad3D", f32, (Real x),
             pad(x, {left, right, top, bottom, front, back}, {.mode = PadMode::replicate}));
  CHECK_CASE("paddle/CircularPad1D", f32, (Real x), pad(x, {left, right}, {.mode = PadMode::circular}));
  CHECK_CASE("paddle/CircularPad2D", f32, (Real x), pad(x, {left, right, top, bottom}, {.mode = PadMode::circular}));
  CHECK_CASE("paddle/CircularPad3D", f32, (Real x),
             pad(x, {left, right, top, bottom, front, back}, {.mode = PadMode::circular}));
  CHECK_CASE("torch/nn.SpatialZeroPadding", f32, (Real x), pad(x, {left, right, top, bottom}));
  CHECK_CASE("torch/nn.SpatialReflectionPadding", f32, (Real x),
             pad(x, {left, right, top, bottom}, {.mode = PadMode::reflect}));
  CHECK_CASE("torch/nn.SpatialReplicationPadding", f32, (Real x),
             pad(x, {left, right, top, bottom}, {.mode = PadMode::replicate}));
  CHECK_CASE("numpy/nn.ShaveImage", f32, (Real x), pad(x, {-size, -size, -size, -size}));
}

TEST_CASE("interpolate gives Paddle's values") {
  const sm::PerAxis size{8, 4};
  CHECK_CASE("paddle/Upsample", f32, (Real x), interpolate(x, {.size = size}));
  CHECK_CASE("paddle/UpsamplingNearest2D", f32, (Real x), interpolate(x, {.size = size}));
  CHECK_CASE("paddle/UpsamplingBilinear2D", f32, (Real x),
             interpolate(x, {.size = size, .mode = InterpolateMode::bilinear, .align_corners = true}));
  CHECK_CASE("paddle/Upsample asymmetric", f32, (Real x),
             interpolate(x, {.scale_factor = {1.5, 0.75}, .mode = InterpolateMode::bilinear, .asymmetric = true}));
  CHECK_CASE("paddle/Upsample bicubic", f32, (Real x),
             interpolate(x, {.size = size, .mode = InterpolateMode::bicubic}));
}

TEST_CASE("interpolate gives PyTorch's values in every mode") {
  CHECK_CASE("torch/interpolate nearest octets", u8, (Real x),
             interpolate(x, {.scale_factor = 2, .mode = InterpolateMode::nearest}));
  CHECK_CASE("torch/interpolate nearest volume", f64, (Real x),
             interpolate(x, {.scale_factor = {0.7, 1.7, 1.3}, .mode = InterpolateMode::nearest}));
  CHECK_CASE("torch/interpolate nearest in f32", f32, (Real x),
             interpolate(x, {.size = {46, 22}, .mode = InterpolateMode::nearest}));
  CHECK_CASE("torch/interpolate nearest-exact", f16, (Real x),
             interpolate(x, {.size = {9, 4}, .mode = InterpolateMode::nearest_exact}));
  CHECK_CASE("torch/interpolate nearest-exact line", f32, (Real x),
             interpolate(x, {.scale_factor = 1.6, .mode = InterpolateMode::nearest_exact}));
  CHECK_CASE("torch/interpolate linear", f64, (Real x),
             interpolate(x, {.scale_factor = 1.4142135623730951, .mode = InterpolateMode::linear}));
  CHECK_CASE("torch/interpolate linear to one", f32, (Real x),
             interpolate(x, {.size = 1, .mode = InterpolateMode::linear, .align_corners = true}));
  CHECK_CASE("torch/interpolate bilinear", floats, (Real x),
             interpolate(x, {.size = {8, 5}, .mode = InterpolateMode::bilinear}));
  CHECK_CASE("torch/interpolate bilinear specials", f32, (Real x),
             interpolate(x, {.scale_factor = 2, .mode = InterpolateMode::bilinear}));
  CHECK_CASE(
      "torch/interpolate bilinear recomputed", f64, (Real x),
      interpolate(x, {.scale_factor = {1.7, 0.6}, .mode = InterpolateMode::bilinear, .recompute_scale_factor = true}));
  CHECK_CASE("torch/interpolate bilinear from one", f32, (Real x),
             interpolate(x, {.size = {2, 3}, .mode = InterpolateMode::bilinear}));
  CHECK_CASE("torch/interpolate bilinear empty", f32, (Real x),
             interpolate(x, {.scale_factor = 2, .mode = InterpolateMode::bilinear}));
  CHECK_CASE("torch/interpolate trilinear", f32, (Real x),
             interpolate(x, {.scale_factor = {1.5, 0.6, 1.7}, .mode = InterpolateMode::trilinear}));
  CHECK_CASE("torch/interpolate trilinear corners", f64, (Real x),
             interpolate(x, {.size = {5, 3, 6}, .mode = InterpolateMode::trilinear, .align_corners = true}));
  CHECK_CASE("torch/interpolate bicubic", f64 | bf16, (Real x),
             interpolate(x, {.scale_factor = {1.1, 1.7}, .mode = InterpolateMode::bicubic}));
  CHECK_CASE("torch/interpolate bicubic corners", f32, (Real x),
             interpolate(x, {.size = {9, 3}, .mode = InterpolateMode::bicubic, .align_corners = true}));
  CHECK_CASE("torch/interpolate area", f32, (Real x), interpolate(x, {.size = {2, 9}, .mode = InterpolateMode::area}));
}

TEST_CASE("grid_sample and affine_grid give PyTorch's and Paddle's values") {
  const sm::Shape out_shape{2, 3, 4, 5};
  CHECK_CASE("paddle/functional.grid_sample", f32, (Real x, Real grid), grid_sample(x, grid, {.align_corners = true}));
  CHECK_CASE("paddle/functional.affine_grid", f32, (Real theta),
             affine_grid(theta, out_shape, {.align_corners = true}));
  CHECK_CASE("torch/grid_sample batch bilinear zeros", floats, (Real x, Real grid),
             grid_sample(x, grid, {.mode = GridMode::bilinear, .padding_mode = GridPadding::zeros}));
  CHECK_CASE(
      "torch/grid_sample batch bilinear border", f32, (Real x, Real grid),
      grid_sample(x, grid, {.mode = GridMode::bilinear, .padding_mode = GridPadding::border, .align_corners = true}));
  CHECK_CASE("torch/grid_sample batch bilinear reflection", f64, (Real x, Real grid),
             grid_sample(x, grid, {.mode = GridMode::bilinear, .padding_mode = GridPadding::reflection}));
  CHECK_CASE("torch/grid_sample batch nearest zeros", f32, (Real x, Real grid),
             grid_sample(x, grid, {.mode = GridMode::nearest, .padding_mode = GridPadding::zeros}));
  CHECK_CASE("torch/grid_sample batch nearest reflection", f32, (Real x, Real grid),
             grid_sample(x, grid,
                         {.mode = GridMode::nearest, .padding_mode = GridPadding::reflection, .align_corners = true}));
  CHECK_CASE(
      "torch/grid_sample batch bicubic zeros", f64, (Real x, Real grid),
      grid_sample(x, grid, {.mode = GridMode::bicubic, .padding_mode = GridPadding::zeros, .align_corners = true}));
  CHECK_CASE("torch/grid_sample batch bicubic border", f32, (Real x, Real grid),
             grid_sample(x, grid, {.mode = GridMode::bicubic, .padding_mode = GridPadding::border}));
  CHECK_CASE("torch/grid_sample batch bicubic reflection", f32, (Real x, Real grid),
             grid_sample(x, grid, {.mode = GridMode::bicubic, .padding_mode = GridPadding::reflection}));
  CHECK_CASE("torch/grid_sample volume bilinear zeros", f32, (Real x, Real grid),
             grid_sample(x, grid, {.mode = GridMode::bilinear, .padding_mode = GridPadding::zeros}));
  CHECK_CASE("torch/grid_sample volume bilinear reflection", f64, (Real x, Real grid),
             grid_sample(x, grid,
                         {.mode = GridMode::bilinear, .padding_mode = GridPadding::reflection, .align_corners = true}));
  CHECK_CASE("torch/grid_sample volume nearest border", f32, (Real x, Real grid),
             grid_sample(x, grid, {.mode = GridMode::nearest, .padding_mode = GridPadding::border}));
  CHECK_CASE("torch/grid_sample pixel bilinear reflection", f32, (Real x, Real grid),
             grid_sample(x, grid,
                         {.mode = GridMode::bilinear, .padding_mode = GridPadding::reflection, .align_corners = true}));
  CHECK_CASE("torch/affine_grid", f64 | f16, (Real theta), affine_grid(theta, {2, 1, 3, 5}));
  CHECK_CASE("torch/affine_grid volume", f32, (Real theta),
             affine_grid(theta, {1, 1, 2, 1, 3}, {.align_corners = true}));
}

TEST_CASE("shuffles give PyTorch's and Paddle's values") {
  const int factor = 2;
  const int groups = 3;
  const int seg_num = 2;
  CHECK_CASE("paddle/PixelShuffle", f32, (Real x), pixel_shuffle(x, factor));
  CHECK_CASE("paddle/PixelUnshuffle", f32, (Real x), pixel_unshuffle(x, factor));
  CHECK_CASE("paddle/ChannelShuffle", f32, (Real x), channel_shuffle(x, groups));
  CHECK_CASE("paddle/functional.temporal_shift", f32, (Real x), temporal_shift(x, seg_num));
  CHECK_CASE("paddle/functional.temporal_shift ratio", f32, (Real x), temporal_shift(x, 4, {.shift_ratio = 0.15}));
  CHECK_CASE("torch/pixel_shuffle", f16, (Real x), pixel_shuffle(select(x, 0, 0), 2));
  CHECK_CASE("torch/pixel_unshuffle", f64, (Real x), pixel_unshuffle(x, 2));
  CHECK_CASE("torch/channel_shuffle", bf16, (Real x), channel_shuffle(x, 4));
}

TEST_CASE("the contrast operators give their peers' values") {
  const int size = 5;
  const double strength = 0.375;
  CHECK_CASE("paddle/LocalResponseNorm", f32, (Real x), local_response_norm(x, size));
  CHECK_CASE("paddle/LocalResponseNorm even", f32, (Real x), local_response_norm(x, 4, {.alpha = 0.5, .k = 2}));
  CHECK_CASE("torch/local_response_norm", floats, (Real x),
             local_response_norm(x, 4, {.alpha = 0.5, .beta = 0.6, .k = 2}));
  CHECK_CASE("torch/local_response_norm specials", f64, (Real x), local_response_norm(x, 3, {.alpha = 0.5}));
  CHECK_CASE("numpy/nn.SpatialCrossMapLRN", f32, (Real x), local_response_norm(x, size));
  CHECK_CASE("numpy/nn.SpatialSubtractiveNormalization", f32, (Real x), subtractive_norm(x));
  CHECK_CASE("numpy/subtractive_norm kernel", f64 | f16, (Real x, Real kernel), subtractive_norm(x, kernel));
  CHECK_CASE("numpy/subtractive_norm separable", f32, (Real x, Real kernel), subtractive_norm(select(x, 0, 0), kernel));
  CHECK_CASE("numpy/nn.TotalVariation", floats, (Real x), total_variation(x, strength));
  CHECK_CASE("numpy/total_variation one pixel", f32, (Real x), total_variation(x));
}

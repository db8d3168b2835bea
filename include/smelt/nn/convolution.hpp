// Convolutions of x [batch, in_channels, spatial...], or of that without the batch.
#pragma once

#include "smelt/nn/init.hpp"
#include "smelt/nn/module.hpp"
#include "smelt/ops/convolution.hpp"
#include "smelt/ops/transposed_convolution.hpp"

namespace smelt::nn {

struct ConvOptions {
  PerAxis stride = 1;
  Padding padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
  PadMode padding_mode = PadMode::constant;
};

struct ConvTransposeOptions {
  PerAxis stride = 1;
  Padding padding = 0;
  PerAxis output_padding = 0;
  std::int64_t groups = 1;
  bool bias = true;
  PerAxis dilation = 1;
  std::int64_t workspace_limit = smelt::ConvTransposeOptions().workspace_limit;
};

namespace internal {

/// The checked sizes of a layer.
struct ConvForm {
  ConvForm(int dimensions, bool is_transposed, std::int64_t in_channels, std::int64_t out_channels,
           const PerAxis& kernel_size, const smelt::ConvOptions& options);

  std::string name;
  std::string settings;
  Shape weight;
  Shape bias;
  std::int64_t fan_in;
};

inline smelt::ConvOptions for_function(const ConvOptions& options) {
  return {options.stride, options.padding, options.dilation, options.groups, options.padding_mode};
}

inline smelt::ConvTransposeOptions for_function(const ConvTransposeOptions& options) {
  return {options.stride, options.padding,  options.output_padding,
          options.groups, options.dilation, options.workspace_limit};
}

template <FloatElement T, int dimensions, bool is_transposed>
class Convolution : public Module {
 public:
  using Options = std::conditional_t<is_transposed, ConvTransposeOptions, ConvOptions>;

  Convolution(std::int64_t in_channels, std::int64_t out_channels, const PerAxis& kernel_size,
              const Options& options = {})
      : Convolution({dimensions,
                     is_transposed,
                     in_channels,
                     out_channels,
                     kernel_size,
                     {options.stride, options.padding, options.dilation, options.groups}},
                    options) {}

  Lazy<T> operator()(const Lazy<T>& x) const {
    if (bias.defined()) return ops::make_expr(op_, x, weight, bias);
    return ops::make_expr(op_, x, weight);
  }

  Parameter<T> weight;  ///< [out, in / groups, kernel...], or if transposed [in, out / groups, kernel...].
  Parameter<T> bias;

 private:
  Convolution(const ConvForm& form, const Options& options)
      : Module(form.name, form.settings + (options.bias ? "" : ", bias=false")),
        weight(add("weight", uniform_parameter<T>(form.weight, form.fan_in))),
        bias(add("bias", uniform_parameter_if<T>(options.bias, form.bias, form.fan_in))),
        op_{for_function(options)} {}

  std::conditional_t<is_transposed, ops::TransposedConvolution<dimensions>, ops::Convolution<dimensions>> op_;
};

}  // namespace internal

// Each takes (in_channels, out_channels, kernel_size, options).
template <FloatElement T = float>
struct Conv1d : internal::Convolution<T, 1, false> {
  using Conv1d::Convolution::Convolution;
};
template <FloatElement T = float>
struct Conv2d : internal::Convolution<T, 2, false> {
  using Conv2d::Convolution::Convolution;
};
template <FloatElement T = float>
struct Conv3d : internal::Convolution<T, 3, false> {
  using Conv3d::Convolution::Convolution;
};
template <FloatElement T = float>
struct ConvTranspose1d : internal::Convolution<T, 1, true> {
  using ConvTranspose1d::Convolution::Convolution;
};
template <FloatElement T = float>
struct ConvTranspose2d : internal::Convolution<T, 2, true> {
  using ConvTranspose2d::Convolution::Convolution;
};
template <FloatElement T = float>
struct ConvTranspose3d : internal::Convolution<T, 3, true> {
  using ConvTranspose3d::Convolution::Convolution;
};

Conv1d(std::int64_t, std::int64_t, PerAxis, ConvOptions = {}) -> Conv1d<>;
Conv2d(std::int64_t, std::int64_t, PerAxis, ConvOptions = {}) -> Conv2d<>;
Conv3d(std::int64_t, std::int64_t, PerAxis, ConvOptions = {}) -> Conv3d<>;
ConvTranspose1d(std::int64_t, std::int64_t, PerAxis, ConvTransposeOptions = {}) -> ConvTranspose1d<>;
ConvTranspose2d(std::int64_t, std::int64_t, PerAxis, ConvTransposeOptions = {}) -> ConvTranspose2d<>;
ConvTranspose3d(std::int64_t, std::int64_t, PerAxis, ConvTransposeOptions = {}) -> ConvTranspose3d<>;

}  // namespace smelt::nn

#ifndef SMELT_COMPILED
#include "smelt/nn/convolution.ipp"
#endif

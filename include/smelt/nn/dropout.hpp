// Layers that draw random numbers in training, from the default seeds. They have no weights, so they take any float.
#pragma once

#include "smelt/nn/module.hpp"
#include "smelt/ops/dropout.hpp"

namespace smelt::nn {

struct DropoutOptions {
  DropoutMode mode = DropoutMode::upscale_in_train;
  /// The axes along which the mask varies; all if there are none.
  Axes axis = std::vector<std::int64_t>();
};

struct ChannelDropoutOptions {
  DropoutMode mode = DropoutMode::upscale_in_train;
};

struct RReLUOptions {
  double lower = 1.0 / 8;
  double upper = 1.0 / 3;
};

namespace internal {

class DropoutBase : public Module {
 protected:
  DropoutBase(const char* name, double p) : Module(name, core::format("p={}", p)), p_(p) { p_.as_probability(name); }

  /// Evaluation takes no seed, so it does not change what later training draws.
  template <class Op, FloatOperand E>
  Lazy<typename E::value_type> apply(Op op, E x) const {
    return ops::make_dropout(std::move(op), std::move(x), p_, is_training() ? Seed() : Seed(0));
  }

 private:
  ops::Setting p_;
};

template <int spatial_rank>
class ChannelDropout : public DropoutBase {
 public:
  explicit ChannelDropout(double p = 0.5, const ChannelDropoutOptions& options = {})
      : DropoutBase(std::array{"Dropout1d", "Dropout2d", "Dropout3d"}[spatial_rank - 1], p), mode_(options.mode) {}

  auto operator()(FloatOperand auto x) const {
    return apply(ops::ChannelDropout<spatial_rank>{is_training(), mode_}, std::move(x));
  }

 private:
  DropoutMode mode_;
};

template <bool by_channel>
class AlphaDropout : public DropoutBase {
 public:
  explicit AlphaDropout(double p = 0.5) : DropoutBase(by_channel ? "FeatureAlphaDropout" : "AlphaDropout", p) {}

  auto operator()(FloatOperand auto x) const {
    return apply(ops::AlphaDropout<by_channel>{is_training()}, std::move(x));
  }
};

}  // namespace internal

/// Each of these is the function of its name, in the module's mode.
class Dropout : public internal::DropoutBase {
 public:
  explicit Dropout(double p = 0.5, DropoutOptions options = {})
      : DropoutBase("Dropout", p), options_(std::move(options)) {}

  auto operator()(FloatOperand auto x) const {
    return apply(ops::Dropout{is_training(), options_.mode, options_.axis}, std::move(x));
  }

 private:
  DropoutOptions options_;
};

using Dropout1d = internal::ChannelDropout<1>;
using Dropout2d = internal::ChannelDropout<2>;
using Dropout3d = internal::ChannelDropout<3>;
using AlphaDropout = internal::AlphaDropout<false>;
using FeatureAlphaDropout = internal::AlphaDropout<true>;

/// `rrelu` in the module's mode.
class RReLU : public Module {
 public:
  explicit RReLU(const RReLUOptions& options = {})
      : Module("RReLU", core::format("lower={}, upper={}", options.lower, options.upper)), options_(options) {}

  template <FloatOperand E>
  Lazy<typename E::value_type> operator()(E x) const {
    return rrelu(std::move(x), {options_.lower, options_.upper, is_training(), is_training() ? Seed() : Seed(0)});
  }

 private:
  RReLUOptions options_;
};

}  // namespace smelt::nn

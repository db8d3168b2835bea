#pragma once

#include "smelt/nn/init.hpp"
#include "smelt/nn/sizes.hpp"
#include "smelt/ops/activation.hpp"

namespace smelt::nn {

struct PReLUOptions {
  double init = 0.25;
  /// The axis of the channels.
  std::int64_t axis = 1;
};

/// `prelu` with one slope, or one for each channel.
template <FloatElement T = float>
class PReLU : public Module {
 public:
  explicit PReLU(std::int64_t num_parameters = 1, const PReLUOptions& options = {})
      : Module(internal::sized_module("PReLU", {{"num_parameters", num_parameters}})),
        weight(add("weight", Parameter(full<T>({num_parameters}, static_cast<T>(options.init))))),
        axis_(options.axis) {}

  Lazy<T> operator()(const Lazy<T>& x) const { return prelu(x, weight, {axis_}); }

  Parameter<T> weight;

 private:
  std::int64_t axis_;
};

}  // namespace smelt::nn

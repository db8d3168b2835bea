// Initialisers. Each overwrites a parameter, a buffer or a tensor with values made on the host, the same on any device.
// Without a seed, a random one takes the next default seed.
#pragma once

#include "smelt/nn/parameter.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt::nn {
namespace internal {

/// The memory that an initialiser fills.
struct Target {
  template <FloatElement T>
  Target(const Tensor<T>& tensor) : array(core::Access::array(tensor)) {}
  template <FloatElement T>
  Target(const Variable<T>& variable) : array(memory_of(variable)) {}

  core::ArrayHandle array;
};

}  // namespace internal

namespace init {

enum class Nonlinearity { linear, sigmoid, tanh, relu, leaky_relu, selu };

/// Which pass keeps its variance: the forward or the backward.
enum class FanMode { fan_in, fan_out };

struct UniformOptions {
  double a = 0;
  double b = 1;
  std::optional<std::uint64_t> seed = std::nullopt;
};

struct NormalOptions {
  double mean = 0;
  double std = 1;
  std::optional<std::uint64_t> seed = std::nullopt;
};

struct TruncNormalOptions {
  double mean = 0;
  double std = 1;
  /// The bounds themselves, not multiples of `std`.
  double a = -2;
  double b = 2;
  std::optional<std::uint64_t> seed = std::nullopt;
};

struct GainOptions {
  double gain = 1;
  std::optional<std::uint64_t> seed = std::nullopt;
};

struct KaimingOptions {
  /// The negative slope of a leaky ReLU.
  double a = 0;
  FanMode mode = FanMode::fan_in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
  std::optional<std::uint64_t> seed = std::nullopt;
};

struct DiracOptions {
  std::int64_t groups = 1;
};

/// The factor that makes up for a nonlinearity's effect on the deviation.
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

/// One value in every element.
void constant(const internal::Target& target, double value);
inline void zeros(const internal::Target& target) { constant(target, 0); }
inline void ones(const internal::Target& target) { constant(target, 1); }

/// Uniform in [a, b).
void uniform(const internal::Target& target, const UniformOptions& options = {});
/// Normal, with the given mean and deviation.
void normal(const internal::Target& target, const NormalOptions& options = {});
/// The same, restricted to [a, b].
void trunc_normal(const internal::Target& target, const TruncNormalOptions& options = {});

/// For a weight [out, in, kernel...], with the deviation gain * sqrt(2 / (fan_in + fan_out)).
void xavier_uniform(const internal::Target& weight, const GainOptions& options = {});
void xavier_normal(const internal::Target& weight, const GainOptions& options = {});

/// The same with the deviation gain / sqrt(fan).
void kaiming_uniform(const internal::Target& weight, const KaimingOptions& options = {});
void kaiming_normal(const internal::Target& weight, const KaimingOptions& options = {});

/// As a matrix [out, all the rest], the weight gets orthonormal rows or columns, whichever are fewer, times the gain.
void orthogonal(const internal::Target& weight, const GainOptions& options = {});

/// The identity matrix.
void eye(const internal::Target& weight);
/// The convolution's weight that passes on as many channels as it can.
void dirac(const internal::Target& weight, const DiracOptions& options = {});
/// In each plane of a transposed convolution's weight [in, out, height, width], the kernel of bilinear upsampling.
void bilinear(const internal::Target& weight);

}  // namespace init

namespace internal {

/// Uniform within 1 / sqrt(fan_in) of zero, which is PyTorch's default for most weights and biases.
void fill_by_fan_in(const Target& target, std::int64_t fan_in);

template <FloatElement T>
Parameter<T> uniform_parameter(const Shape& shape, std::int64_t fan_in) {
  const Parameter parameter(empty<T>(shape));
  fill_by_fan_in(parameter, fan_in);
  return parameter;
}

/// The same, or an undefined parameter.
template <FloatElement T>
Parameter<T> uniform_parameter_if(bool is_wanted, const Shape& shape, std::int64_t fan_in) {
  return is_wanted ? uniform_parameter<T>(shape, fan_in) : Parameter<T>();
}

template <FloatElement T>
Parameter<T> full_parameter_if(bool is_wanted, const Shape& shape, double value) {
  return is_wanted ? Parameter(full<T>(shape, static_cast<T>(value))) : Parameter<T>();
}

}  // namespace internal
}  // namespace smelt::nn

#ifndef SMELT_COMPILED
#include "smelt/nn/init.ipp"
#endif

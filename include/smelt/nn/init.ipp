#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "smelt/core/function_ref.hpp"
#include "smelt/nn/init.hpp"
#include "smelt/nn/overwrite.hpp"
#include "smelt/ops/checks.hpp"

namespace smelt::nn {
namespace internal {

/// Sets the element at each row-major position.
inline void fill(const Target& target, core::FunctionRef<double(std::int64_t)> value_at) {
  overwrite(target.array, core::Access::array(ops::generate<double>(target.array->shape, Device::cpu(), value_at)));
}

/// Random numbers by position, which do not depend on the target's type.
class Draws {
 public:
  explicit Draws(std::optional<std::uint64_t> seed) : seed_(seed ? *seed : core::next_seed()) {}

  double uniform(std::int64_t position) const { return at(ops::Distribution::uniform, position); }
  double normal(std::int64_t position) const { return at(ops::Distribution::normal, position); }

 private:
  double at(ops::Distribution distribution, std::int64_t position) const {
    return ops::random_value(distribution, DType::f64, seed_, position);
  }

  std::uint64_t seed_;
};

/// A standard normal number in [low, high], by the rejection of Robert, "Simulation of truncated normal variables".
/// It accepts about half of its draws at worst, however narrow the interval or far out in a tail.
inline double truncated_normal(const Draws& draws, std::int64_t& next, double low, double high) {
  if (high < 0) return -truncated_normal(draws, next, -high, -low);
  const double peak = std::max(low, 0.0);
  const double rate = peak / 2 + std::hypot(peak, 2) / 2;
  for (;;) {
    double x = 0;
    double log_acceptance = 0;
    if (high - low <= 2 / rate) {
      x = low + (high - low) * draws.uniform(next++);
      log_acceptance = (peak - x) * (peak + x) / 2;
    } else if (low >= 0) {
      x = low - std::log1p(-draws.uniform(next++)) / rate;
      log_acceptance = -(x - rate) * (x - rate) / 2;
    } else {
      x = draws.normal(next++);
    }
    if (x >= low && x <= high && draws.uniform(next++) < std::exp(log_acceptance)) return x;
  }
}

inline const Shape& shape_of_weight(const char* caller, const Target& weight, int least_rank, int most_rank,
                                    const char* form) {
  const Shape& shape = weight.array->shape;
  if (shape.rank() < least_rank || shape.rank() > most_rank) {
    core::fail("{}: the weight {} must be {}", caller, shape, form);
  }
  return shape;
}

struct Fans {
  Fans(const char* caller, const Target& weight) {
    const Shape& shape = shape_of_weight(caller, weight, 2, INT32_MAX, "[out, in, ...]");
    if (shape.numel() == 0) return;
    in = shape.numel() / shape[0];
    out = shape.numel() / shape[1];
  }

  std::int64_t in = 1;
  std::int64_t out = 1;
};

inline double xavier_deviation(const char* caller, const Target& weight, double gain) {
  ops::not_negative(caller, "gain", gain);
  const Fans fans(caller, weight);
  return gain * std::sqrt(2 / static_cast<double>(fans.in + fans.out));
}

inline double kaiming_deviation(const char* caller, const Target& weight, const init::KaimingOptions& options) {
  const Fans fans(caller, weight);
  const std::int64_t fan = options.mode == init::FanMode::fan_in ? fans.in : fans.out;
  return init::calculate_gain(options.nonlinearity, options.a) / std::sqrt(static_cast<double>(fan));
}

inline void fill_with_deviation(const Target& target, double deviation, std::optional<std::uint64_t> seed) {
  init::uniform(target, {-std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation, seed});
}

/// Gram-Schmidt on normal rows, which is uniform over orthonormal sets. Few rows are near enough to dependent for one
/// pass in f64 to lose what f32 would show.
inline core::Vector<double> orthonormal_rows(std::int64_t count, std::int64_t length, const Draws& draws) {
  const auto dot = [length](const double* a, const double* b) {
    double sum = 0;
    for (std::int64_t i = 0; i < length; ++i) sum += a[i] * b[i];
    return sum;
  };
  core::Vector<double> rows(count * length);
  for (std::int64_t number = 0; number < count; ++number) {
    double* const row = rows.data() + number * length;
    for (std::int64_t i = 0; i < length; ++i) row[i] = draws.normal(number * length + i);
    for (const double* earlier = rows.data(); earlier != row; earlier += length) {
      const double overlap = dot(row, earlier);
      for (std::int64_t i = 0; i < length; ++i) row[i] -= overlap * earlier[i];
    }
    const double norm = std::sqrt(dot(row, row));
    for (std::int64_t i = 0; i < length; ++i) row[i] /= norm;
  }
  return rows;
}

inline double bilinear_tap(std::int64_t tap, std::int64_t size) {
  const std::int64_t factor = (size + 1) / 2;
  return 1 - std::abs(static_cast<double>(2 * tap - (size - 1))) / static_cast<double>(2 * factor);
}

SMELT_INLINE void fill_by_fan_in(const Target& target, std::int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  init::uniform(target, {-bound, bound});
}

}  // namespace internal

namespace init {

SMELT_INLINE double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return std::numbers::sqrt2;
    case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + negative_slope * negative_slope));
    case Nonlinearity::selu: return 0.75;
    default: return 1;
  }
}

SMELT_INLINE void constant(const internal::Target& target, double value) {
  internal::fill(target, [value](std::int64_t) { return value; });
}

SMELT_INLINE void uniform(const internal::Target& target, const UniformOptions& options) {
  const double width = options.b - options.a;
  if (!(width >= 0 && std::isfinite(width))) {
    core::fail("uniform: a={} and b={} must be finite and in order", options.a, options.b);
  }
  const internal::Draws draws(options.seed);
  internal::fill(target, [&](std::int64_t position) { return options.a + width * draws.uniform(position); });
}

SMELT_INLINE void normal(const internal::Target& target, const NormalOptions& options) {
  ops::not_negative("normal", "std", options.std);
  const internal::Draws draws(options.seed);
  internal::fill(target, [&](std::int64_t position) { return options.mean + options.std * draws.normal(position); });
}

SMELT_INLINE void trunc_normal(const internal::Target& target, const TruncNormalOptions& options) {
  const double low = (options.a - options.mean) / options.std;
  const double high = (options.b - options.mean) / options.std;
  if (!(options.std > 0 && low < high && low < 1e6 && high > -1e6)) {
    core::fail("trunc_normal: std={} must be positive, and a={} less than b={} and within reach of mean={}",
               options.std, options.a, options.b, options.mean);
  }
  const internal::Draws draws(options.seed);
  std::int64_t next = 0;
  internal::fill(target, [&](std::int64_t) {
    const double x = options.mean + options.std * internal::truncated_normal(draws, next, low, high);
    return std::clamp(x, options.a, options.b);
  });
}

SMELT_INLINE void xavier_uniform(const internal::Target& weight, const GainOptions& options) {
  internal::fill_with_deviation(weight, internal::xavier_deviation("xavier_uniform", weight, options.gain),
                                options.seed);
}

SMELT_INLINE void xavier_normal(const internal::Target& weight, const GainOptions& options) {
  normal(weight, {0, internal::xavier_deviation("xavier_normal", weight, options.gain), options.seed});
}

SMELT_INLINE void kaiming_uniform(const internal::Target& weight, const KaimingOptions& options) {
  internal::fill_with_deviation(weight, internal::kaiming_deviation("kaiming_uniform", weight, options), options.seed);
}

SMELT_INLINE void kaiming_normal(const internal::Target& weight, const KaimingOptions& options) {
  normal(weight, {0, internal::kaiming_deviation("kaiming_normal", weight, options), options.seed});
}

SMELT_INLINE void orthogonal(const internal::Target& weight, const GainOptions& options) {
  const std::int64_t columns = internal::Fans("orthogonal", weight).in;
  const std::int64_t rows = weight.array->shape.numel() / columns;
  const core::Vector<double> basis =
      internal::orthonormal_rows(std::min(rows, columns), std::max(rows, columns), internal::Draws(options.seed));
  internal::fill(weight, [&](std::int64_t position) {
    return options.gain * basis[rows <= columns ? position : position % columns * rows + position / columns];
  });
}

SMELT_INLINE void eye(const internal::Target& weight) {
  const std::int64_t columns = internal::shape_of_weight("eye", weight, 2, 2, "a matrix")[1];
  internal::fill(weight, [&](std::int64_t position) { return position / columns == position % columns ? 1 : 0; });
}

SMELT_INLINE void dirac(const internal::Target& weight, const DiracOptions& options) {
  const Shape& shape = internal::shape_of_weight("dirac", weight, 3, 5, "[out, in, kernel...]");
  if (options.groups < 1 || shape[0] % options.groups != 0) {
    core::fail("dirac: groups={} must be positive and divide the first axis of the weight {}", options.groups, shape);
  }
  internal::fill(weight, [&](std::int64_t position) {
    for (int axis = shape.rank() - 1; axis >= 2; position /= shape[axis--]) {
      if (position % shape[axis] != shape[axis] / 2) return 0;
    }
    return position / shape[1] % (shape[0] / options.groups) == position % shape[1] ? 1 : 0;
  });
}

SMELT_INLINE void bilinear(const internal::Target& weight) {
  const Shape& shape = internal::shape_of_weight("bilinear", weight, 4, 4, "[in, out, height, width]");
  internal::fill(weight, [&](std::int64_t position) {
    return internal::bilinear_tap(position / shape[3] % shape[2], shape[2]) *
           internal::bilinear_tap(position % shape[3], shape[3]);
  });
}

}  // namespace init
}  // namespace smelt::nn

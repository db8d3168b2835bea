// Weights that are computed from other parameters.
#pragma once

#include "smelt/expr/updates.hpp"
#include "smelt/nn/init.hpp"
#include "smelt/nn/module.hpp"
#include "smelt/ops/vector_norms.hpp"

namespace smelt::nn {

struct WeightNormOptions {
  std::string name = "weight";
  /// Each slice across this axis has a length of its own. Without it the weight has one.
  std::optional<std::int64_t> axis = 0;
};

struct SpectralNormOptions {
  std::string name = "weight";
  std::int64_t n_power_iterations = 1;
  double eps = 1e-12;
  /// The axis that counts as the rows of a matrix. Without it, 1 for a transposed convolution and otherwise 0.
  std::optional<std::int64_t> axis = std::nullopt;
};

struct SpectralNormLayerOptions {
  std::int64_t axis = 0;
  std::int64_t n_power_iterations = 1;
  double eps = 1e-12;
};

namespace internal {

/// Calls `function` with the module's own parameter of that name, once it is sure that the new names are free.
template <class Function>
void with_parameter(const char* caller, const Module& module, const std::string& name,
                    std::initializer_list<const char*> suffixes, const Function& function) {
  const Registry& registry = *Access::state(module);
  if (name.find('.') != std::string::npos) core::fail("{}: '{}' is not the module's own parameter", caller, name);
  const Slot& slot = resolve(find_entry(registry, name, Role::parameter, std::nullopt).slot);
  if (slot.formula != nullptr) core::fail("{}: the parameter '{}' is already computed from others", caller, name);
  for (const char* suffix : suffixes) require_new_name(registry, name + suffix);
  core::with_element_type(slot.array->dtype, [&]<class T>(T) {
    if constexpr (FloatElement<T>) function(module.get_parameter<T>(name));
  });
}

template <FloatElement T>
Parameter<T> add_part(const Module& module, std::string name, const Tensor<T>& values, const Parameter<T>& whole) {
  const Parameter<T> part = module.add(std::move(name), Parameter(values));
  part.set_requires_grad(whole.requires_grad());
  return part;
}

/// From now on `parameter` is what `formula` gives whenever an expression of it is evaluated or compiled.
template <FloatElement T, class Formula>
void compute_by(const Parameter<T>& parameter, const Parameter<T>& origin, const Formula& formula) {
  Slot& slot = resolve(Access::slot(parameter));
  slot.array = nullptr;
  slot.origin = Access::slot(origin);
  slot.formula = [formula] { return expr::erase(formula()); };
}

/// Makes the parameter an ordinary one again, with its present value, and drops its parts.
void remove_formula(const char* caller, const Module& module, const std::string& name,
                    std::initializer_list<const char*> suffixes);

/// The estimates of a weight's first singular vectors.
template <FloatElement T>
struct SingularVectors {
  SingularVectors(const Module& module, const std::string& name, const Shape& weight, Device device,
                  const smelt::SpectralNormOptions& settings)
      : options(settings) {
    const std::int64_t rows = weight[core::normalize_axis("spectral_norm", options.axis, weight.rank())];
    if (weight.numel() == 0) core::fail("spectral_norm: the weight {} is empty", weight);
    ops::positive("spectral_norm", "n_power_iterations", options.n_power_iterations);
    u = module.add(name + "_u", direction(rows, device));
    v = module.add(name + "_v", direction(weight.numel() / rows, device));
  }

  static Buffer<T> direction(std::int64_t length, Device device) {
    const Buffer<T> vector(empty<T>({length}, {device}));
    init::orthogonal(vector.tensor().unsqueeze(0));
    return vector;
  }

  /// The normalised weight. With `improves`, its evaluation also keeps the better estimates.
  Lazy<T> normalize(const Lazy<T>& weight, bool iterates, bool improves) const {
    smelt::SpectralNormOptions settings = options;
    if (!iterates) settings.n_power_iterations = 0;
    const SpectralNormResult<T> result = smelt::spectral_norm(weight, u, v, settings);
    if (!improves) return result.weight;
    return with_update(result.weight, smelt::assign(u, result.u), smelt::assign(v, result.v));
  }

  smelt::SpectralNormOptions options;
  Buffer<T> u;
  Buffer<T> v;
};

}  // namespace internal

/// Replaces a parameter such as "weight" by its lengths "weight_g" and its directions "weight_v", and returns the
/// module. The weight keeps its value, and expressions may go on using it.
template <std::derived_from<Module> M>
M weight_norm(M module, const WeightNormOptions& options = {}) {
  internal::with_parameter("weight_norm", module, options.name, {"_g", "_v"}, [&]<class T>(const Parameter<T>& weight) {
    const int rank = weight.shape().rank();
    const int kept = options.axis ? core::normalize_axis("weight_norm", *options.axis, rank) : -1;
    std::vector<std::int64_t> others;
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != kept) others.push_back(axis);
    }
    const Tensor<T> lengths = vector_norm(weight, 2, others, {.keepdim = options.axis.has_value()});
    const Parameter<T> g = internal::add_part(module, options.name + "_g", lengths, weight);
    const Parameter<T> v = internal::add_part(module, options.name + "_v", weight.tensor(), weight);
    internal::compute_by(weight, v, [g, v, axis = options.axis] { return smelt::weight_norm(v, g, axis); });
  });
  return module;
}

/// Replaces a parameter such as "weight" by "weight_orig" over its largest singular value, and returns the module. In
/// training, each evaluation improves the buffers "weight_u" and "weight_v" from which that value is estimated.
template <std::derived_from<Module> M>
M spectral_norm(M module, const SpectralNormOptions& options = {}) {
  const auto apply = [&]<class T>(const Parameter<T>& weight) {
    const internal::Registry& registry = *internal::Access::state(module);
    const std::int64_t axis = options.axis.value_or(registry.name.starts_with("ConvTranspose") ? 1 : 0);
    const internal::SingularVectors<T> vectors(module, options.name, weight.shape(), weight.device(),
                                               {options.n_power_iterations, options.eps, axis, true});
    const Parameter<T> original = internal::add_part(module, options.name + "_orig", weight.tensor(), weight);
    internal::compute_by(weight, original, [vectors, original, is_training = registry.is_training] {
      return vectors.normalize(original, *is_training, *is_training);
    });
  };
  internal::with_parameter("spectral_norm", module, options.name, {"_orig", "_u", "_v"}, apply);
  return module;
}

/// These make the parameter an ordinary one again, with its present value.
inline void remove_weight_norm(const Module& module, const std::string& name = "weight") {
  internal::remove_formula("weight_norm", module, name, {"_g", "_v"});
}
inline void remove_spectral_norm(const Module& module, const std::string& name = "weight") {
  internal::remove_formula("spectral_norm", module, name, {"_orig", "_u", "_v"});
}

/// Paddle's layer, which takes a weight and divides it by its largest singular value. It iterates in either mode, and
/// in training keeps the better estimates.
template <FloatElement T = float>
class SpectralNorm : public Module {
 public:
  explicit SpectralNorm(const Shape& weight_shape, const SpectralNormLayerOptions& options = {})
      : Module("SpectralNorm", to_string(ops::checked_shape("SpectralNorm", weight_shape))),
        vectors_(*this, "weight", weight_shape, Device::by_default(),
                 {options.n_power_iterations, options.eps, options.axis, true, EpsMode::add_to_norm}) {}
  explicit SpectralNorm(std::initializer_list<std::int64_t> extents, const SpectralNormLayerOptions& options = {})
      : SpectralNorm(Shape(extents), options) {}

  Lazy<T> operator()(const Lazy<T>& weight) const { return vectors_.normalize(weight, true, is_training()); }

 private:
  internal::SingularVectors<T> vectors_;
};

}  // namespace smelt::nn

#ifndef SMELT_COMPILED
#include "smelt/nn/weight_norms.ipp"
#endif

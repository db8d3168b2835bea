#include "bench/case_tensor.hpp"

#include <cmath>
#include <smelt/core/host_elements.hpp>

namespace smelt::command {

AnyTensor make_tensor(const CaseTensor& tensor) {
  const Filling& filling = tensor.filling;
  const auto element_at = [&](std::int64_t position) {
    if (filling.kind == Filling::Kind::listed) return filling.values[position % std::ssize(filling.values)];
    const bool is_normal = filling.kind == Filling::Kind::normal;
    const double drawn = ops::random_value(is_normal ? ops::Distribution::normal : ops::Distribution::uniform,
                                           DType::f64, filling.seed, position);
    const double value = filling.offset + filling.scale * (is_normal ? drawn : 2 * drawn - 1);
    if (tensor.dtype == DType::boolean) return core::Number{0, value > 0 ? 1 : 0};
    return core::Number::of(tensor.dtype, core::is_float(tensor.dtype) ? value : std::floor(value));
  };
  return core::Access::make<AnyTensor>(core::generate_array(tensor.dtype, tensor.shape, element_at));
}

}  // namespace smelt::command

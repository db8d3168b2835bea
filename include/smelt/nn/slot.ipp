#pragma once

#include "smelt/expr/evaluation.hpp"
#include "smelt/nn/slot.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt::nn::internal {

SMELT_INLINE Slot& resolve(const std::shared_ptr<Slot>& slot) {
  if (slot == nullptr) core::fail("the parameter or buffer is undefined: its layer was made without it");
  return slot->tied_to != nullptr ? resolve(slot->tied_to) : *slot;
}

SMELT_INLINE const core::ArrayHandle& array_in(const Slot& slot) {
  if (slot.formula != nullptr) {
    core::fail("the parameter has no memory, since weight_norm or spectral_norm computes it from others");
  }
  return slot.array;
}

SMELT_INLINE const core::Array& form_of(const Slot& slot) {
  return slot.formula != nullptr ? form_of(resolve(slot.origin)) : *slot.array;
}

/// One tree serves all reads in a recording, so that its updates are made once. It is kept just after its slot's
/// address.
inline const expr::ErasedTree& tree_of(expr::Recording& recording, const Slot& slot) {
  for (std::size_t i = 0; i < recording.kept.size(); ++i) {
    if (recording.kept[i].get() == &slot) return *static_cast<const expr::ErasedTree*>(recording.kept[i + 1].get());
  }
  const expr::AnyTree tree = slot.formula();
  recording.kept.emplace_back(tree, &slot);
  recording.kept.push_back(tree);
  return *tree;
}

SMELT_INLINE void record(expr::Recording& recording, const Slot& slot) {
  if (slot.formula != nullptr) return recording.erased(tree_of(recording, slot));
  // A plan keeps its recording, which must outlast a move to another device.
  const auto handle = std::make_shared<const core::ArrayHandle>(slot.array);
  recording.kept.push_back(handle);
  recording.tensor(*handle);
}

SMELT_INLINE void tie(const std::shared_ptr<Slot>& slot, const std::shared_ptr<Slot>& other) {
  Slot& own = resolve(slot);
  if (&own == &resolve(other)) return;
  const Shape& shape = array_in(own)->shape;
  const Shape& other_shape = array_in(resolve(other))->shape;
  if (shape != other_shape) core::fail("tie_to: the shapes {} and {} differ", shape, other_shape);
  own = {.array = nullptr, .tied_to = other};
}

/// Both types are floats, and the array is contiguous and on the host.
inline core::ArrayHandle converted(const core::Array& array, DType dtype) {
  return core::with_element_type(array.dtype, [&]<class From>(From) {
    return core::with_element_type(dtype, [&]<class To>(To) -> core::ArrayHandle {
      if constexpr (FloatElement<From> && FloatElement<To>) {
        const auto* const elements = reinterpret_cast<const From*>(array.data);
        return core::Access::array(ops::generate<To>(array.shape, Device::cpu(), [&](std::int64_t position) {
          return static_cast<double>(elements[position]);
        }));
      } else {
        core::throw_internal_error("only floats are converted");
      }
    });
  });
}

SMELT_INLINE void overwrite(const core::ArrayHandle& destination, core::ArrayHandle source) {
  core::require_writable(*destination);
  const std::int64_t bytes = destination->shape.numel() * size_of(destination->dtype);
  if (bytes == 0) return;
  if (source->device.is_cuda() && destination->device.is_cuda() && source->dtype == destination->dtype &&
      core::is_contiguous(*source) && core::is_contiguous(*destination)) {
    return core::memory_of(destination->device).copy(*destination, *source, bytes);
  }
  if (!source->device.is_cpu() || !core::is_contiguous(*source)) source = core::copy_array(*source, Device::cpu());
  if (source->dtype != destination->dtype) source = converted(*source, destination->dtype);
  if (core::is_contiguous(*destination)) {
    return core::memory_of(destination->device).upload(*destination, source->data, bytes);
  }
  source = core::copy_array(*source, destination->device);
  expr::Recording recording;
  recording.tensor(source);
  core::ArrayHandle result = destination;
  expr::evaluate(recording, {&result, 1});
}

}  // namespace smelt::nn::internal

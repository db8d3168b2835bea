#pragma once

#include "smelt/expr/conversion.hpp"
#include "smelt/nn/slot.hpp"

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
  recording.tensor(*handle, slot.module.get());
}

SMELT_INLINE void assign_converted(const Slot& slot, const expr::AnyTree& source, DType dtype) {
  core::ArrayHandle destination = array_in(slot);
  const expr::AnyTree value = expr::converted(source, dtype, destination->dtype);
  expr::Recording recording;
  recording.erased(*value);
  expr::evaluate(recording, {&destination, 1});
}

SMELT_INLINE void tie(const std::shared_ptr<Slot>& slot, const std::shared_ptr<Slot>& other) {
  Slot& own = resolve(slot);
  if (&own == &resolve(other)) return;
  const Shape& shape = array_in(own)->shape;
  const Shape& other_shape = array_in(resolve(other))->shape;
  if (shape != other_shape) core::fail("tie_to: the shapes {} and {} differ", shape, other_shape);
  if (own.array->dtype != resolve(other).array->dtype) {
    core::fail("tie_to: the types {} and {} differ", own.array->dtype, resolve(other).array->dtype);
  }
  own = {.array = nullptr, .tied_to = other};
}

}  // namespace smelt::nn::internal

// What the copies of a parameter or a buffer share, whatever its element type.
#pragma once

#include <functional>

#include "smelt/expr/expr.hpp"

namespace smelt::nn::internal {

struct Slot {
  core::ArrayHandle array;  // null if there is a formula, or the slot is tied
  bool requires_grad = true;
  std::function<expr::AnyTree()> formula = nullptr;  // computes it from other parameters
  std::shared_ptr<Slot> origin = nullptr;            // the one of those that has its shape
  std::shared_ptr<Slot> tied_to = nullptr;
  std::shared_ptr<const expr::ModulePath> module = nullptr;  // the first that it was added to
  bool is_retired = false;                                   // no formula reads it any more
  std::weak_ptr<const void> claim = {};  // held by the optimisers that were given it in its own type
};

/// The slot that holds the value, at the end of all ties. Throws if the handle is undefined.
Slot& resolve(const std::shared_ptr<Slot>& slot);
/// Throws if the value is computed.
const core::ArrayHandle& array_in(const Slot& slot);
/// An array with its type, shape and device.
const core::Array& form_of(const Slot& slot);
void record(expr::Recording& recording, const Slot& slot);
/// Writes a tree of the type `dtype` into its memory.
void assign_converted(const Slot& slot, const expr::AnyTree& source, DType dtype);
void tie(const std::shared_ptr<Slot>& slot, const std::shared_ptr<Slot>& other);

}  // namespace smelt::nn::internal

#ifndef SMELT_COMPILED
#include "smelt/nn/slot.ipp"
#endif

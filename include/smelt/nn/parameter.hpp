// The tensors of a module. Both kinds are operands, and shared handles whose copies all follow `Module::to`.
#pragma once

#include "smelt/expr/eval.hpp"
#include "smelt/expr/printing.hpp"
#include "smelt/nn/slot.hpp"
#include "smelt/ops/pointwise.hpp"

namespace smelt {
namespace nn {

class Module;

namespace internal {

// For argument-dependent lookup in `weight * 2`, which has no operand from namespace smelt.
// clang-format off
using smelt::operator+, smelt::operator-, smelt::operator*, smelt::operator/, smelt::operator==, smelt::operator!=,
      smelt::operator<, smelt::operator<=, smelt::operator>, smelt::operator>=, smelt::operator&, smelt::operator|,
      smelt::operator^, smelt::operator!, smelt::operator<<;  // NOLINT(misc-unused-using-decls)
// clang-format on

/// The way past the public interface of parameters, buffers and modules.
struct Access {
  static auto& slot(auto& variable) { return variable.slot_; }
  // `Base` puts off the lookup until Module is complete, which nvcc does not do for `module.Module::state_`.
  template <class Base = Module>
  static auto& state(const auto& module) {
    return static_cast<const Base&>(module).state_;
  }
};

template <Element T>
class Variable : public expr::Expression<Variable<T>, T> {
 public:
  bool defined() const { return slot_ != nullptr; }
  /// Its present memory, which `Module::to` leaves behind.
  Tensor<T> tensor() const { return core::Access::make<Tensor<T>>(array_in(slot())); }
  /// The same, or its value if it is computed from other parameters.
  operator Tensor<T>() const { return slot().formula == nullptr ? tensor() : eval(*this); }

  Shape shape() const { return form_of(slot()).shape; }
  Device device() const { return form_of(slot()).device; }
  std::vector<T> to_vector() const { return Tensor<T>(*this).to_vector(); }
  /// Writes an expression, a tensor or a number into its memory.
  void assign(const expr::OperandOrNumber auto& source) const { tensor().assign(source); }
  /// Whether they are copies of one handle, or tied.
  bool is(const Variable& other) const { return &slot() == &other.slot(); }

 protected:
  Variable() = default;
  explicit Variable(const Tensor<T>& tensor) : slot_(std::make_shared<Slot>(Slot{core::Access::array(tensor)})) {}

  Slot& slot() const { return resolve(slot_); }

 private:
  friend Access;
  friend expr::Walker;

  void record_into(expr::Recording& recording) const { internal::record(recording, slot()); }

  std::shared_ptr<Slot> slot_;
};

}  // namespace internal

/// A tensor that training changes.
template <FloatElement T = float>
class Parameter : public internal::Variable<T> {
 public:
  /// An undefined parameter, such as the bias of a layer without one.
  Parameter() = default;
  /// It shares the tensor's memory.
  explicit Parameter(const Tensor<T>& tensor) : internal::Variable<T>(tensor) {}

  /// Optimisers leave a parameter alone while this is false.
  bool requires_grad() const { return this->slot().requires_grad; }
  void set_requires_grad(bool requires_grad) const { this->slot().requires_grad = requires_grad; }

  /// Drops its own elements, and becomes another name for `other` in its module and in all its copies.
  void tie_to(const Parameter& other) const {
    internal::tie(internal::Access::slot(*this), internal::Access::slot(other));
  }
};

/// State that has no gradient, such as a running mean.
template <Element T = float>
class Buffer : public internal::Variable<T> {
 public:
  Buffer() = default;
  /// It shares the tensor's memory.
  explicit Buffer(const Tensor<T>& tensor) : internal::Variable<T>(tensor) {}
};

}  // namespace nn

/// Describes writing into the present memory of a parameter or a buffer.
template <Element T, expr::OperandOrNumber E>
auto assign(const nn::internal::Variable<T>& destination, E source) {
  return assign(destination.tensor(), std::move(source));
}

}  // namespace smelt

// The tensors of a module. Both kinds are operands, and shared handles whose copies all follow `Module::to`.
#pragma once

#include "smelt/expr/conversion.hpp"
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
  /// The type that it holds. That is `T`, but for a parameter of another type in a list of all a module's.
  DType dtype() const { return form_of(slot()).dtype; }
  /// Its present memory, which `Module::to` leaves behind. It must hold `T`.
  Tensor<T> tensor() const {
    if (dtype() != dtype_of<T>) {
      core::fail(
          "tensor: the parameter holds {}, and is only read as {}: take it with as<T>(), or write it with its member "
          "assign",
          dtype(), dtype_of<T>);
    }
    return core::Access::make<Tensor<T>>(array_in(slot()));
  }
  /// The same, or its value if it is computed from other parameters. A converted copy is read-only, since what was
  /// written to it would be lost.
  operator Tensor<T>() const {
    if (dtype() == dtype_of<T>) return slot().formula == nullptr ? tensor() : eval(*this);
    core::Array copy = *core::Access::array(eval(*this));
    copy.is_read_only = true;
    return core::Access::make<Tensor<T>>(std::make_shared<const core::Array>(std::move(copy)));
  }

  Shape shape() const { return form_of(slot()).shape; }
  Device device() const { return form_of(slot()).device; }
  std::vector<T> to_vector() const { return Tensor<T>(*this).to_vector(); }
  /// Writes an expression, a tensor or a number into its memory.
  void assign(const expr::OperandOrNumber auto& source) const {
    if (dtype() == dtype_of<T>) {
      tensor().assign(source);
    } else {
      const Lazy<T> value = expr::as_operand<T>(std::decay_t<decltype(source)>(source));
      assign_converted(slot(), expr::erase(value), dtype_of<T>);
    }
  }
  /// Whether they are copies of one handle, or tied.
  template <Element U>
  bool is(const Variable<U>& other) const {
    return &slot() == &resolve(Access::slot(other));
  }

 protected:
  Variable() = default;
  explicit Variable(const Tensor<T>& tensor) : slot_(std::make_shared<Slot>(Slot{core::Access::array(tensor)})) {}

  Slot& slot() const { return resolve(slot_); }

 private:
  friend Access;
  friend expr::Walker;

  friend const core::ArrayHandle& memory_of(const Variable& variable) { return array_in(variable.slot()); }

  void record_into(expr::Recording& recording) const {
    static constexpr expr::Conversion conversion{dtype_of<T>};
    internal::record(recording, slot());
    if (dtype() != dtype_of<T>) conversion.record_into(recording);
  }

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

  /// The same parameter, read as `U`.
  template <FloatElement U>
  Parameter<U> as() const {
    Parameter<U> other;
    internal::Access::slot(other) = internal::Access::slot(*this);
    return other;
  }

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

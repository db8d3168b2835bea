// The innermost part of a contraction: sums += broadcast(left) * vectors of the right, on a few rows at a time.
#pragma once

#include "smelt/ir/arithmetic.hpp"

namespace smelt::schedule {

/// The sums of one register tile. They start at zero.
class RegisterSums {
 public:
  RegisterSums(Builder& builder, Type vector, std::int64_t rows, std::int64_t vectors_a_row)
      : vectors_(vectors_a_row), sums_(builder.zeroed_locals(rows * vectors_a_row, vector)) {}

  /// One step of depth.
  void add_products(core::FunctionRef<Register(std::int64_t row)> left, const core::Vector<Register>& right) const {
    Register factor;
    for_each([&](std::int64_t row, std::int64_t vector, const Local& sum) {
      if (vector == 0) factor = broadcast(left(row), right[0].type.lanes);
      sum.set(fma(factor, right[vector], sum.get()));
    });
  }

  /// Where a sum lies in a memory.
  using Place = core::FunctionRef<Index(std::int64_t row, std::int64_t vector)>;

  void store(Builder& builder, int memory, Place place) const {
    for_each([&](std::int64_t row, std::int64_t vector, const Local& sum) {
      builder.store(memory, place(row, vector), sum.get());
    });
  }

  /// These end a block of a long sum: they add the sums to others, and start again from zero.
  void move_to(Builder& builder, int memory, Place place) const {
    for_each([&](std::int64_t row, std::int64_t vector, const Local& sum) {
      builder.store(memory, place(row, vector), builder.load(memory, place(row, vector)) + take(sum));
    });
  }

  void move_to(const RegisterSums& totals) const {
    for (std::size_t i = 0; i < sums_.size(); ++i) totals.sums_[i].set(totals.sums_[i].get() + take(sums_[i]));
  }

  const Local& at(std::int64_t row, std::int64_t vector) const { return sums_[row * vectors_ + vector]; }

  void for_each(core::FunctionRef<void(std::int64_t row, std::int64_t vector, const Local& sum)> visit) const {
    for (std::int64_t i = 0; i < std::ssize(sums_); ++i) visit(i / vectors_, i % vectors_, sums_[i]);
  }

 private:
  static Register take(const Local& sum) {
    const Register value = sum.get();
    sum.set(zero(*value.builder, value.type));
    return value;
  }

  std::int64_t vectors_;
  core::Vector<Local> sums_;
};

}  // namespace smelt::schedule

// The innermost part of a GEMM in multiply-adds or dot products: accumulators += broadcast elements * vectors.
#pragma once

#include "smelt/schedule/language.hpp"

namespace smelt::schedule {

/// The accumulators that stay in registers. They start at zero.
class AccumulatorTile {
 public:
  AccumulatorTile(Builder& builder, Type vector, std::int64_t mr, std::int64_t vectors_a_row)
      : AccumulatorTile(builder, *builder.target().matrix_instruction(MatrixInstruction::Kind::fma, vector.dtype),
                        false, vector, mr, vectors_a_row) {}

  /// The instruction takes the broadcast element first, unless it `swaps_operands`.
  AccumulatorTile(Builder& builder, const MatrixInstruction& instruction, bool swaps_operands, Type vector,
                  std::int64_t mr, std::int64_t vectors_a_row)
      : builder_(builder),
        instruction_(instruction),
        swaps_operands_(swaps_operands),
        vectors_(vectors_a_row),
        accumulators_(builder.zeroed_locals(mr * vectors_a_row, vector)) {}

  /// One step of K.
  void add_products(core::FunctionRef<Register(std::int64_t row)> element,
                    const core::Vector<Register>& vectors) const {
    Register broadcasted;
    for_each([&](std::int64_t row, std::int64_t vector, const Local& accumulator) {
      if (vector == 0) broadcasted = element(row);
      if (broadcasted.type.lanes == 1) broadcasted = broadcast(broadcasted, vectors[0].type.lanes);
      const Register first = swaps_operands_ ? vectors[vector] : broadcasted;
      const Register second = swaps_operands_ ? broadcasted : vectors[vector];
      accumulator.set(builder_.multiply_accumulate(instruction_, first, second, accumulator.get()));
    });
  }

  /// Where an accumulator lies in a memory.
  using Place = core::FunctionRef<Index(std::int64_t row, std::int64_t vector)>;

  void store(int memory, Place place) const {
    for_each([&](std::int64_t row, std::int64_t vector, const Local& accumulator) {
      builder_.store(memory, place(row, vector), accumulator.get());
    });
  }

  /// These end a block of a long sum: they add the accumulators to others, and start again from zero.
  void move_to(int memory, Place place) const {
    for_each([&](std::int64_t row, std::int64_t vector, const Local& accumulator) {
      builder_.store(memory, place(row, vector), builder_.load(memory, place(row, vector)) + take(accumulator));
    });
  }

  void move_to(const AccumulatorTile& totals) const {
    for (std::size_t i = 0; i < accumulators_.size(); ++i) {
      totals.accumulators_[i].set(totals.accumulators_[i].get() + take(accumulators_[i]));
    }
  }

  const Local& at(std::int64_t row, std::int64_t vector) const { return accumulators_[row * vectors_ + vector]; }

  void for_each(core::FunctionRef<void(std::int64_t row, std::int64_t vector, const Local& accumulator)> visit) const {
    for (std::int64_t i = 0; i < std::ssize(accumulators_); ++i) visit(i / vectors_, i % vectors_, accumulators_[i]);
  }

 private:
  Register take(const Local& accumulator) const {
    const Register value = accumulator.get();
    accumulator.set(zero(builder_, value.type));
    return value;
  }

  Builder& builder_;
  const MatrixInstruction& instruction_;
  bool swaps_operands_;
  std::int64_t vectors_;
  core::Vector<Local> accumulators_;
};

}  // namespace smelt::schedule

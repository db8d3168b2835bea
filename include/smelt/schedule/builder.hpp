// Writes loop IR. Positions stay symbolic until an instruction needs them, so the builder sees which accesses are
// contiguous and aligned, which masks always hold, and which indices fit in 32 bits.
#pragma once

#include <climits>
#include <unordered_map>

#include "smelt/graph/index.hpp"
#include "smelt/schedule/loop_ir.hpp"
#include "smelt/schedule/target.hpp"

namespace smelt::schedule {

using graph::Bindings;
using graph::Index;
using graph::MapOp;
using graph::Mask;
using graph::Variable;
using graph::Variables;

class Builder;

/// The result of an instruction. arithmetic.hpp has the operations on it.
struct Register {
  Builder* builder = nullptr;
  int id = -1;
  Type type = {};
};

/// A variable that keeps its value across loops and branches.
struct Local {
  Register slot;

  Register get() const;
  void set(Register value) const;
};

/// Stands for the position within a vector: an index that depends on it has `width` values at once.
constexpr Variable lane(int width) { return {INT_MAX, width}; }

class Builder {
 public:
  using Body = core::FunctionRef<void()>;
  using LoopBody = core::FunctionRef<void(const Index&)>;

  Builder(const Target& target, std::string name);

  const Target& target() const { return target_; }
  Function finish() { return std::move(function_); }

  /// Appends an instruction. One without effects is reused if it is in scope already.
  Register emit(Instruction instruction);
  const Instruction& definition(Register value) const { return function_.body[value.id]; }

  // What the function takes and owns. Memories are named by their position.
  int argument(DType dtype, int alignment, bool writable);
  int scratch(DType dtype, std::int64_t elements);
  int table(DType dtype, std::vector<core::Number> contents);
  Register scalar(DType dtype);
  /// Declares that `count` tasks run the function, and gives the running one's number.
  Index task(std::int64_t count);
  /// The same for the threads of a task on a GPU.
  Index thread(int count);

  // Control flow.
  void loop(const Index& count, LoopBody body);
  void when(const Mask& mask, Body body);
  void when(const Mask& mask, Body body, Body otherwise);
  void when(Register condition, Body body);
  void barrier();
  Local local(Register initial);

  // Indices.
  /// Computes `index` here and names it. The caller vouches that it lies in [0, extent).
  Index let(const Index& index, std::int64_t extent);
  Register value_of(const Index& index, DType dtype);
  Register holds(const Mask& mask);

  // Memory. An access is a vector's if `offset` or `mask` depends on the lane. Masked-off elements load as zero.
  // Narrow floats are widened when loaded and rounded when stored.
  Register load(int memory, const Index& offset, const Mask& mask = {});
  void store(int memory, const Index& offset, Register value, const Mask& mask = {});
  /// Reads a table at offsets that are data.
  Register lookup(int memory, Register offsets);
  /// Hints that an element will be read soon. The offset may lie outside the memory.
  void prefetch(int memory, const Index& offset);

 private:
  struct Access;

  void scope(Body body);
  Register remembered(const core::Words& key, core::FunctionRef<Register()> make);
  Index name(Register value, std::int64_t extent);
  DType index_type(const Index& index) const;
  Register value_of(const graph::Atom& atom, DType dtype);

  Access analyze(int memory, const Index& offset, const Mask& mask) const;
  Instruction address(Opcode opcode, int memory, const Index& offset, int lanes);
  Register load_stored(const Access& access);
  Register load_lanes(const Access& access);
  void store_lanes(const Access& access, Register value);

  Target target_;
  Function function_;
  std::vector<Register> variables_;
  std::unordered_map<core::Words, Register, core::WordsHash> known_;
  std::vector<const core::Words*> known_order_;
};

}  // namespace smelt::schedule

#include "smelt/schedule/arithmetic.hpp"

#ifndef SMELT_COMPILED
#include "smelt/schedule/access.ipp"
#include "smelt/schedule/arithmetic.ipp"
#include "smelt/schedule/builder.ipp"
#endif

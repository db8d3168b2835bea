// Instructions, control flow and indices. Loads and stores are in access.ipp.
#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/ir/builder.hpp"

namespace smelt::ir {

// Far above any kernel's variable, so that an unbound one cannot pass for a loop's.
inline constexpr int first_loop_variable = 1 << 20;

SMELT_INLINE Builder::Builder(const Target& target, std::string name) : target_(target) {
  function_.name = std::move(name);
}

SMELT_INLINE Register Builder::remembered(const core::Words& key, core::FunctionRef<Register()> make) {
  if (const auto entry = known_.find(key); entry != known_.end()) return entry->second;
  const Register value = make();
  known_order_.push_back(&known_.emplace(key, value).first->first);
  return value;
}

SMELT_INLINE void Builder::scope(Body body) {
  const std::size_t outer = known_order_.size();
  body();
  for (; known_order_.size() > outer; known_order_.pop_back()) known_.erase(known_.find(*known_order_.back()));
}

SMELT_INLINE Register Builder::emit(Instruction instruction) {
  const auto append = [&] {
    function_.body.push_back(std::move(instruction));
    return Register{this, static_cast<int>(function_.body.size()) - 1, function_.body.back().type};
  };
  // Sharing work because two numbers happen to be equal would change the form of a function for dynamic shapes. LLVM
  // shares it later.
  if (!instruction.is_pure() || (target_.is_dynamic && instruction.opcode == Opcode::literal)) return append();
  core::Words key;
  key.reserve(3 + instruction.operands.size() + instruction.lanes.size());
  encode_form(instruction, key);
  key.push_back(instruction.number.bits());
  for (const int operand : instruction.operands) key.push_back(operand);
  return remembered(key, append);
}

SMELT_INLINE int Builder::argument(DType dtype, int alignment, bool writable) {
  function_.memories.push_back({Space::argument, dtype, 0, alignment, writable});
  return static_cast<int>(function_.memories.size()) - 1;
}

SMELT_INLINE int Builder::scratch(DType dtype, std::int64_t elements) {
  // A GPU's banks repeat every 128 bytes.
  const std::int64_t line = target_.is_gpu ? 128 : 64;
  // With room to spare the next one starts at the same place for other sizes. It is not a whole number of pages.
  constexpr std::int64_t ample = (1 << 20) + (17 << 6);
  function_.memories.push_back({Space::scratch, dtype, elements, core::buffer_alignment, true, {}, scratch_used_});
  scratch_used_ += core::round_up(elements * size_of(dtype), target_.is_dynamic && !target_.is_gpu ? ample : line);
  function_.scratch_bytes = std::max(function_.scratch_bytes, scratch_used_);
  return static_cast<int>(function_.memories.size()) - 1;
}

SMELT_INLINE int Builder::table(DType dtype, core::Vector<core::Number> contents) {
  const std::int64_t elements = std::ssize(contents);
  function_.memories.push_back({Space::table, dtype, elements, core::buffer_alignment, false, std::move(contents)});
  return static_cast<int>(function_.memories.size()) - 1;
}

SMELT_INLINE Register Builder::scalar(DType dtype) {
  const int position = static_cast<int>(function_.scalars.size());
  function_.scalars.push_back(passed_as(dtype));
  return cast(emit({.opcode = Opcode::scalar, .type = {passed_as(dtype)}, .scalar = position}),
              core::arithmetic_type(dtype));
}

SMELT_INLINE Index Builder::name(Register value, std::int64_t extent) {
  variables_.push_back(value);
  return Variable{first_loop_variable + static_cast<int>(variables_.size()) - 1, extent};
}

SMELT_INLINE Index Builder::place(Register value, std::int64_t extent) {
  return name(value, target_.is_dynamic ? loosely(extent) : extent);
}

SMELT_INLINE Index Builder::task(std::int64_t count) {
  function_.tasks = count;
  function_.starts_early = target_.has(Feature::dependent_launch) && !has_accessed_arguments_;
  if (function_.starts_early) emit({.opcode = Opcode::await_previous_kernel});
  return place(emit({.opcode = Opcode::task, .type = {target_.is_gpu ? DType::i32 : DType::i64}}), count);
}

SMELT_INLINE Index Builder::thread(int count) {
  function_.threads = count;
  // Named this early, it is among the first summands of an address, which no loop changes.
  scratch_address_ = name(emit({.opcode = Opcode::scratch_address, .type = {DType::i32}}), 1 << 24);
  return name(emit({.opcode = Opcode::thread, .type = {DType::i32}}), count);
}

SMELT_INLINE void Builder::loop(const Index& count, LoopBody body, Unrolling unrolling) {
  const std::int64_t most = count.range().high;
  when(Mask().require_nonnegative(count - 1), [&] {
    if (most == 1) return body(0);
    const Register limit = value_of(count, index_type(count));
    const Register counter = emit({.opcode = Opcode::loop,
                                   .type = limit.type,
                                   .operands = {limit.id},
                                   .stays_rolled = unrolling == Unrolling::never});
    const int enclosing = std::exchange(innermost_loop_, first_loop_variable + static_cast<int>(variables_.size()));
    scope([&] { body(name(counter, most)); });
    innermost_loop_ = enclosing;
    emit({.opcode = Opcode::end_loop, .operands = {counter.id}});
  });
}

SMELT_INLINE void Builder::when(const Mask& mask, Body body) {
  if (mask.always()) return body();
  if (!mask.never()) when(holds(mask), body);
}

SMELT_INLINE void Builder::when(Register condition, Body body) {
  core::ensure(condition.type == Type{DType::boolean}, "a branch has one condition for all lanes");
  const Register branch = emit({.opcode = Opcode::branch, .operands = {condition.id}});
  scope(body);
  emit({.opcode = Opcode::otherwise, .operands = {branch.id}});
  emit({.opcode = Opcode::end_branch, .operands = {branch.id}});
}

SMELT_INLINE void Builder::when(const Mask& mask, Body body, Body otherwise) {
  if (mask.always()) return body();
  if (mask.never()) return otherwise();
  when(holds(mask), body);
  Instruction end = std::move(function_.body.back());
  function_.body.pop_back();
  scope(otherwise);
  emit(std::move(end));
}

SMELT_INLINE void Builder::barrier() { emit({.opcode = Opcode::barrier}); }
SMELT_INLINE void Builder::warp_barrier() { emit({.opcode = Opcode::warp_barrier}); }

SMELT_INLINE Local Builder::local(Register initial) {
  const Local made{emit({.opcode = Opcode::local, .type = initial.type})};
  made.set(initial);
  return made;
}

SMELT_INLINE core::Vector<Local> Builder::zeroed_locals(std::int64_t count, Type type) {
  core::Vector<Local> variables(count);
  for (Local& variable : variables) variable = local(zero(*this, type));
  return variables;
}

SMELT_INLINE Register Local::get() const {
  return variable.builder->emit({.opcode = Opcode::read, .type = variable.type, .operands = {variable.id}});
}

SMELT_INLINE void Local::set(Register value) const {
  core::ensure(value.type.dtype == variable.type.dtype, "a local keeps its type");
  variable.builder->emit(
      {.opcode = Opcode::write, .operands = {variable.id, broadcast(value, variable.type.lanes).id}});
}

/// 32 bits where the range allows and they are cheaper: on a GPU, and in a CPU's vectors.
SMELT_INLINE DType Builder::index_type(const Index& index) const {
  return target_.is_gpu || index.depends_on(lane(1)) ? narrowest_type(index) : DType::i64;
}

SMELT_INLINE Index Builder::let(const Index& index, std::int64_t extent) {
  core::ensure(!index.depends_on(lane(1)), "a named index is the same in all lanes");
  if (index.is_constant()) return index;
  return name(value_of(index, index_type(index)), extent);
}

SMELT_INLINE Index Builder::place(const Index& index, std::int64_t extent) {
  return target_.is_dynamic ? place(value_of(index, index_type(index)), extent) : let(index, extent);
}

SMELT_INLINE Register Builder::size_of_type(std::int64_t count, DType dtype) {
  return emit({.opcode = Opcode::literal, .type = {dtype}, .number = {0, count}, .is_size = true});
}

SMELT_INLINE Index Builder::size(std::int64_t count) {
  return target_.is_dynamic ? name(size_of_type(count, DType::i64), loosely(count)) : count;
}

SMELT_INLINE Index Builder::either(const Mask& condition, std::int64_t count, std::int64_t otherwise) {
  if (condition.always() || (count == otherwise && !target_.is_dynamic)) return size(count);
  const std::int64_t most = std::max(count, otherwise);
  return name(select(holds(condition), size_of_type(count, DType::i64), size_of_type(otherwise, DType::i64)),
              target_.is_dynamic ? loosely(most) : most + 1);
}

SMELT_INLINE std::pair<Index, Index> Builder::divide(const Index& index, std::int64_t count) {
  if (!target_.is_dynamic) return {index / count, index % count};
  const Register dividend = value_of(index, index_type(index));
  const Register divisor = size_of_type(count, dividend.type.dtype);
  const Register quotient = binary(Opcode::divide_unsigned, dividend, divisor);
  return {name(quotient, index.range().high + 1), name(dividend - quotient * divisor, loosely(count))};
}

SMELT_INLINE Register Builder::value_of(const graph::Atom& atom, DType dtype) {
  using Kind = graph::Atom::Kind;
  if (atom.kind == Kind::variable && atom.variable.id == lane(1).id) {
    Instruction sequence{.opcode = Opcode::sequence, .type = {dtype, static_cast<int>(atom.variable.extent)}};
    for (int position = 0; position < sequence.type.lanes; ++position) sequence.lanes.push_back(position);
    return emit(std::move(sequence));
  }
  if (atom.kind == Kind::variable) {
    core::ensure(atom.variable.id >= first_loop_variable, "a schedule binds every variable of its kernel");
    return cast(variables_[atom.variable.id - first_loop_variable], dtype);
  }
  const Register left = value_of(atom.left, dtype);
  const Register right = value_of(atom.right, dtype);
  if (atom.kind == Kind::minimum) return apply(MapOp::minimum, left, right);
  return binary(atom.kind == Kind::quotient ? Opcode::divide_unsigned : Opcode::remainder_unsigned, left, right);
}

SMELT_INLINE Register Builder::value_of(const Index& index, DType dtype) {
  if (index.is_constant()) return literal(*this, {dtype}, {0, index.constant()});
  const auto add = [](Register& sum, Register term) { sum = sum.builder == nullptr ? term : sum + term; };
  // On a GPU, what moves with the innermost loop is summed apart: a thread's many addresses then share that part, and
  // each takes one addition.
  Register sum;
  Register moving;
  for (const auto& [atom, factor] : index.summands()) {
    const Register term = value_of(*atom, dtype);
    add(target_.is_gpu && atom->variable.id >= innermost_loop_ ? moving : sum,
        factor == 1 && !target_.is_dynamic ? term : term * factor);
  }
  if (index.constant() != 0 || target_.is_dynamic) add(sum, literal(*this, {dtype}, {0, index.constant()}));
  if (moving.builder != nullptr) add(sum, moving);
  return sum;
}

/// Tests one of a mask's conditions. On a GPU, a lower and an upper bound on one index are one unsigned comparison,
/// which both of them give.
SMELT_INLINE Register Builder::holds(const Index& condition, const Mask& mask) {
  for (const Index& other : mask.conditions()) {
    const Index width = target_.is_gpu ? condition + other + 1 : 0;
    if (!width.is_constant() || width.constant() <= 0 || width.constant() >= INT32_MAX) continue;
    const Index& rising = condition.summands()[0].factor > 0 ? condition : other;
    return less_unsigned(value_of(rising, index_type(rising)), width.constant());
  }
  // Conditions that differ by a constant, as those of neighbouring taps do, then share their arithmetic.
  return value_of(condition - condition.constant(), index_type(condition)) >= -condition.constant();
}

SMELT_INLINE Register Builder::holds(const Mask& mask) {
  Register all = literal(*this, {DType::boolean}, {0, 1});
  for (const Index& condition : mask.conditions()) {
    const Register met = holds(condition, mask);
    all = &condition == &mask.conditions().front() ? met : all & met;
  }
  return all;
}

}  // namespace smelt::ir

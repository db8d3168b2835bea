// The loop IR: what every schedule produces and the emitter prints.
//
// A function is the work of one task, which on a GPU is one block of threads. Its body is a flat list of instructions
// in which loops and branches are bracketed by markers. An instruction's position names its result.
#pragma once

#include <string>
#include <vector>

#include "smelt/graph/operations.hpp"

namespace smelt::schedule {

/// Narrow floats appear only beside loads, stores and casts.
struct Type {
  DType dtype = DType::f32;
  int lanes = 1;

  friend bool operator==(Type, Type) = default;
};

enum class Space : std::uint8_t {
  argument,  ///< A buffer that the launch passes in.
  scratch,   ///< Private to the task: shared memory on a GPU.
  table,     ///< Constants in the code.
};

struct Memory {
  Space space = Space::argument;
  DType dtype = DType::f32;
  std::int64_t elements = 0;  // not known for an argument
  int alignment = 1;
  bool writable = false;
  std::vector<core::Number> contents = {};
};

enum class Opcode : std::uint8_t {
  literal,   ///< `number` in every lane.
  sequence,  ///< The vector `lanes`.
  scalar,    ///< The scalar argument `slot`.
  task,
  thread,

  map,  ///< `op`, which is not transcendental. Integer division must be defined for its operands.
  fma,  ///< Rounds twice on a target without the instruction, where fusing would call libm.
  shift_left,
  shift_right,  ///< Shifts zeros in.
  divide_unsigned,
  remainder_unsigned,
  bitcast,

  extract,   ///< Lane `slot` of a vector.
  insert,    ///< A vector with lane `slot` replaced by a scalar.
  shuffle,   ///< The `lanes` of two vectors laid end to end.
  exchange,  ///< The i32 that thread `thread ^ slot` of the warp passes.

  // These take an offset into the memory `slot`, to which `number` is added. A vector of offsets gathers or
  // scatters. An optional last operand is a vector mask; masked lanes load zero.
  load,
  store,  ///< The value follows the offset.
  prefetch,

  local,  ///< A variable.
  read,
  write,

  loop,  ///< Counts from zero up to its operand, which is at least one.
  end_loop,
  branch,
  otherwise,
  end_branch,
  barrier,
};

struct Instruction {
  Opcode opcode = Opcode::literal;
  Type type = {};
  std::vector<int> operands = {};
  graph::MapOp op = graph::MapOp::cast;
  int slot = 0;
  core::Number number = {};
  int alignment = 0;
  std::vector<int> lanes = {};
};

/// A launch passes the `argument` memories in order, then the scalars.
struct Function {
  std::string name;
  std::vector<Memory> memories;
  std::vector<DType> scalars;
  std::vector<Instruction> body;
  std::int64_t tasks = 1;
  int threads = 1;
};

/// A scalar argument is an f32, an f64 or an i64.
constexpr DType passed_as(DType type) { return core::is_float(type) ? core::arithmetic_type(type) : DType::i64; }

/// The room that a scratch memory takes; the next one starts on a cache line.
inline std::int64_t scratch_bytes(const Memory& memory) {
  return memory.space == Space::scratch ? (memory.elements * size_of(memory.dtype) + 63) / 64 * 64 : 0;
}

}  // namespace smelt::schedule

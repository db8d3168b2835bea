// The loop IR: what every schedule produces and the emitter prints.
//
// A function is the work of one task, which on a GPU is one block of threads. Its body is a flat list of instructions
// in which loops and branches are bracketed by markers. An instruction's position names its result.
#pragma once

#include <algorithm>
#include <string>

#include "smelt/core/hash.hpp"
#include "smelt/core/tensor_map.hpp"
#include "smelt/core/vector.hpp"
#include "smelt/graph/operations.hpp"
#include "smelt/ir/opcodes.hpp"
#include "smelt/target/gpu_limits.hpp"
#include "smelt/target/matrix_instructions.hpp"

namespace smelt::ir {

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
  core::Vector<core::Number> contents = {};
  std::int64_t start = 0;  // in bytes, within the task's scratch
};

/// An attribute that its opcode does not take keeps its default. opcodes.hpp says what each means.
struct Instruction {
  Opcode opcode = Opcode::literal;
  Type type = {};
  core::Vector<int> operands = {};

  graph::MapOp op = graph::MapOp::cast;
  core::Number number = {};
  core::Vector<int> lanes = {};
  const target::MatrixInstruction* matrix = nullptr;
  int memory = 0;
  std::int64_t offset = 0;
  int alignment = 0;
  int shared_offset = 0;
  int scalar = 0;
  int lane = 0;
  int lane_mask = 0;
  int tensor_map = 0;
  int pending_groups = 0;
  int arrivals = 0;
  int expected_bytes = 0;
  int registers = 0;
  int k_steps = 0;
  bool is_size = false;
  bool flushes_subnormals = false;
  bool keeps_in_l1 = false;
  bool transposes = false;
  bool transposes_a = false;  // it is contiguous along M, and not along K
  bool transposes_b = false;  // along N
  bool is_relaxed = false;
  bool stays_rolled = false;

  bool is_pure() const { return info_of(opcode).behaviour == Behaviour::pure; }
  bool has_result() const {
    const bool passes_on = opcode == Opcode::wgmma_fence || opcode == Opcode::wgmma_wait;
    return passes_on ? !operands.empty() : info_of(opcode).behaviour != Behaviour::effect;
  }
  /// A region is a loop's body or one side of a branch. The operand of what ends it is the loop or the branch.
  bool starts_region() const {
    return opcode == Opcode::loop || opcode == Opcode::branch || opcode == Opcode::otherwise;
  }
  bool ends_region() const {
    return opcode == Opcode::end_loop || opcode == Opcode::otherwise || opcode == Opcode::end_branch;
  }
  /// Whether it accesses `memory` at an `offset`.
  bool is_access() const { return info_of(opcode).attributes.starts_with("memory offset"); }
  /// An access's mask is its last operand.
  bool has_mask() const { return std::ssize(operands) > info_of(opcode).fewest_operands; }
};

/// Visits the attributes that are integers or flags, with their names.
template <class Visitor>
void for_each_attribute(const Instruction& instruction, const Visitor& visit) {
  visit("memory", instruction.memory);
  visit("alignment", instruction.alignment);
  visit("shared_offset", instruction.shared_offset);
  visit("scalar", instruction.scalar);
  visit("lane", instruction.lane);
  visit("lane_mask", instruction.lane_mask);
  visit("tensor_map", instruction.tensor_map);
  visit("pending_groups", instruction.pending_groups);
  visit("arrivals", instruction.arrivals);
  visit("expected_bytes", instruction.expected_bytes);
  visit("registers", instruction.registers);
  visit("is_size", instruction.is_size);
  visit("flushes_subnormals", instruction.flushes_subnormals);
  visit("keeps_in_l1", instruction.keeps_in_l1);
  visit("transposes", instruction.transposes);
  visit("transposes_a", instruction.transposes_a);
  visit("transposes_b", instruction.transposes_b);
  visit("is_relaxed", instruction.is_relaxed);
  visit("stays_rolled", instruction.stays_rolled);
  visit("k_steps", instruction.k_steps);
}

/// Appends all of an instruction but its operands, its `number` and its `offset`. It is the same in every process.
inline void encode_form(const Instruction& instruction, core::Words& words) {
  words.push_back(static_cast<std::int64_t>(instruction.opcode) | static_cast<int>(instruction.op) << 8 |
                  static_cast<int>(instruction.type.dtype) << 16 | std::int64_t{instruction.type.lanes} << 32);
  // Not its position in the table, since a new record would then change the forms in users' exports.
  if (const target::MatrixInstruction* matrix = instruction.matrix)
    words.push_back(static_cast<int>(matrix->operands) | static_cast<int>(matrix->b_operands()) << 4 | matrix->m << 8 |
                    matrix->n << 16 | matrix->k << 24);
  std::int64_t position = 0;
  for_each_attribute(instruction, [&](const char*, int value) {
    ++position;
    if (value != 0) words.push_back(position << 32 | static_cast<std::uint32_t>(value));
  });
  for (const int lane : instruction.lanes) words.push_back(lane);
}

/// A launch passes the `argument` memories in order, then the scalars, then 128 bytes for each tensor map.
struct Function {
  std::string name;
  core::Vector<std::string_view> operators;  // for the name that profilers show; they are no part of the code
  core::Vector<Memory> memories;
  core::Vector<DType> scalars;
  core::Vector<Instruction> body;
  std::int64_t tasks = 1;
  int threads = 1;
  std::int64_t scratch_bytes = 0;
  bool takes_all_registers = false;  // or else ptxas may spill a few, to fit one more block on a multiprocessor
  int resident_blocks = 1;           // that share those registers
  core::Vector<core::TensorMap> tensor_maps;
  bool starts_early = false;  // it waits for the kernel before it by itself
  int cluster_size = 1;       // so many consecutive tasks run together, and reach each other's scratch

  /// How many of the memories before `end` are arguments.
  int arguments_before(std::size_t end) const {
    return static_cast<int>(std::count_if(memories.begin(), memories.begin() + end,
                                          [](const Memory& memory) { return memory.space == Space::argument; }));
  }
};

/// Booleans are bytes in memory.
constexpr DType stored_as(DType dtype) { return dtype == DType::boolean ? DType::u8 : dtype; }

/// A scalar argument is an f32, an f64 or an i64.
constexpr DType passed_as(DType type) { return core::is_float(type) ? core::arithmetic_type(type) : DType::i64; }

inline std::int64_t dynamic_shared_bytes(const Function& function) {
  return function.scratch_bytes > target::static_shared_bytes ? function.scratch_bytes : 0;
}

}  // namespace smelt::ir

#pragma once

#include "smelt/core/join.hpp"
#include "smelt/ir/printer.hpp"

namespace smelt::ir {

SMELT_INLINE std::string to_string(Type type) {
  return type.lanes == 1 ? to_string(type.dtype) : core::format("{}x{}", type.dtype, type.lanes);
}

/// The verifier shows broken instructions too, so it takes any position.
inline std::string operand_text(const Function& function, int id) {
  const bool is_literal = id >= 0 && id < std::ssize(function.body) && function.body[id].opcode == Opcode::literal;
  return is_literal ? to_string(function.body[id].number, function.body[id].type.dtype) : core::format("%{}", id);
}

inline std::string attribute_text(const Instruction& instruction) {
  std::string text;
  if (const target::MatrixInstruction* matrix = instruction.matrix) {
    text += core::format(" m{}n{}k{}.{}", matrix->m, matrix->n, matrix->k, matrix->operands);
    if (matrix->mixes_signs) text += core::format(".{}", matrix->b_operands());
  }
  if (!instruction.lanes.empty())
    text += core::format(" lanes={}", fmt::join(core::Words(instruction.lanes.begin(), instruction.lanes.end()), ","));
  for_each_attribute(instruction, [&]<class T>(std::string_view name, T value) {
    if constexpr (std::is_same_v<T, bool>) {
      if (value) text += core::format(" {}", name);
    } else if (info_of(instruction.opcode).takes(name) ? name != "memory" || !instruction.is_access() : value != 0) {
      text += core::format(" {}={}", name, value);
    }
  });
  return text;
}

SMELT_INLINE std::string to_string(const Function& function, int position) {
  const Instruction& instruction = function.body[position];
  const OpcodeInfo& info = info_of(instruction.opcode);
  if (instruction.ends_region()) return info.name;
  std::string text = instruction.has_result() ? core::format("%{} = ", position) : "";
  text += instruction.opcode == Opcode::map ? name_of(instruction.op) : info.name;
  if (instruction.has_result() || instruction.is_access()) text += ' ' + to_string(instruction.type);

  core::Vector<std::string> operands;
  for (const int id : instruction.operands) operands.push_back(operand_text(function, id));
  if (instruction.opcode == Opcode::literal) operands.push_back(operand_text(function, position));
  if (instruction.is_access() && !operands.empty()) {
    const std::int64_t offset = instruction.offset;
    operands[0] = core::format("m{}[{}{}]", instruction.memory, operands[0],
                               offset == 0 ? "" : core::format(" {} {}", offset > 0 ? '+' : '-', std::abs(offset)));
  }
  if (!operands.empty()) text += core::format(" {}", fmt::join(operands, ", "));
  return text + attribute_text(instruction);
}

inline std::string heading_of(const Function& function) {
  std::string text = core::format("function {}: tasks={} threads={} scratch_bytes={}\n", function.name, function.tasks,
                                  function.threads, function.scratch_bytes);
  for (const Memory& memory : function.memories) {
    text += core::format("  m{}: ", &memory - function.memories.data());
    if (memory.space == Space::argument) {
      text += core::format("{} argument of {}\n", memory.writable ? "writable" : "read-only", memory.dtype);
    } else {
      text += core::format("{} of {} {}\n", memory.space == Space::table ? "table" : "scratch", memory.elements,
                           memory.dtype);
    }
  }
  return text;
}

SMELT_INLINE std::string to_string(const Function& function) {
  std::string text = heading_of(function);
  std::size_t depth = 1;
  for (int position = 0; position < std::ssize(function.body); ++position) {
    const Instruction& instruction = function.body[position];
    if (instruction.ends_region() && depth > 0) --depth;
    const bool is_empty_else = instruction.opcode == Opcode::otherwise && position + 1 < std::ssize(function.body) &&
                               function.body[position + 1].opcode == Opcode::end_branch;
    if (instruction.opcode != Opcode::literal && !is_empty_else) {
      text.append(2 * depth, ' ').append(to_string(function, position)).append("\n");
    }
    if (instruction.starts_region()) ++depth;
  }
  return text;
}

}  // namespace smelt::ir

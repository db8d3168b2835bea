// Has a GPU's launches do nothing once a check of their run has failed:
//
//   await_previous_kernel  body      =>      await_previous_kernel  if (flags == 0) { body }
//
// Every check has ended by then, so all threads of all blocks agree, and none is left at a barrier.
#pragma once

#include <algorithm>

#include "smelt/schedule/schedule.hpp"

namespace smelt::schedule {

inline void add_gate(Function& function) {
  core::Vector<Instruction>& body = function.body;
  const auto* const wait = std::find_if(body.begin(), body.end(), [](const Instruction& instruction) {
    return instruction.opcode == Opcode::await_previous_kernel;
  });
  const int start = wait != body.end() ? static_cast<int>(wait - body.begin()) + 1 : 0;
  const int flags = static_cast<int>(function.memories.size());
  function.memories.push_back({.dtype = DType::i64, .alignment = 8});
  const core::Vector<Instruction> gate{
      {.opcode = Opcode::literal, .type = {DType::i64}},
      {.opcode = Opcode::load, .type = {DType::i64}, .operands = {start}, .memory = flags, .alignment = 8},
      {.opcode = Opcode::map, .type = {DType::boolean}, .operands = {start + 1, start}, .op = graph::MapOp::equal},
      {.opcode = Opcode::branch, .operands = {start + 2}}};
  const auto added = static_cast<int>(gate.size());
  for (Instruction& instruction : body) {
    for (int& operand : instruction.operands) operand += operand >= start ? added : 0;
  }
  body.insert(body.begin() + start, gate.begin(), gate.end());
  for (const Opcode opcode : {Opcode::otherwise, Opcode::end_branch}) {
    body.push_back({.opcode = opcode, .operands = {start + added - 1}});
  }
}

inline void add_gates(Lowered& lowered) {
  for (Launch& launch : lowered.launches) {
    if (launch.is_setup) continue;
    add_gate(launch.function);
    launch.parameters.push_back(static_cast<int>(lowered.parameters.size()));
  }
  lowered.parameters.push_back({.dtype = DType::i64, .alignment = 8, .is_gate = true});
}

}  // namespace smelt::schedule

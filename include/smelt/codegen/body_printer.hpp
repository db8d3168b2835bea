// The part of the emitter that is the same for every target: the instructions of a function's body.
//
// Instruction N defines %vN. The module around the body defines %sN for scalar N, %task, the memories' pointers,
// on a GPU @shared, and on a CPU %first and the attributes #0.
#pragma once

#include <string>

#include "smelt/core/error.hpp"
#include "smelt/core/vector.hpp"
#include "smelt/ir/loop_ir.hpp"
#include "smelt/target/target.hpp"

namespace smelt::codegen {

/// LLVM's spelling of a type. A bf16 is an i16, because its conversions are done on the bits.
std::string type_name(ir::Type type);
std::string constant_text(DType dtype, core::Number number);

/// How a module names a memory: `ptr addrspace(3)` and `@m2`, say.
struct Pointer {
  int address_space = 0;
  std::string name;

  std::string type() const { return address_space == 0 ? "ptr" : core::format("ptr addrspace({})", address_space); }
};

struct PrintedBody {
  std::string locals;  // belongs in the entry block
  std::string instructions;
  std::string declarations;
  target::Features needs;  // of a CPU's extensions
};

PrintedBody print_body(const ir::Function& function, const target::Target& target,
                       const core::Vector<Pointer>& memories);

}  // namespace smelt::codegen

#ifndef SMELT_COMPILED
#include "smelt/codegen/body_printer.ipp"
#endif

// Prints loop IR as LLVM IR. The text is all that LLVM is given, so it is also the exact key of the compiled code.
#pragma once

#include <string>

#include "smelt/ir/loop_ir.hpp"
#include "smelt/target/target.hpp"

namespace smelt::codegen {

/// A module with one entry point, named as `function` is.
///
/// On a GPU it is a kernel that takes the buffers and then the scalars. On a CPU it is
/// `void(const void* arguments, i64 first_task, i64 end_task, void* scratch)`, with eight bytes for each argument.
std::string emit_module(const ir::Function& function, const target::Target& target);

/// LLVM's triple for the target.
std::string triple_of(const target::Target& target);

/// LLVM's features for it. A CPU's extensions are not among them: a module names those that it uses.
std::string features_of(const target::Target& target);

}  // namespace smelt::codegen

#ifndef SMELT_COMPILED
#include "smelt/codegen/emitter.ipp"
#endif

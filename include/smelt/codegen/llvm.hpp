// Compiles LLVM IR with an LLVM that is opened on first need.
#pragma once

#include <string>

#include "smelt/target/target.hpp"

namespace smelt::codegen {

/// PTX text for a GPU, or a relocatable ELF object for a CPU. Threads may compile at once.
std::string compile_module(const std::string& module, const target::Target& target);

/// Opens LLVM, if it is not open yet. False if there is none, or the process is exiting.
bool has_llvm();

/// The version and the file of the LLVM that compiles. Throws if there is none, and says how to get one.
std::string describe_llvm();

/// Everything besides the module's text that decides what `compile_module` returns, but for LLVM's version:
/// the code of any version is right, and a warm cache must not need LLVM.
std::string compile_options(const target::Target& target);

}  // namespace smelt::codegen

#ifndef SMELT_COMPILED
#include "smelt/codegen/llvm.ipp"
#endif

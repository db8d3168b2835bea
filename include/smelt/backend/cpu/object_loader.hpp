// Maps a kernel's object file into memory, so that code from the cache runs without LLVM.
#pragma once

#include <string>

#include "smelt/backend/backend.hpp"

namespace smelt::backend::cpu {

/// Loads a relocatable ELF object that has no writable data, and finds the function `name`.
Module load_object(const std::string& object, const std::string& name);

/// Links an object for x86-64 or AArch64, on either, and throws where `load_object` on its own machine would.
void check_object(const std::string& object, const std::string& name);

/// A thread calls this before it runs code that another may have loaded. Arm's processors keep the instructions that
/// they have fetched ahead, even if those have been overwritten since.
inline void discard_fetched_instructions() {
#ifdef __aarch64__
  asm volatile("isb" ::: "memory");
#endif
}

}  // namespace smelt::backend::cpu

#ifndef SMELT_COMPILED
#include "smelt/backend/cpu/object_loader.ipp"
#endif

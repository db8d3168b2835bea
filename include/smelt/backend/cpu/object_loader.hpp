// Maps a kernel's object file into memory, so that code from the cache runs without LLVM.
#pragma once

#include <string>

#include "smelt/backend/backend.hpp"

namespace smelt::backend::cpu {

/// Loads a relocatable x86-64 ELF object that has no writable data, and finds the function `name`.
Module load_object(const std::string& object, const std::string& name);

}  // namespace smelt::backend::cpu

#ifndef SMELT_COMPILED
#include "smelt/backend/cpu/object_loader.ipp"
#endif

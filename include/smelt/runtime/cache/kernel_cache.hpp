// From loop IR to running code, by way of the caches in memory and on disk.
//
// The code key is the text that LLVM would be given, with its options. So any edit to a schedule or the emitter that
// could change the code changes the key, and there is no version number to forget.
#pragma once

#include "smelt/backend/backend.hpp"
#include "smelt/ir/loop_ir.hpp"
#include "smelt/runtime/targets.hpp"

namespace smelt::runtime {

using Functions = core::Vector<const ir::Function*>;

/// A function that is loaded on a device. It stays so while it has a handle, queued work or a captured graph.
struct Code {
  backend::Module module;
  core::Block uses;  // holds no memory: work that runs the code is said to read it
  std::uint64_t id = 0;
  std::int64_t bytes = 0;
  std::string symbol;  // the name that profilers show
};

/// The code of each function. What is in neither cache is compiled in parallel, and once however many threads ask.
core::Vector<std::shared_ptr<Code>> load_code(const Functions& functions, Device device, const target::Target& target);

/// The same as PTX or object files, for a target that need not be present.
core::Vector<std::string> code_for(const Functions& functions, const target::Target& target);

/// False when running from an export, or without LLVM. It opens LLVM, so ask only when about to compile.
bool can_compile();

/// Whether the cache on disk has an entry for it.
bool is_stored(const ir::Function& function, const target::Target& target);

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/cache/kernel_cache.ipp"
#endif

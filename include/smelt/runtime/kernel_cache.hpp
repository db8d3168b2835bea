// From loop IR to running code, by way of the caches in memory and on disk.
//
// The code key is the text that LLVM would be given, with its options. So any edit to a schedule or the emitter that
// could change the code changes the key, and there is no version number to forget.
#pragma once

#include "smelt/backend/backend.hpp"
#include "smelt/schedule/loop_ir.hpp"
#include "smelt/schedule/target.hpp"

namespace smelt::runtime {

schedule::Target target_of(Device device);
/// A typical GPU of an architecture.
schedule::Target gpu_target(const std::string& architecture);

/// PTX or an object file.
std::string code_for(const schedule::Function& function, const schedule::Target& target);

backend::Entry entry_for(const schedule::Function& function, Device device);

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/kernel_cache.ipp"
#endif

// Checks that loop IR is well formed. The emitter has every function checked, so that a schedule's mistake is named in
// its own terms, and is not left to LLVM or to a device.
#pragma once

#include "smelt/ir/loop_ir.hpp"
#include "smelt/target/target.hpp"

namespace smelt::ir {

/// Throws an `InternalError` that shows the first instruction at fault.
void verify(const Function& function, const target::Target& target);

}  // namespace smelt::ir

#ifndef SMELT_COMPILED
#include "smelt/ir/verifier.ipp"
#endif

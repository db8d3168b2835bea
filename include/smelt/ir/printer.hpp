// Loop IR as text, for people:
//
//   %7 = loop i64 16
//     %9 = load f32x8 m0[%8 + 8] alignment=4
//     %10 = multiply f32x8 %9, 2
//     store f32x8 m1[%8], %10 alignment=4
//   end_loop
#pragma once

#include <string>

#include "smelt/ir/loop_ir.hpp"

namespace smelt::ir {

std::string to_string(Type type);

/// Literals stand where they are used.
std::string to_string(const Function& function);

/// One instruction of it, with no indent.
std::string to_string(const Function& function, int position);

}  // namespace smelt::ir

#ifndef SMELT_COMPILED
#include "smelt/ir/printer.ipp"
#endif

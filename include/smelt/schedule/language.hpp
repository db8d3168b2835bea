// The names in which schedules are written.
#pragma once

#include "smelt/ir/builder.hpp"

namespace smelt::schedule {

using graph::Bindings;
using graph::Index;
using graph::MapOp;
using graph::Mask;
using graph::Variable;
using graph::Variables;
using ir::Builder;
using ir::Function;
using ir::Instruction;
using ir::lane;
using ir::Local;
using ir::make_vector;
using ir::map_lanes;
using ir::Opcode;
using ir::Register;
using ir::Request;
using ir::Type;
using target::Feature;
using target::MatrixInstruction;
using target::Target;
using target::warp_size;
using target::warpgroup_size;

/// `value` where `mask` holds, and `fill` elsewhere.
inline Register or_else(const Mask& mask, Register value, double fill) {
  return mask.always() ? value : select(value.builder->holds(mask), value, fill);
}

}  // namespace smelt::schedule

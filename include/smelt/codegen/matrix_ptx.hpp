// Tensor cores' instructions as inline PTX, spelled from their records.
#pragma once

#include "smelt/codegen/assembly.hpp"
#include "smelt/ir/loop_ir.hpp"

namespace smelt::codegen {

inline const char* ptx_operand_type(DType operands) {
  switch (operands) {
    case DType::f16: return "f16";
    case DType::bf16: return "bf16";
    case DType::f32: return "tf32";
    case DType::i8: return "s8";
    case DType::u8: return "u8";
    default: core::throw_internal_error("the operands of each matrix instruction have a name in PTX");
  }
}

inline const char* ptx_accumulator_type(DType accumulators) {
  core::ensure(accumulators == DType::f32 || accumulators == DType::i32, "tensor cores accumulate in f32 or i32");
  return accumulators == DType::i32 ? "s32" : "f32";
}

inline InlinePtx mma_sync_ptx(const target::MatrixInstruction& matrix) {
  const int c = matrix.c.value_count();
  const int a = matrix.a.value_count() / matrix.k_interleave();
  const int b = matrix.b.value_count() / matrix.k_interleave();
  const std::string accumulator = core::is_float(matrix.accumulators) ? "f" : "r";
  return {core::format("mma.sync.aligned.m{0}n{1}k{2}.row.col.{3}.{4}.{5}.{3} {{{6}}}, {{{7}}}, {{{8}}}, {{{9}}};",
                       matrix.m, matrix.n, matrix.k, ptx_accumulator_type(matrix.accumulators),
                       ptx_operand_type(matrix.operands), ptx_operand_type(matrix.b_operands()), registers(0, c),
                       registers(c, a), registers(c + a, b), registers(c + a + b, c)),
          core::format("{},{},{}", repeated("=" + accumulator, c), repeated("r", a + b), repeated(accumulator, c))};
}

/// The constraints for accumulators that are both the results and the first operands, in the same registers.
inline std::string tied_accumulators(ir::Type type) {
  std::string constraints = repeated(core::is_float(type.dtype) ? "=f" : "=r", type.lanes);
  for (int i = 0; i < type.lanes; ++i) constraints += core::format(",{}", i);
  return constraints;
}

/// One instruction for each step of K. A descriptor counts in 16 bytes, and a step moves it along the swizzled line or,
/// if the tile is transposed, down the lines.
inline InlinePtx wgmma_ptx(const ir::Instruction& product, const ir::Function& function) {
  const target::MatrixInstruction& matrix = *product.matrix;
  const int count = product.type.lanes;
  const bool adds = product.operands.size() > 2;
  const ir::Type a_type = function.body[product.operands[adds ? 1 : 0]].type;
  const bool has_fragments = a_type.dtype == DType::i32;
  const int a = adds ? 2 * count : count;
  const int words = a_type.lanes / product.k_steps;
  const auto step = [&](bool is_transposed) {
    return matrix.k * (is_transposed ? target::swizzled_line_bytes : size_of(matrix.operands)) / 16;
  };
  // Only floats can be negated, and only 16-bit tiles transposed. The other instructions have no such operands.
  std::string options = core::is_float(matrix.operands) ? ", 1, 1" : "";
  if (size_of(matrix.operands) == 2) {
    options += (has_fragments ? "" : core::format(", {:d}", product.transposes_a)) +
               core::format(", {:d}", product.transposes_b);
  }
  std::string text = "{ .reg .b64 a, b; .reg .pred adds; setp.ne.b32 adds, 1, 0;";
  for (int k = 0; k < product.k_steps; ++k) {
    if (!has_fragments) text += core::format(" add.s64 a, ${}, {};", a, k * step(product.transposes_a));
    text += core::format(" add.s64 b, ${}, {};", a + a_type.lanes, k * step(product.transposes_b));
    if (!adds && k < 2) text += core::format(" setp.ne.b32 adds, {}, 0;", k);
    text += core::format(" wgmma.mma_async.sync.aligned.m{0}n{1}k{2}.{3}.{4}.{4} {{{5}}}, {6}, b, adds{7};", matrix.m,
                         count / matrix.c.value_count() * matrix.n, matrix.k, ptx_accumulator_type(matrix.accumulators),
                         ptx_operand_type(matrix.operands), registers(0, count),
                         has_fragments ? "{" + registers(a + k * words, words) + "}" : "a", options);
  }
  return {text + " }",
          core::format("{},{},l,~{{memory}}", adds ? tied_accumulators(product.type) : repeated("=f", count),
                       has_fragments ? repeated("r", a_type.lanes) : "l")};
}

}  // namespace smelt::codegen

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
  return {core::format("mma.sync.aligned.m{0}n{1}k{2}.row.col.{3}.{4}.{4}.{3} {{{5}}}, {{{6}}}, {{{7}}}, {{{8}}};",
                       matrix.m, matrix.n, matrix.k, ptx_accumulator_type(matrix.accumulators),
                       ptx_operand_type(matrix.operands), registers(0, c), registers(c, a), registers(c + a, b),
                       registers(c + a + b, c)),
          core::format("{},{},{}", repeated("=" + accumulator, c), repeated("r", a + b), repeated(accumulator, c))};
}

/// The constraints for accumulators that are both the results and the first operands, in the same registers.
inline std::string tied_accumulators(ir::Type type) {
  std::string constraints = repeated(core::is_float(type.dtype) ? "=f" : "=r", type.lanes);
  for (int i = 0; i < type.lanes; ++i) constraints += core::format(",{}", i);
  return constraints;
}

/// One instruction for each step of K in a swizzled line. A descriptor counts in 16 bytes, and a step moves it along
/// the line or, if the tile is transposed, down the lines.
inline InlinePtx wgmma_ptx(const ir::Instruction& product) {
  const target::MatrixInstruction& matrix = *product.matrix;
  const int count = product.type.lanes;
  const std::int64_t step_bytes = matrix.k * size_of(matrix.operands);
  const auto step = [&](bool is_transposed) {
    return (is_transposed ? matrix.k * target::swizzled_line_bytes : step_bytes) / 16;
  };
  std::string text = "{ .reg .b64 a, b; .reg .pred adds; setp.ne.b32 adds, 1, 0;";
  for (int k = 0; k < target::swizzled_line_bytes / step_bytes; ++k) {
    text += core::format(" add.s64 a, ${}, {}; add.s64 b, ${}, {};", 2 * count, k * step(product.transposes_a),
                         2 * count + 1, k * step(product.transposes_b));
    text += core::format(
        " wgmma.mma_async.sync.aligned.m{0}n{1}k{2}.{3}.{4}.{4} {{{5}}}, a, b, adds, 1, 1, {6:d}, {7:d};", matrix.m,
        count / matrix.c.value_count() * matrix.n, matrix.k, ptx_accumulator_type(matrix.accumulators),
        ptx_operand_type(matrix.operands), registers(0, count), product.transposes_a, product.transposes_b);
  }
  return {text + " }", tied_accumulators(product.type) + ",l,l,~{memory}"};
}

}  // namespace smelt::codegen

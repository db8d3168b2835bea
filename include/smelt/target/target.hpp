#pragma once

#include <string>

#include "smelt/core/dtype.hpp"
#include "smelt/core/precision.hpp"
#include "smelt/target/costs.hpp"
#include "smelt/target/features.hpp"
#include "smelt/target/gpu_limits.hpp"
#include "smelt/target/matrix_instructions.hpp"

namespace smelt::target {

/// All that fusion, the schedules and the emitter know of a machine. It need not be present.
struct Target {
  std::string architecture = {};  // x86-64-v3, aarch64, sm_80
  bool is_gpu = false;
  Features features = {};
  int vector_bytes = 16;  // a register on a CPU, the widest access on a GPU
  int vector_registers = 16;
  int processors = 1;             // threads on a CPU, multiprocessors on a GPU
  int capability = 0;             // a GPU's: 80 for sm_80
  int ptx_version = 0;            // the first that had it, times ten
  std::int64_t shared_bytes = 0;  // the most that a GPU gives one block
  const CpuCosts* cpu_costs = nullptr;
  const GpuCosts* gpu_costs = nullptr;

  std::string model = {};  // of the device on which tuning results were found, if there was one
  core::Shortcuts allows = {};
  /// Whether shapes are dynamic: a function should then have the same form for other sizes, so that one serves them
  /// all.
  bool is_dynamic = false;
  /// Whether kernels that have run only on the simulator may be the default, as they are for a named architecture.
  bool takes_unproven = true;

  bool has(Feature feature) const { return features.contains({feature}); }
  int lanes(DType type) const { return vector_bytes / static_cast<int>(size_of(type)); }
  const FusionCosts& fusion_costs() const { return is_gpu ? gpu_costs->fusion : cpu_costs->fusion; }

  bool is_arm() const { return has(Feature::neon); }
  bool has_fma() const { return is_gpu || is_arm() || has(Feature::fma); }
  /// Without them, a vector that is partly masked is loaded or stored a lane at a time.
  bool has_masked_accesses() const { return has(Feature::avx2); }

  /// The architecture with its extensions, as in x86-64-v3+avxvnni.
  std::string name() const {
    std::string whole = architecture;
    for (const Extension& extension : extensions) {
      if (has(extension.feature)) whole.append("+").append(extension.name);
    }
    return whole;
  }

  /// Null if it has none.
  const MatrixInstruction* matrix_instruction(MatrixInstruction::Kind kind, DType a, DType b) const {
    if (is_gpu && kind == MatrixInstruction::Kind::dot) return nullptr;
    for (const MatrixInstruction& each : matrix_instructions) {
      if (each.kind == kind && each.operands == a && each.b_operands() == b && features.contains(each.needs))
        return &each;
    }
    return nullptr;
  }
  const MatrixInstruction* matrix_instruction(MatrixInstruction::Kind kind, DType operands) const {
    return matrix_instruction(kind, operands, operands);
  }
};

}  // namespace smelt::target

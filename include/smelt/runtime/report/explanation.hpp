#pragma once

#include <optional>
#include <string>
#include <vector>

#include "smelt/core/device.hpp"
#include "smelt/core/dtype.hpp"
#include "smelt/core/shape.hpp"
#include "smelt/runtime/tune/tuning.hpp"

namespace smelt {

/// One fused kernel.
struct KernelInfo {
  std::string family;                  ///< pointwise, window, row, column, contraction, nested or scatter.
  std::vector<std::string> operators;  ///< What it computes; empty for a plain copy.
  Shape shape;                         ///< Of its results.
  DType dtype = DType::f32;            ///< Of its first result.
  std::string schedule;                ///< For people to read; its form may change.
  int launches = 1;                    ///< More than one where a long sum is split or a weight is repacked in each run.
  std::int64_t steps = 1;              ///< How often the loops around it repeat it in each run.
  std::optional<Tuning> tuning = {};   ///< Its autotune key and its candidates, if it has any to choose from.
  std::vector<int> producers = {};     ///< The positions of the earlier kernels whose results it reads.
  std::string fusion_barrier = {};     ///< Why it is not fused into the kernels that read it, if any do. For people.
  std::vector<std::string> labels = {};  ///< The labels, modules and ONNX nodes that its work comes from.
  double flops = 0;                      ///< Its floating-point operations, in one step.
  double bytes = 0;                      ///< What it must read and write, in one step.
};

/// How expressions would run.
struct Explanation {
  Device device = Device::cpu();
  std::vector<KernelInfo> kernels;  ///< Those of each run, in order.
  int setup_launches = 0;           ///< Those that fold and repack constants, once.
};

std::string to_string(const Explanation& explanation);

}  // namespace smelt

template <>
struct fmt::formatter<smelt::Explanation> : smelt::core::ToStringFormatter {};

#ifndef SMELT_COMPILED
#include "smelt/runtime/report/explanation.ipp"
#endif

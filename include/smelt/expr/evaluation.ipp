#pragma once

#include "smelt/expr/evaluation.hpp"
#include "smelt/expr/lowering.hpp"
#include "smelt/expr/plan_cache.hpp"
#include "smelt/expr/tracing.hpp"

namespace smelt::expr {

inline std::shared_ptr<const PlanCache::Entry> find_or_build(const Recording& recording,
                                                             const runtime::Arguments& arguments) {
  if (auto known = PlanCache::instance().find(recording.key)) return known;
  const Lowering lowering(recording, arguments.outputs);
  const auto entry = std::make_shared<PlanCache::Entry>();
  runtime::Computation computation = lowering.computation();
  computation.outline = recording.outline();
  entry->executable = runtime::build(computation, arguments);
  entry->holdings = runtime::holdings(*entry->executable);
  entry->outputs = lowering.forms();
  entry->possible_seeds = lowering.possible_seeds();
  for (const core::ArrayHandle* tensor : recording.handles) {
    if ((*tensor)->constant_id != 0) entry->add_constant(*tensor);
  }
  PlanCache::instance().insert(recording.key, entry);
  return entry;
}

SMELT_INLINE void evaluate(Recording& recording, std::span<core::ArrayHandle> results) {
  recording.finish();
  require_values(recording.tensors);
  recording.check_guards();
  for (const ScalarLeaf* scalar : recording.scalars) {
    if (scalar->is_placeholder) reject_placeholder();
  }
  Call call(recording, results);
  const runtime::Arguments arguments = call.arguments();
  const Device device = runtime::device_of(arguments);
  runtime::encode_preconditions(arguments, recording.key);
  recording.key.push_back((device.is_cuda() ? recording.allows.tf32 : recording.allows.winograd) ? 1 : 0);
  recording.key.back() += recording.allows.bf16 ? 2 : 0;
  recording.key.push_back(std::int64_t{anchoring()} << 8 | static_cast<int>(tune_mode()));
  const auto plan = find_or_build(recording, arguments);
  if (draws(recording, plan->possible_seeds)) {
    refuse_single_draw(device, "eval", "keep the expression in a Lazy, and not in a Tensor");
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i] == nullptr) results[i] = runtime::allocate_result(plan->outputs[i], device);
    call.outputs[i] = results[i].get();
  }
  runtime::run(*plan->executable, arguments);
}

SMELT_INLINE Explanation explain_recording(Recording& recording, std::span<const core::ArrayHandle> results) {
  recording.finish();
  Call call(recording, results);
  return runtime::explain(Lowering(recording, call.outputs.span()).computation(), call.arguments());
}

SMELT_INLINE void warm_recording(Recording& recording, std::span<const core::ArrayHandle> results,
                                 const std::string& architecture, int processors) {
  recording.finish();
  Call call(recording, results);
  runtime::warm(Lowering(recording, call.outputs.span()).computation(), call.arguments(), architecture, processors);
}

SMELT_INLINE std::vector<std::string> emit_recording(Recording& recording, std::span<const core::ArrayHandle> results,
                                                     const std::string& architecture) {
  recording.finish();
  Call call(recording, results);
  return runtime::emit_ptx(Lowering(recording, call.outputs.span()).computation(), call.arguments(), architecture);
}

}  // namespace smelt::expr

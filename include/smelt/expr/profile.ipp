#pragma once

#include "smelt/expr/lowering.hpp"
#include "smelt/expr/profile.hpp"

namespace smelt::expr {

SMELT_INLINE Profile profile_recording(Recording& recording, std::span<const core::ArrayHandle> results,
                                       const ProfileOptions& options) {
  if (results.empty()) core::fail("profile: the list of expressions is empty");
  recording.finish();
  require_values(recording.tensors);
  for (const ScalarLeaf* scalar : recording.scalars) {
    if (scalar->is_placeholder) reject_placeholder();
  }
  Call call(recording, results);
  const Device device = runtime::device_of(call.arguments());
  const Lowering lowering(recording, call.outputs.span());
  core::Vector<core::Array> forms = lowering.forms();
  for (std::size_t i = 0; i < forms.size(); ++i) {
    forms[i].device = device;
    forms[i].strides = core::contiguous_strides(forms[i].shape);
    if (call.outputs[i] == nullptr) call.outputs[i] = &forms[i];
  }
  return runtime::profile(lowering.computation(), call.arguments(), options);
}

SMELT_INLINE Profile profile_function(const CompiledFunction& function, std::span<const Argument> arguments,
                                      const ProfileOptions& options) {
  Profile result;
  function.inspect(arguments, [&](const runtime::Computation& computation, const runtime::Arguments& bound) {
    result = runtime::profile(computation, bound, options);
  });
  return result;
}

}  // namespace smelt::expr

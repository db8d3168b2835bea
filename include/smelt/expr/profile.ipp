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
  return runtime::profile(Lowering(recording, call.outputs.span()).computation(), call.arguments(), options);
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

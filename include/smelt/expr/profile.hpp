// Where the time goes, kernel by kernel. The runs that are timed change no tensor and draw no seed.
#pragma once

#include "smelt/expr/plan.hpp"
#include "smelt/runtime/runtime.hpp"

namespace smelt {
namespace expr {

Profile profile_recording(Recording& recording, std::span<const core::ArrayHandle> results,
                          const ProfileOptions& options);
/// Without `arguments`, they are zeros.
Profile profile_function(const CompiledFunction& function, std::span<const Argument> arguments,
                         const ProfileOptions& options);

}  // namespace expr

namespace functions {

/// Times the kernels that `eval(roots...)` would run.
template <expr::Root... Roots>
  requires(sizeof...(Roots) > 0)
Profile profile(const ProfileOptions& options, const Roots&... roots) {
  expr::Recording recording;
  const auto results = expr::record_roots(recording, roots...);
  return expr::profile_recording(recording, results, options);
}

/// The same for a list of expressions or of assignments.
template <expr::Root R>
Profile profile(const ProfileOptions& options, const std::vector<R>& roots) {
  expr::Recording recording;
  const core::Vector<core::ArrayHandle> results = expr::record_list(recording, roots);
  return expr::profile_recording(recording, results, options);
}

/// Times the kernels of `plan(arguments...)`.
template <class Result, class... Arguments>
Profile profile(const ProfileOptions& options, const Plan<Result(Arguments...)>& plan,
                const std::type_identity_t<Arguments>&... arguments) {
  const expr::CompiledFunction& function = expr::PlanAccess::function(plan);
  expr::Items<expr::Argument> items(function.argument_layout(), arguments...);
  return expr::profile_function(function, items.span(), options);
}

/// The same with zeros for all its arguments.
template <class Result, class... Arguments>
  requires(sizeof...(Arguments) > 0)
Profile profile(const ProfileOptions& options, const Plan<Result(Arguments...)>& plan) {
  return expr::profile_function(expr::PlanAccess::function(plan), {}, options);
}

// Each of these, with the usual options.
template <expr::Root... Roots>
  requires(sizeof...(Roots) > 0)
Profile profile(const Roots&... roots) {
  return functions::profile(ProfileOptions{}, roots...);
}

template <expr::Root R>
Profile profile(const std::vector<R>& roots) {
  return functions::profile(ProfileOptions{}, roots);
}

template <class Signature, class... Arguments>
Profile profile(const Plan<Signature>& plan, const Arguments&... arguments) {
  return functions::profile(ProfileOptions{}, plan, arguments...);
}

}  // namespace functions
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/expr/profile.ipp"
#endif

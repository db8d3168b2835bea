// The cache on disk: listing, clearing and exporting it, and warming it for machines that are not present.
#pragma once

// clang-format off
#include "smelt/smelt.hpp"

#include "smelt/runtime/cache/contents.hpp"
#include "smelt/runtime/cache/settings.hpp"
// clang-format on

namespace smelt {

struct WarmOptions {
  /// x86-64-v2, x86-64-v3, x86-64-v4, aarch64, or a GPU's, such as sm_80.
  std::string architecture = {};
  /// The threads or multiprocessors to divide work for, or 0 for a typical number. The code runs on any number.
  int processors = 0;
};

/// Puts the code that `eval(roots...)` would need on another machine in the cache. It runs nothing, and the tensors
/// may be on any device: only their types, shapes and strides count, and which of them are constants.
template <expr::Root... Roots>
  requires(sizeof...(Roots) > 0)
void warm_cache(const WarmOptions& options, const Roots&... roots) {
  expr::Recording recording;
  const auto results = expr::record_roots(recording, roots...);
  expr::warm_recording(recording, results, options.architecture, options.processors);
}

/// The same for a list of expressions or of assignments.
template <expr::Root R>
void warm_cache(const WarmOptions& options, const std::vector<R>& roots) {
  expr::Recording recording;
  const core::Vector<core::ArrayHandle> results = expr::record_list(recording, roots);
  if (!roots.empty()) expr::warm_recording(recording, results, options.architecture, options.processors);
}

/// The same for `compile(function, examples...)`.
template <class Function, expr::PlanArgument... Examples>
  requires(!expr::Root<std::remove_cvref_t<Function>> &&
           !requires { typename std::remove_cvref_t<Function>::allocator_type; })
void warm_cache(const WarmOptions& options, Function&& function, const Examples&... examples) {
  expr::Trace trace;
  const auto returned = expr::call_traced(trace, function, examples...);
  expr::record_result(trace, returned);
  expr::warm_recording(trace.recording(), trace.results(), options.architecture, options.processors);
}

}  // namespace smelt

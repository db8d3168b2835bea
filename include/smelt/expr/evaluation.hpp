// What can be done with a recording. `results` has an entry for each root: a destination, or null for a new tensor.
#pragma once

#include "smelt/expr/recording.hpp"
#include "smelt/runtime/report/explanation.hpp"

namespace smelt::expr {

/// Runs the roots, and fills in the null results.
void evaluate(Recording& recording, std::span<core::ArrayHandle> results);

Explanation explain_recording(Recording& recording, std::span<const core::ArrayHandle> results);
void warm_recording(Recording& recording, std::span<const core::ArrayHandle> results, const std::string& architecture,
                    int processors);
std::vector<std::string> emit_recording(Recording& recording, std::span<const core::ArrayHandle> results,
                                        const std::string& architecture);

}  // namespace smelt::expr

#ifndef SMELT_COMPILED
#include "smelt/expr/evaluation.ipp"
#endif

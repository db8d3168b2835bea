// Holds what the kernels gave against the reference interpreter, which shares no fusion, schedule or code with them.
#pragma once

#include <smelt/any.hpp>

namespace smelt::command {

/// Compares `results`, in host memory, at as many positions as time allows, and returns how many those are. Throws for
/// an element that is wrong.
std::int64_t check_results(const std::vector<AnyExpression>& roots, const std::vector<AnyTensor>& results);

}  // namespace smelt::command

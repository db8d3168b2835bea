#pragma once

#include <span>

#include "kernel.hpp"

namespace ptxsim {

/// Ranks the steps so that each comes after all that lead to it, back edges aside, and a loop before its exits.
/// Lanes that run lowest rank first then meet again as early as they can, whatever the order of the text.
void rank_steps(std::span<Step> steps);

}  // namespace ptxsim

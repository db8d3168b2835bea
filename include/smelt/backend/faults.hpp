// The index fault. A kernel that checks indices is given a flag for each operator in it, and sets that to 1. All its
// threads thus store the same value, and its code does not depend on which operators the process met first.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "smelt/core/config.hpp"

namespace smelt::backend {

/// Any further operators share the last one.
inline constexpr int fault_flag_count = 128;

/// The flag of an operator, which is the same on all devices.
int fault_number(std::string_view name);

/// Throws if any of the flags is set, after clearing them.
void report_faults(std::span<std::int32_t> flags);

}  // namespace smelt::backend

#ifndef SMELT_COMPILED
#include "smelt/backend/faults.ipp"
#endif

// Gathers what ptxsimTakeReport hands out. Any thread may call these.
#pragma once

#include "execute/counter.hpp"
#include "execute/launch.hpp"

namespace ptxsim {

/// True once someone has asked for a report.
bool is_reporting();

void report_launch(const Launch& launch, const Counts& counts);
void report_call(const char* entry_point);

}  // namespace ptxsim

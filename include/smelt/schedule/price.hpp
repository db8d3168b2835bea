// What a kernel costs, for fusion to weigh against storing.
#pragma once

#include "smelt/fuse/kernel.hpp"

namespace smelt::schedule {

/// The cycles of each run of a kernel's default schedule, summed over the cores of one fixed CPU. So fusion decides
/// alike on every machine, as exports need. The buffers in `cached` never leave a core's cache.
double price_of(const fuse::Kernel& kernel, const core::Vector<int>& cached);

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/price.ipp"
#endif

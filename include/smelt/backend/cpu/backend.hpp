#pragma once

#include "smelt/backend/backend.hpp"

namespace smelt::backend::cpu {

Backend& host_backend();

}  // namespace smelt::backend::cpu

#ifndef SMELT_COMPILED
#include "smelt/backend/cpu/backend.ipp"
#endif

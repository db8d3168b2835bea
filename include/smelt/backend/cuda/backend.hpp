#pragma once

#include "smelt/backend/backend.hpp"

namespace smelt::backend::cuda {

Backend& device_backend(int index);

}  // namespace smelt::backend::cuda

#ifndef SMELT_COMPILED
#include "smelt/backend/cuda/backend.ipp"
#endif

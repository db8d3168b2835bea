#pragma once

#include "smelt/core/array.hpp"

namespace smelt::core {

/// The elements in aligned, nested brackets, then the type, shape and device.
std::string print_array(const Array& array);

}  // namespace smelt::core

#ifndef SMELT_COMPILED
#include "smelt/core/print.ipp"
#endif

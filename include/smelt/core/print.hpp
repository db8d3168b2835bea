#pragma once

#include "smelt/core/array.hpp"

namespace smelt::core {

/// The elements in aligned, nested brackets, then the type, shape and device. Given a `specification` of fmt's for a
/// double, such as ".2f", it prints each element under that.
std::string print_array(const Array& array, std::string_view specification = {});

}  // namespace smelt::core

#ifndef SMELT_COMPILED
#include "smelt/core/print.ipp"
#endif

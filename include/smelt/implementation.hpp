// Compiles the library's definitions once, for a project that does not use CMake. Include it in one source file, before
// any other of Smelt's headers, and build the project with -DSMELT_COMPILED. With -DSMELT_COMPILED_ONNX too, it also
// holds the ONNX importer.
#pragma once

#ifdef SMELT_INLINE
#error "Include smelt/implementation.hpp before Smelt's other headers, in a file without a precompiled header"
#endif

// From here on, each header includes its definitions, as in a header-only program.
#undef SMELT_COMPILED
#define SMELT_EMIT_DEFINITIONS

// clang-format off
#include "smelt/nn.hpp"
#include "smelt/any.hpp"

// No other header needs these.
#include "smelt/core/push_options.hpp"
#include "smelt/graph/interpreter.hpp"
#include "smelt/graph/sampler.hpp"
#include "smelt/core/pop_options.hpp"
// clang-format on

#ifdef SMELT_COMPILED_ONNX
#include "smelt/io/onnx.ipp"
#endif

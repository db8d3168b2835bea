#pragma once

struct CUstream_st;

namespace smelt {

/// A `CUstream` or `cudaStream_t`. Null is the default stream, and the only one that the CPU has.
using Stream = CUstream_st*;

}  // namespace smelt

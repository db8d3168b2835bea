#pragma once

#include "smelt/core/device.hpp"
#include "smelt/core/thread_scope.hpp"

struct CUstream_st;

namespace smelt {

/// A `CUstream` or `cudaStream_t`. Null is the default stream, and the only one that the CPU has.
using Stream = CUstream_st*;

/// While it lives, all that this thread asks of `device` goes to `stream`. Scopes nest, and the CPU ignores them.
class StreamScope : public core::ThreadScope<StreamScope> {
 public:
  [[nodiscard]] StreamScope(Device device, Stream stream) : device_(device), stream_(stream) {}

  /// The stream of this thread's innermost scope for `device`, or else null.
  static Stream current(Device device) {
    const StreamScope* scope = innermost();
    while (scope != nullptr && scope->device_ != device) scope = scope->outer();
    return scope != nullptr ? scope->stream_ : nullptr;
  }

 private:
  Device device_;
  Stream stream_;
};

}  // namespace smelt

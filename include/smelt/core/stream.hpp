#pragma once

#include "smelt/core/device.hpp"

struct CUstream_st;

namespace smelt {

/// A `CUstream` or `cudaStream_t`. Null is the default stream, and the only one that the CPU has.
using Stream = CUstream_st*;

/// While it lives, all that this thread asks of `device` goes to `stream`. Scopes nest, and the CPU ignores them.
class StreamScope {
 public:
  [[nodiscard]] StreamScope(Device device, Stream stream) : device_(device), stream_(stream), outer_(innermost_) {
    innermost_ = this;
  }
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope() {
    // A scope that is a member of something may end before one that began later.
    StreamScope** link = &innermost_;
    while (*link != nullptr && *link != this) link = &(*link)->outer_;
    if (*link == this) *link = outer_;
  }

  /// The stream of this thread's innermost scope for `device`, or else null.
  static Stream current(Device device) {
    const StreamScope* scope = innermost_;
    while (scope != nullptr && scope->device_ != device) scope = scope->outer_;
    return scope != nullptr ? scope->stream_ : nullptr;
  }

 private:
  static inline thread_local StreamScope* innermost_ = nullptr;

  Device device_;
  Stream stream_;
  StreamScope* outer_;
};

}  // namespace smelt

// A GPU's primary context, which the CUDA runtime shares, and the scopes in which Smelt calls the driver.
#pragma once

#include <memory>

#include "smelt/backend/cuda/driver.hpp"
#include "smelt/core/stream.hpp"

namespace smelt::backend::cuda {

using Event = std::unique_ptr<void, int (*)(void*)>;

struct Context {
  /// The context must be current, as it must for the next.
  Event record_event(Stream stream, unsigned flags = Driver::event_without_timing) const {
    void* event = nullptr;
    api.check(api.cuEventCreate(&event, flags), "creating an event");
    Event owned(event, api.cuEventDestroy_v2);
    api.check(api.cuEventRecord(event, stream), "recording an event");
    return owned;
  }

  void wait(Stream stream, void* event) const {
    api.check(api.cuStreamWaitEvent(stream, event, 0), "making one stream wait for another");
  }

  const Driver& api;
  Device device;
  void* handle = nullptr;
};

/// Makes a context this thread's for a scope, and then leaves the application its own again. A thread that had none
/// keeps the first device's, which is what the CUDA runtime would give it, so that later scopes have nothing to do.
class Current {
 public:
  explicit Current(const Context& context) : api_(context.api) {
    void* before = nullptr;
    api_.check(api_.cuCtxGetCurrent(&before), "entering the device's context");
    if (before == context.handle) return;
    api_.check(api_.cuCtxPushCurrent_v2(context.handle), "entering the device's context");
    must_pop_ = before != nullptr || context.device.index() != 0;
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    void* popped = nullptr;
    if (must_pop_) api_.cuCtxPopCurrent_v2(&popped);
  }

 private:
  const Driver& api_;
  bool must_pop_ = false;
};

/// The same, for calls that allocate, free, load or wait. Without it they would invalidate a capture, even one that
/// another thread has begun on another stream.
class Relaxed {
 public:
  explicit Relaxed(const Context& context) : current_(context), api_(context.api) {
    api_.check(api_.cuThreadExchangeStreamCaptureMode(&mode_), "setting the thread's capture mode");
  }
  Relaxed(const Relaxed&) = delete;
  Relaxed& operator=(const Relaxed&) = delete;
  ~Relaxed() { api_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  Current current_;
  const Driver& api_;
  int mode_ = Driver::capture_mode_relaxed;
};

}  // namespace smelt::backend::cuda

#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/core/stream.hpp"

namespace smelt {

/// Waits until everything that was queued on the thread's current stream for the device has finished.
/// Like a read from the device, it throws if a kernel has met an index out of range since the last such error.
void synchronize(Device device);

namespace backend {

class Backend;

/// Starts a device's backend on first need. It is never destroyed, since tensors may outlive `main`.
Backend& backend_of(Device device);

}  // namespace backend
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/backend/devices.ipp"
#endif

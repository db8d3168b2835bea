#pragma once

#include "smelt/core/buffer.hpp"

namespace smelt {

/// Waits until everything that was queued on the device's default stream has finished.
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

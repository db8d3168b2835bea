#pragma once

#include "smelt/core/array.hpp"
#include "smelt/core/stream.hpp"

namespace smelt {

/// Waits until everything that was queued on the thread's current stream for the device has finished.
/// It throws if an evaluation of this thread has met an index out of range, and no error has said so yet.
void synchronize(Device device);

namespace backend {

class Backend;

/// Starts a device's backend on first need. It is never destroyed, since tensors may outlive `main`.
Backend& backend_of(Device device);

/// Makes `stream` wait for Smelt's work on the array, and Smelt's later work on it wait for what `stream` has so far.
void order_on(Stream stream, const core::Array& array);
/// Makes `stream` wait for what the device's current stream has so far.
void follow_current(Stream stream, Device device);

}  // namespace backend
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/backend/devices.ipp"
#endif

// Putting work on a stream, and what a capture forbids.
#pragma once

#include "driver/state.hpp"

namespace ptxsim {

/// The null stream, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD belong to whichever context is current.
Stream& stream_of(CUstream handle);
bool is_legacy(const Stream& stream);

/// Runs the operation and checks its accesses against those of other streams, or else adds it to the stream's capture.
void enqueue(Stream& stream, Operation operation);

/// Makes the host wait for the stream.
void finish(Stream& stream);

/// Throws `code`, and leaves the capture unable to give a graph.
[[noreturn]] void invalidate(Capture& capture, CUresult code, const std::string& reason);

/// A capture on a blocking stream of the context, which makes its legacy stream unusable.
Capture* blocking_capture(const Context& context);

/// For the calls that the capture modes forbid, because a graph would not repeat them.
void refuse_if_unsafe(std::string_view what);

}  // namespace ptxsim

// Streams and events.
#include "driver/streams.hpp"

#include <algorithm>

#include "driver/pinned.hpp"

namespace ptxsim {
namespace {

constexpr std::uintptr_t per_thread_handle = 2;

Stream& default_stream(Context& context, U64 thread) {
  const auto [entry, is_new] = context.default_streams.try_emplace(thread);
  if (is_new) entry->second = {.id = ++driver().last_id, .context = &context};
  return entry->second;
}

/// Orders the stream's next operation after all that it implicitly waits for, and counts it.
void step(Stream& stream) {
  Context& context = *stream.context;
  if (Capture* capture = blocking_capture(context); capture != nullptr && is_legacy(stream)) {
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
               "the legacy stream was used while a blocking one captures");
  }
  stream.clock.join(driver().host);
  if (stream.is_blocking)
    stream.clock.join(is_legacy(stream) ? context.blocking_work : default_stream(context, 0).clock);
  stream.clock.advance(stream.id);
  if (stream.is_blocking) context.blocking_work.join(stream.clock);
  context.all_work.join(stream.clock);
}

Capture& intact(Capture& capture) {
  if (!capture.flaw.empty()) fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture is invalid: {}", capture.flaw);
  return capture;
}

Event& event_of(CUevent handle) {
  owner_of(&Context::events, handle);
  return *handle;
}

void finish(Event& event) {
  if (event.capture) invalidate(*event.capture, CUDA_ERROR_CAPTURED_EVENT, "the host waited for a captured event");
  refuse_if_unsafe("waiting for an event");
  host_waits_for(event.clock);
}

/// The stream joins the event's capture.
void wait_in_capture(Stream& stream, const Event& event) {
  Capture& capture = intact(*event.capture);
  if (capture.streams.empty()) fail(CUDA_ERROR_INVALID_VALUE, "the event was recorded in a capture that has ended");
  if (is_legacy(stream)) {
    invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream waited for a captured event");
  }
  if (stream.capture && stream.capture != event.capture) {
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "it waited for an event of another capture");
  }
  if (!stream.capture) capture.streams.push_back(&stream);
  stream.capture = event.capture;
  stream.captured.join(event.clock);
}

void measure(float* milliseconds, CUevent start, CUevent end) {
  const auto time_of = [](const Event& event) {
    if (!event.is_timed || !event.recorded_at) fail(CUDA_ERROR_INVALID_HANDLE, "an event has recorded no time");
    return *event.recorded_at;
  };
  const auto elapsed = time_of(event_of(end)) - time_of(event_of(start));
  if (!driver().host.covers(start->clock) || !driver().host.covers(end->clock)) {
    fail(CUDA_ERROR_NOT_READY, "the host has not waited for both events");
  }
  *not_null(milliseconds) = std::chrono::duration<float, std::milli>(elapsed).count();
}

}  // namespace

Stream& stream_of(CUstream handle) {
  const auto number = reinterpret_cast<std::uintptr_t>(handle);
  if (number <= per_thread_handle) return default_stream(current(), number == per_thread_handle ? this_thread().id : 0);
  owner_of(&Context::streams, handle);
  return *handle;
}

bool is_legacy(const Stream& stream) { return &stream == &default_stream(*stream.context, 0); }

void enqueue(Stream& stream, Operation operation) {
  if (stream.capture) {
    intact(*stream.capture).graph->operations.push_back(std::move(operation));
    return stream.captured.advance(stream.id);
  }
  step(stream);
  for (const Touch& touch : operation.run()) driver().history.add(touch, operation.name, stream.id, stream.clock);
}

void finish(Stream& stream) {
  if (stream.capture) {
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the host waited for a stream that captures");
  }
  // A blocking stream with nothing queued does not wait for the legacy one.
  if (is_legacy(stream)) step(stream);
  refuse_if_unsafe("waiting for a stream");
  host_waits_for(stream.clock);
}

CUresult cuCtxSynchronize() {
  return guarded([] {
    Context& context = current();
    for (const auto& capture : driver().captures) {
      if (capture->streams[0]->context == &context) finish(*capture->streams[0]);
    }
    host_waits_for(context.all_work);
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return guarded([&] {
    if (flags > CU_STREAM_NON_BLOCKING) fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0 or CU_STREAM_NON_BLOCKING");
    Context& context = current();
    not_null(stream);
    // A driver may give a destroyed stream's handle to the next, and this one always does.
    *stream =
        driver().spare_stream ? context.streams.adopt(std::move(driver().spare_stream)) : context.streams.create();
    **stream = {.id = ++driver().last_id, .context = &context, .is_blocking = flags == 0};
  });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return guarded([&] {
    Context& context = owner_of(&Context::streams, stream);
    if (stream->capture) invalidate(*stream->capture, CUDA_ERROR_ILLEGAL_STATE, "a stream was destroyed in a capture");
    driver().spare_stream = context.streams.destroy(stream);
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return guarded([&] { *not_null(context) = stream_of(stream).context; });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return guarded([&] { finish(stream_of(stream)); });
}

CUresult cuStreamQuery(CUstream stream) {
  return guarded([&] { finish(stream_of(stream)); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return guarded([&] {
    if (flags != 0) fail(CUDA_ERROR_NOT_SUPPORTED, "external events are not simulated");
    Stream& waiter = stream_of(stream);
    if (event_of(event).capture) return wait_in_capture(waiter, *event);
    if (waiter.capture) {
      invalidate(*waiter.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "it waited for an event from outside");
    }
    waiter.clock.join(event->clock);
    step(waiter);
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return guarded(
      [&] { *not_null(event) = current().events.create(Event{.is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0}); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return guarded([&] {
    Stream& source = stream_of(stream);
    if (source.context != &owner_of(&Context::events, event)) {
      fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream are of different contexts");
    }
    if (source.capture) {
      intact(*source.capture);
      *event = {event->is_timed, std::nullopt, source.captured, source.capture};
    } else {
      step(source);
      *event = {event->is_timed, std::chrono::steady_clock::now(), source.clock};
    }
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return guarded([&] { finish(event_of(event)); });
}

CUresult cuEventQuery(CUevent event) {
  return guarded([&] { finish(event_of(event)); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return guarded([&] { measure(milliseconds, start, end); });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return guarded([&] { measure(milliseconds, start, end); });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return guarded([&] { owner_of(&Context::events, event).events.destroy(event); });
}

}  // namespace ptxsim

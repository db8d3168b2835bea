// Stream capture, the graphs that it makes, and the user objects that they own.
#include <algorithm>

#include "driver/streams.hpp"

namespace ptxsim {
namespace {

template <class Object>
Object& among(const Handles<Object>& objects, Object* handle) {
  settings();
  if (!objects.contains(handle)) fail(CUDA_ERROR_INVALID_VALUE, "the handle is stale, or was never valid");
  return *handle;
}

CUstreamCaptureMode valid_mode(CUstreamCaptureMode mode) {
  if (mode > CU_STREAM_CAPTURE_MODE_RELAXED) fail(CUDA_ERROR_INVALID_VALUE, "there is no such capture mode");
  return mode;
}

CUstreamCaptureStatus status_of(const Stream& stream) {
  if (is_legacy(stream) && blocking_capture(*stream.context) != nullptr) {
    fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream is unusable while a blocking one captures");
  }
  if (!stream.capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->flaw.empty() ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_INVALIDATED;
}

template <class T>
void give(T* destination, std::type_identity_t<T> value) {
  if (destination != nullptr) *destination = value;
}

void drop_references(UserObject& object, unsigned count) {
  if (count > object.client_references)
    fail(CUDA_ERROR_INVALID_VALUE, "the caller has fewer than {} references", count);
  object.client_references -= count;
  if (object.client_references == 0) driver().user_objects.destroy(&object);
}

}  // namespace

void invalidate(Capture& capture, CUresult code, const std::string& reason) {
  if (capture.flaw.empty()) capture.flaw = reason;
  fail(code, "the capture is invalid: {}", reason);
}

Capture* blocking_capture(const Context& context) {
  const auto blocks = [&](const Stream* stream) { return stream->context == &context && stream->is_blocking; };
  for (const auto& capture : driver().captures) {
    if (std::ranges::any_of(capture->streams, blocks)) return capture.get();
  }
  return nullptr;
}

void refuse_if_unsafe(std::string_view what) {
  const ThreadState& thread = this_thread();
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (const auto& capture : driver().captures) {
    const bool forbids = capture->thread == thread.id ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                                                      : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                                            thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (forbids) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, fmt::format("its mode forbids {}", what));
  }
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return guarded([&] {
    settings();
    *mode = std::exchange(this_thread().capture_mode, valid_mode(*not_null(mode)));
  });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return guarded([&] {
    Stream& origin = stream_of(stream);
    if (is_legacy(origin)) fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
    if (origin.capture) fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
    origin.capture = std::make_shared<Capture>(
        Capture{++driver().last_id, valid_mode(mode), this_thread().id, driver().graphs.create(), {&origin}});
    driver().captures.push_back(origin.capture);
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return guarded([&] {
    *not_null(graph) = nullptr;
    const Stream& origin = stream_of(stream);
    const std::shared_ptr<Capture> capture = origin.capture;
    if (!capture) fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (capture->streams[0] != &origin) {
      invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "it was ended on a stream that did not begin it");
    }
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != this_thread().id) {
      fail(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    }
    const bool is_joined = std::ranges::all_of(
        capture->streams, [&](const Stream* branch) { return origin.captured.covers(branch->captured); });
    for (Stream* member : std::exchange(capture->streams, {})) {
      member->capture.reset();
      member->captured = {};
    }
    std::erase(driver().captures, capture);
    std::unique_ptr<Graph> made = driver().graphs.destroy(capture->graph);
    if (!capture->flaw.empty()) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, capture->flaw);
    if (!is_joined) fail(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a stream that joined the capture was not waited for");
    *graph = driver().graphs.adopt(std::move(made));
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return guarded([&] { *not_null(status) = status_of(stream_of(stream)); });
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, unsigned long* id, CUgraph* graph,
                                   const CUgraphNode** dependencies, std::size_t* dependency_count) {
  return guarded([&] {
    if (dependencies != nullptr || dependency_count != nullptr)
      fail(CUDA_ERROR_NOT_SUPPORTED, "nodes are not simulated");
    const Stream& source = stream_of(stream);
    *not_null(status) = status_of(source);
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    give(id, source.capture->id);
    give(graph, source.capture->graph);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return guarded([&] {
    if (flags != 0) fail(CUDA_ERROR_NOT_SUPPORTED, "flags of instantiation are not simulated");
    *not_null(executable) = driver().executable_graphs.create(GraphExec{among(driver().graphs, graph)});
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return guarded([&] {
    const Graph& graph = among(driver().executable_graphs, executable);
    Stream& target = stream_of(stream);
    if (target.capture)
      invalidate(*target.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph was launched in it");
    for (const Operation& operation : graph.operations) enqueue(target, operation);
    driver().flights.push_back({target.clock, graph.user_objects});
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return guarded([&] { driver().executable_graphs.destroy(&among(driver().executable_graphs, executable)); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return guarded([&] {
    if (std::ranges::any_of(driver().captures, [&](const auto& capture) { return capture->graph == graph; })) {
      fail(CUDA_ERROR_ILLEGAL_STATE, "the graph is still being captured");
    }
    driver().graphs.destroy(&among(driver().graphs, graph));
  });
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destructor, unsigned references,
                            unsigned flags) {
  return guarded([&] {
    settings();
    not_null(object);
    if (destructor == nullptr || references == 0 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) {
      fail(CUDA_ERROR_INVALID_VALUE, "a user object needs a destructor, a reference and NO_DESTRUCTOR_SYNC");
    }
    const auto schedule = [destructor](void* pointer) { driver().due_destructors.emplace_back(destructor, pointer); };
    *object = driver().user_objects.create(UserObject{references, std::shared_ptr<void>(data, schedule)});
  });
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  return guarded([&] { drop_references(among(driver().user_objects, object), count); });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
  return guarded([&] {
    if (count == 0 || flags > CU_GRAPH_USER_OBJECT_MOVE) fail(CUDA_ERROR_INVALID_VALUE, "the count or a flag is wrong");
    among(driver().graphs, graph).user_objects.push_back(among(driver().user_objects, object).life);
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) drop_references(*object, count);
  });
}

}  // namespace ptxsim

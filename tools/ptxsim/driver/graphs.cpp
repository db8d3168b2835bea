// Stream capture, the graphs that it makes or that are built by node, and the user objects that they own.
#include <algorithm>

#include "driver/kernels.hpp"
#include "driver/streams.hpp"

namespace ptxsim {

/// Nodes run in the order in which they were added, so each must depend on the one before.
struct GraphNode {
  Graph* graph;
  std::size_t position;
  bool has_edge = false;
};

namespace {

struct NodeTable {
  Handles<GraphNode> nodes;
  std::map<Graph*, std::vector<GraphNode*>> members;
  std::map<GraphExec*, Graph*> origins;  ///< Null once the graph is destroyed.
};

NodeTable& node_table() {
  static auto* const table = new NodeTable;
  return *table;
}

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

void add_edge(Graph& graph, CUgraphNode from, CUgraphNode to, const CUgraphEdgeData& edge) {
  if (among(node_table().nodes, from).graph != &graph || among(node_table().nodes, to).graph != &graph) {
    fail(CUDA_ERROR_INVALID_VALUE, "a node is of another graph");
  }
  if (from->position + 1 != to->position) fail(CUDA_ERROR_NOT_SUPPORTED, "only chains of nodes are simulated");
  if (to->has_edge) fail(CUDA_ERROR_INVALID_VALUE, "the edge exists already");
  const bool is_programmatic = edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  if (edge.from_port != (is_programmatic ? CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC : 0) || edge.to_port != 0) {
    fail(CUDA_ERROR_INVALID_VALUE, "the edge's ports do not suit its type");
  }
  if (is_programmatic && (settings().architecture.number < 90 || settings().driver_version < 12030)) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "a programmatic edge needs sm_90 and CUDA 12.3");
  }
  to->has_edge = true;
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

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return guarded([&] {
    settings();
    if (flags != 0) fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    *not_null(graph) = driver().graphs.create();
  });
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, std::size_t count,
                                 const CUDA_KERNEL_NODE_PARAMS* call) {
  return guarded([&] {
    not_null(node);
    std::vector<Operation>& operations = among(driver().graphs, graph).operations;
    operations.push_back(kernel_operation(*not_null(call)));
    *node = node_table().nodes.create(GraphNode{graph, operations.size() - 1});
    node_table().members[graph].push_back(*node);
    for (std::size_t i = 0; i < count; ++i) add_edge(*graph, not_null(dependencies)[i], *node, {});
  });
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* edges, std::size_t count) {
  return guarded([&] {
    for (std::size_t i = 0; i < count; ++i) {
      add_edge(among(driver().graphs, graph), not_null(from)[i], not_null(to)[i],
               edges != nullptr ? edges[i] : CUgraphEdgeData{});
    }
  });
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS* call) {
  return guarded([&] {
    std::vector<Operation>& operations = among(driver().executable_graphs, executable).operations;
    if (among(node_table().nodes, node).graph != node_table().origins[executable] ||
        node->position >= operations.size()) {
      fail(CUDA_ERROR_INVALID_VALUE, "the executable graph was not made from that node");
    }
    operations[node->position] = kernel_operation(*not_null(call));
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return guarded([&] {
    if (flags != 0) fail(CUDA_ERROR_NOT_SUPPORTED, "flags of instantiation are not simulated");
    for (const GraphNode* node : node_table().members[&among(driver().graphs, graph)]) {
      if (node->position > 0 && !node->has_edge) fail(CUDA_ERROR_NOT_SUPPORTED, "only chains of nodes are simulated");
    }
    *not_null(executable) = driver().executable_graphs.create(GraphExec{*graph});
    node_table().origins[*executable] = graph;
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return guarded([&] {
    const Graph& graph = among(driver().executable_graphs, executable);
    Stream& target = stream_of(stream);
    if (target.capture)
      invalidate(*target.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph was launched in it");
    for (const Operation& operation : graph.operations) enqueue(target, operation);
    if (!graph.user_objects.empty()) driver().flights.push_back({target.clock, graph.user_objects});
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return guarded([&] {
    driver().executable_graphs.destroy(&among(driver().executable_graphs, executable));
    node_table().origins.erase(executable);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return guarded([&] {
    if (std::ranges::any_of(driver().captures, [&](const auto& capture) { return capture->graph == graph; })) {
      fail(CUDA_ERROR_ILLEGAL_STATE, "the graph is still being captured");
    }
    driver().graphs.destroy(&among(driver().graphs, graph));
    for (GraphNode* node : node_table().members[graph]) node_table().nodes.destroy(node);
    node_table().members.erase(graph);
    for (auto& [executable, origin] : node_table().origins) {
      if (origin == graph) origin = nullptr;
    }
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

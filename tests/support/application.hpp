// The Driver API, for tests that play a CUDA application.
#pragma once

#include <smelt/core/shared_library.hpp>
#include <smelt/smelt.hpp>

namespace application {

inline const smelt::core::SharedLibrary& library() {
  static const smelt::core::SharedLibrary opened(
      smelt::core::environment("SMELT_CUDA_DRIVER").value_or("libcuda.so.1"));
  return opened;
}

template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  int (*function)(Arguments...) = nullptr;
  library().bind(function, name, "a CUDA driver");
  if (const int status = function(arguments...); status != 0) smelt::core::fail("{} returned {}", name, status);
}

inline bool is_simulated() { return library().find("ptxsimTakeReport") != nullptr; }

inline smelt::Stream make_stream(unsigned flags = 1) {
  smelt::Stream stream = nullptr;
  cuda("cuStreamCreate", &stream, flags);
  return stream;
}

/// What the stream is given during `work`, as a graph.
class Graph {
 public:
  template <class Work>
  Graph(smelt::Stream stream, const Work& work) {
    constexpr int global_mode = 0;
    void* graph = nullptr;
    cuda("cuStreamBeginCapture_v2", stream, global_mode);
    work();
    cuda("cuStreamEndCapture", stream, &graph);
    cuda("cuGraphInstantiateWithFlags", &executable_, graph, 0ULL);
    cuda("cuGraphDestroy", graph);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { cuda("cuGraphExecDestroy", executable_); }

  void launch(smelt::Stream stream) const { cuda("cuGraphLaunch", executable_, stream); }

 private:
  void* executable_ = nullptr;
};

}  // namespace application

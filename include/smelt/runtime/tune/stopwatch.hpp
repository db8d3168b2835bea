// Times several runs of an executable on the same arguments. A GPU takes them as one graph, since a short kernel would
// otherwise be timed at the rate at which the host launches it.
#pragma once

#include "smelt/runtime/plan/executable.hpp"
#include "smelt/runtime/stats.hpp"

namespace smelt::runtime {

class Executable::Stopwatch {
 public:
  /// It holds none of these. The arguments are not ordered with other streams' work.
  Stopwatch(const Executable& executable, std::span<std::byte* const> supplied, std::span<const core::Number> scalars,
            int runs)
      : executable_(executable), supplied_(supplied), scalars_(scalars), runs_(runs) {}

  /// What one run takes the device.
  double seconds() {
    backend::Backend& backend = executable_.backend_;
    double seconds = 0;
    if (executable_.can_replay()) {
      executable_.submit({}, {backend, {}}, executable_.commands_.workspace_bytes, [&](backend::Queue queue) {
        if (ready_graph(queue.workspace)) seconds = time_graph(queue.stream);
      });
    }
    if (graph_ == nullptr) {
      seconds = backend.time([&] {
        for (int run = 0; run < runs_; ++run) executable_.run(supplied_, scalars_);
      });
    }
    return seconds / runs_;
  }

 private:
  bool ready_graph(std::byte* workspace) {
    const auto launches = [&](backend::LaunchVisitor visitor) {
      for (int run = 0; run < runs_; ++run) {
        executable_.launch_all(
            {.supplied = supplied_, .scalars = scalars_, .workspace = workspace, .visitor = &visitor});
      }
    };
    if (graph_ == nullptr) {
      graph_ = executable_.backend_.make_graph(launches);
    } else {
      graph_->update(launches);
    }
    return graph_ != nullptr;
  }

  double time_graph(Stream stream) {
    const auto launch = [&] {
      graph_->launch(stream);
      counters.kernels_launched += runs_ * executable_.launches_;
    };
    // The kernel is short. While a launch that is not timed runs, the host queues the one that is.
    if (runs_ > 1) launch();
    return executable_.backend_.time(launch);
  }

  const Executable& executable_;
  std::span<std::byte* const> supplied_;
  std::span<const core::Number> scalars_;
  int runs_;
  std::unique_ptr<backend::LaunchGraph> graph_;
};

}  // namespace smelt::runtime

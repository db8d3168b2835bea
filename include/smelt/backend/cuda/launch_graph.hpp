// A chain of launches as a CUDA graph. It is built node by node and not captured, because a capture would make any
// other thread's wait for the device fail.
#pragma once

#include "smelt/backend/cuda/context.hpp"
#include "smelt/backend/cuda/kernel_launch.hpp"
#include "smelt/core/mutex.hpp"

namespace smelt::backend::cuda {

/// Graphs that have been dropped. A plan may die at exit or in a child of fork, where the driver must not be called, so
/// they are destroyed at the next call that may be slow.
class DroppedGraphs {
 public:
  struct Handles {
    void* graph = nullptr;  // it stays, since its nodes name those of the executable
    void* executable = nullptr;
    Handles* next = nullptr;
  };

  void add(std::unique_ptr<Handles> handles) noexcept {
    const std::lock_guard lock(mutex_);
    handles->next = first_;
    first_ = handles.release();
  }

  /// The driver lets queued launches finish.
  void destroy(const Context& context) {
    const std::lock_guard lock(mutex_);
    if (first_ == nullptr) return;
    const Relaxed relaxed(context);
    while (first_ != nullptr) {
      const std::unique_ptr<Handles> handles(std::exchange(first_, first_->next));
      if (handles->executable != nullptr) context.api.cuGraphExecDestroy(handles->executable);
      if (handles->graph != nullptr) context.api.cuGraphDestroy(handles->graph);
    }
  }

 private:
  core::Mutex mutex_;
  Handles* first_ = nullptr;
};

class KernelGraph final : public LaunchGraph {
 public:
  /// With `has_programmatic_edges`, a kernel that starts early may overlap the one before it.
  KernelGraph(const Context& context, DroppedGraphs& dropped, bool has_programmatic_edges)
      : context_(context), dropped_(dropped), has_programmatic_edges_(has_programmatic_edges) {}
  KernelGraph(const KernelGraph&) = delete;
  KernelGraph& operator=(const KernelGraph&) = delete;
  ~KernelGraph() override { dropped_.add(std::move(handles_)); }

  void build(Launches launches) {
    const Relaxed relaxed(context_);
    api_.check(api_.cuGraphCreate(&handles_->graph, 0), "creating a graph");
    launches([&](Entry entry, const Grid& grid, std::span<std::uint64_t> arguments) { add(entry, grid, arguments); });
    api_.check(api_.cuGraphInstantiateWithFlags(&handles_->executable, handles_->graph, 0), "instantiating a graph");
  }

  void update(Launches launches) override {
    void* const* node = nodes_.begin();
    std::uint64_t* known = arguments_.begin();
    launches([&](Entry entry, const Grid& grid, std::span<std::uint64_t> arguments) {
      if (!std::equal(arguments.begin(), arguments.end(), known)) {
        KernelLaunch launch(api_, entry, grid, arguments);
        const Driver::KernelNode parameters = launch.as_node();
        api_.check(api_.cuGraphExecKernelNodeSetParams_v2(handles_->executable, *node, &parameters),
                   "updating a graph");
        std::copy(arguments.begin(), arguments.end(), known);
      }
      known += arguments.size();
      ++node;
    });
  }

  void launch(Stream stream) override {
    api_.check(api_.cuGraphLaunch(handles_->executable, stream), "launching a graph");
  }

 private:
  void add(Entry entry, const Grid& grid, std::span<std::uint64_t> arguments) {
    KernelLaunch launch(api_, entry, grid, arguments);
    const Driver::KernelNode parameters = launch.as_node();
    void* const previous = nodes_.empty() ? nullptr : nodes_.back();
    const bool overlaps = previous != nullptr && grid.starts_early && has_programmatic_edges_;
    const bool follows = previous != nullptr && !overlaps;
    void* node = nullptr;
    api_.check(api_.cuGraphAddKernelNode_v2(&node, handles_->graph, follows ? &previous : nullptr, follows ? 1 : 0,
                                            &parameters),
               "adding a kernel to a graph");
    if (overlaps) {
      const Driver::GraphEdge edge{.from_port = Driver::port_programmatic, .type = Driver::dependency_programmatic};
      api_.check(api_.cuGraphAddDependencies_v2(handles_->graph, &previous, &node, &edge, 1),
                 "adding a programmatic edge to a graph");
    }
    nodes_.push_back(node);
    arguments_.insert(arguments_.end(), arguments.begin(), arguments.end());
  }

  const Context& context_;
  const Driver& api_ = context_.api;
  DroppedGraphs& dropped_;
  bool has_programmatic_edges_;
  std::unique_ptr<DroppedGraphs::Handles> handles_ = std::make_unique<DroppedGraphs::Handles>();
  core::Vector<void*> nodes_;
  core::Vector<std::uint64_t> arguments_;  // of all the nodes, as the executable has them
};

}  // namespace smelt::backend::cuda

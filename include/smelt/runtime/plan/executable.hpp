// Scheduled kernels, loaded on a device, with a place for every buffer between them.
#pragma once

#include "smelt/backend/backend.hpp"
#include "smelt/backend/guards.hpp"
#include "smelt/core/number.hpp"
#include "smelt/fuse/loops.hpp"
#include "smelt/runtime/cache/constant_cache.hpp"
#include "smelt/runtime/cache/kernel_cache.hpp"
#include "smelt/runtime/plan/replay.hpp"
#include "smelt/runtime/runtime.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

Functions functions_of(const core::Vector<schedule::Lowered>& kernels);

inline std::int64_t bytes_of(const fuse::Parameter& parameter) {
  return (parameter.offsets.high + 1) * size_of(parameter.dtype);
}

class Executable {
 public:
  /// Buffers 0, 1, ... of the kernels are `supplied`. Work that depends on constants alone is done here, once. Given
  /// the `inputs` that are supplied, it is not done at all if another executable has its result.
  Executable(Device device, const target::Target& target, const core::Vector<schedule::Lowered>& kernels,
             std::span<std::byte* const> supplied, std::span<const core::Array* const> inputs,
             core::Vector<fuse::Repetition> loops, core::Vector<fuse::HostCall> host_calls);
  Executable(Device device, const core::Vector<schedule::Lowered>& kernels, std::span<std::byte* const> supplied)
      : Executable(device, target_of(device), kernels, supplied, {}, {}, {}) {}

  core::Vector<Holding> holdings() const;

  std::int64_t workspace_bytes() const { return workspace_bytes_; }

  Device device() const { return device_; }

  /// Those of the supplied buffers that a run reads or writes, which folded constants are not.
  const core::Vector<int>& used_arguments() const { return used_arguments_; }

  /// Queues the kernels on the current stream. `uses` and `flow` are the blocks and the tensors behind `supplied`,
  /// which only a GPU needs. Without a workspace, one is borrowed from the device's pool. Threads may run at once. A
  /// GPU that has run them before replays them as a graph.
  void run(std::span<std::byte* const> supplied, std::span<const core::Number> scalars,
           std::span<const backend::Use> uses = {}, std::byte* workspace = nullptr,
           const backend::Flow& flow = {}) const;

  class Stopwatch;
  class StepTimer;

 private:
  struct Place {
    enum class Kind { unplaced, supplied, kept, workspace, guarded, fault_flag, moving, tile };

    Kind kind = Kind::unplaced;
    // In `supplied`, `kept_`, the workspace, a frame's `guarded`, the fault flags, `moving` or a thread's scratch.
    std::int64_t position = 0;
    std::int64_t tile_bytes = 0;
  };

  /// A launch, a host call, a loop or a chain. The lists of the last two hold all that their bodies' do, and what a
  /// loop's moving buffers lie in. A chain's tasks are its tiles.
  struct Step {
    const Code* code = nullptr;
    backend::Grid grid = {};
    core::Vector<int> buffers = {};
    core::Vector<int> scalars = {};
    core::Vector<DType> scalar_types = {};
    core::Vector<core::Number> sizes = {};  // the arguments after `scalars`
    core::Vector<int> written = {};         // those of `buffers` that it writes
    int host_call = -1;
    int loop = -1;
    core::Vector<Step> body = {};
    std::int64_t tile_bytes = 0;  // what passes along a chain, at the start of a thread's scratch
    int kernel = -1;              // that a launch is of
  };

  /// What one run works on.
  struct Frame {
    std::span<std::byte* const> supplied = {};
    std::span<const core::Number> scalars = {};
    Stream stream = nullptr;
    std::byte* workspace = nullptr;
    core::Number* step_numbers = nullptr;  // for each loop, in the step that it is in
    std::byte** moving = nullptr;          // and the addresses of its moving buffers
    std::int64_t tile = 0;                 // of a chain, with the scratch of the thread that took it
    std::byte* scratch = nullptr;
    core::FaultFlags* fault_flags = nullptr;
    const backend::SeparateBuffers* guarded = nullptr;
    const backend::LaunchVisitor* visitor = nullptr;  // which then gets the launches in place of the device
    // If set, it is handed each step that is no loop, to launch as it sees fit.
    const core::FunctionRef<void(const Step&, Frame)>* interceptor = nullptr;
  };

  class Builder;
  class Setup;

  std::byte* address_of(int buffer, const Frame& frame) const;
  void pass_arguments(const Step& step, const Frame& frame, std::span<std::uint64_t> arguments) const;
  void launch_chain(const Step& chain, const Frame& frame) const;
  void launch(const Step& step, const Frame& frame) const;
  void call_host(const fuse::HostCall& call, const Frame& frame) const;
  void repeat(const Step& step, const Frame& frame) const;
  void launch_all(Frame frame) const;
  void launch_or_replay(const backend::Queue& queue, const Frame& frame) const;
  void report_faults(const Frame& frame) const;
  std::int64_t count_launches(const core::Vector<Step>& steps) const;
  void submit(std::span<const backend::Use> uses, const backend::SeparateBuffers& guarded, std::size_t workspace_bytes,
              core::FunctionRef<void(backend::Queue)> work) const;
  bool can_replay() const { return device_.is_cuda() && host_calls_.empty() && guarded_bytes_.empty(); }

  Device device_;
  backend::Backend& backend_;
  core::Vector<fuse::Repetition> loops_;
  core::Vector<fuse::HostCall> host_calls_;
  int moving_count_ = 0;
  core::Vector<Step> steps_;
  core::Vector<Place> places_;
  core::Vector<int> used_arguments_;
  core::Vector<std::shared_ptr<Code>> codes_;  // each once
  core::Vector<std::shared_ptr<core::Buffer>> kept_;
  core::Vector<std::shared_ptr<Recipe>> recipes_;  // by which others find what is kept
  core::Vector<core::Pin> pins_;                   // of the constants that each run reads
  std::int64_t workspace_bytes_ = 0;
  std::shared_ptr<backend::Culprits> suspects_;  // the operators that check indices, if any do
  std::int64_t fault_flags_start_ = 0;           // in a GPU's workspace
  core::Vector<std::int64_t> guarded_bytes_;     // of each temporary, if they are guarded and so share no workspace
  std::int64_t launches_ = 0;                    // in a run on a GPU
  std::unique_ptr<Replay> replay_;               // it comes after `codes_`, which must outlive its graphs
};

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/plan/executable.ipp"
#endif

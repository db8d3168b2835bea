// A plan's commands, with their code loaded on a device and their constants computed.
#pragma once

#include "smelt/backend/backend.hpp"
#include "smelt/backend/guards.hpp"
#include "smelt/core/number.hpp"
#include "smelt/fuse/loops.hpp"
#include "smelt/runtime/cache/constant_cache.hpp"
#include "smelt/runtime/cache/kernel_cache.hpp"
#include "smelt/runtime/plan/commands.hpp"
#include "smelt/runtime/plan/replay.hpp"
#include "smelt/runtime/runtime.hpp"
#include "smelt/runtime/targets.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

Functions functions_of(const core::Vector<schedule::Lowered>& kernels);

class Executable {
 public:
  /// Work that depends on constants alone is done here, once. Given the `inputs` that are `supplied`, it is not done at
  /// all if another executable has its result.
  Executable(Device device, const target::Target& target, const core::Vector<schedule::Lowered>& kernels,
             Commands commands, std::span<std::byte* const> supplied, std::span<const core::Array* const> inputs = {});
  /// For kernels with no loops and no host calls.
  Executable(Device device, const target::Target& target, const core::Vector<schedule::Lowered>& kernels,
             std::span<std::byte* const> supplied)
      : Executable(device, target, kernels,
                   make_commands(kernels, {}, {}, static_cast<int>(supplied.size()), target_of(device)), supplied) {}

  core::Vector<Holding> holdings() const;

  std::int64_t workspace_bytes() const { return commands_.workspace_bytes; }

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

  class Setup;

  void load(const core::Vector<schedule::Lowered>& kernels, const target::Target& target);
  void prepare(const core::Vector<Step>& steps) const;
  const Code& code_of(const Step& step) const { return *code_of_[step.function]; }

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
  bool can_replay() const {
    return device_.is_cuda() && commands_.host_calls.empty() && commands_.guarded_bytes.empty();
  }

  Device device_;
  backend::Backend& backend_;
  Commands commands_;
  core::Vector<int> used_arguments_;
  core::Vector<const Code*> code_of_;          // for each function
  core::Vector<std::shared_ptr<Code>> codes_;  // each once
  core::Vector<std::shared_ptr<core::Buffer>> kept_;
  core::Vector<std::shared_ptr<ConstantKey>> constant_keys_;  // by which others find what is kept
  core::Vector<core::Pin> pins_;                              // of the constants that each run reads
  std::int64_t launches_ = 0;                                 // in a run on a GPU
  std::unique_ptr<Replay> replay_;                            // it comes after `codes_`, which must outlive its graphs
};

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/plan/executable.ipp"
#endif

// Finds which kernels of an explanation read which.
#pragma once

#include <algorithm>

#include "smelt/fuse/loops.hpp"
#include "smelt/runtime/explanation.hpp"

namespace smelt::runtime {

class DataFlow {
 public:
  explicit DataFlow(const core::Vector<fuse::Repetition>& loops) : loops_(loops) {}

  /// Fills in the last of `infos`, which describes `kernel`, or a chain that has grown by it.
  void connect_last(const fuse::Kernel& kernel, std::vector<KernelInfo>& infos) {
    KernelInfo& reader = infos.back();
    reader.fusion_barrier = kernel.barrier;
    written_.resize(infos.size() - 1);
    core::Vector<int> used;
    for (const fuse::Parameter& parameter : kernel.parameters) add_memory_of(parameter.buffer, used);
    for (int earlier = 0; earlier < std::ssize(written_); ++earlier) {
      if (!share_any(written_[earlier], used)) continue;
      if (std::count(reader.producers.begin(), reader.producers.end(), earlier) == 0)
        reader.producers.push_back(earlier);
      // Fusion knew of no reader, so this one is beyond a cut, or goes on with the same memory.
      if (!infos[earlier].fusion_barrier.empty()) continue;
      infos[earlier].fusion_barrier =
          loops_.empty() ? "a later step needs it in memory" : "a loop or a later step needs it in memory";
    }
    core::Vector<int>& written = written_.emplace_back();
    for (const fuse::Store& store : kernel.stages.back().stores) {
      add_memory_of(kernel.parameters[store.parameter].buffer, written);
    }
  }

 private:
  /// A loop's moving buffers lie in others.
  void add_memory_of(int buffer, core::Vector<int>& buffers) const {
    for (const fuse::Repetition& loop : loops_) {
      for (const fuse::MovingBuffer& moving : loop.moving) {
        if (moving.buffer != buffer) continue;
        add_memory_of(moving.even.buffer, buffers);
        return add_memory_of(moving.odd.buffer, buffers);
      }
    }
    buffers.push_back(buffer);
  }

  static bool share_any(const core::Vector<int>& some, const core::Vector<int>& others) {
    for (const int one : some) {
      for (const int other : others) {
        if (one == other) return true;
      }
    }
    return false;
  }

  const core::Vector<fuse::Repetition>& loops_;
  core::Vector<core::Vector<int>> written_;  // by each kernel so far
};

}  // namespace smelt::runtime

// Finds which kernels of an explanation read which.
#pragma once

#include <algorithm>

#include "smelt/fuse/loops.hpp"
#include "smelt/runtime/report/explanation.hpp"

namespace smelt::runtime {

class DataFlow {
 public:
  explicit DataFlow(const core::Vector<fuse::Repetition>& loops) : has_loops_(!loops.empty()) {
    for (const fuse::Repetition& loop : loops) {
      for (const fuse::MovingBuffer& moving : loop.moving) entry_for(moving.buffer).moving = &moving;
    }
  }

  /// Fills in the last of `infos`, which describes `kernel`, or a chain that has grown by it.
  void connect_last(const fuse::Kernel& kernel, std::vector<KernelInfo>& infos) {
    const int position = static_cast<int>(infos.size()) - 1;
    KernelInfo& reader = infos.back();
    reader.fusion_barrier = kernel.barrier;
    for (const fuse::Parameter& parameter : kernel.parameters) {
      for_each_memory_of(parameter.buffer, [&](Entry& memory) {
        for (const int writer : memory.writers) {
          if (writer != position) connect(infos[writer], writer, reader);
        }
      });
    }
    for (const fuse::Store& store : kernel.stages.back().stores) {
      for_each_memory_of(kernel.parameters[store.parameter].buffer,
                         [&](Entry& memory) { memory.writers.push_back(position); });
    }
  }

 private:
  struct Entry {
    const fuse::MovingBuffer* moving = nullptr;
    core::Vector<int> writers = {};
  };

  Entry& entry_for(int buffer) {
    if (buffer >= std::ssize(buffers_)) buffers_.resize(buffer + 1);
    return buffers_[buffer];
  }

  /// A loop's moving buffers lie in others, and a fault flag is no buffer.
  void for_each_memory_of(int buffer, core::FunctionRef<void(Entry&)> visit) {
    if (buffer < 0) return;
    const fuse::MovingBuffer* const moving = entry_for(buffer).moving;
    if (moving == nullptr) return visit(buffers_[buffer]);
    for_each_memory_of(moving->even.buffer, visit);
    if (moving->odd.buffer != moving->even.buffer) for_each_memory_of(moving->odd.buffer, visit);
  }

  void connect(KernelInfo& producer, int position, KernelInfo& reader) const {
    const auto place = std::lower_bound(reader.producers.begin(), reader.producers.end(), position);
    if (place == reader.producers.end() || *place != position) reader.producers.insert(place, position);
    // Fusion knew of no reader, so this one is beyond a cut, or goes on with the same memory.
    if (!producer.fusion_barrier.empty()) return;
    producer.fusion_barrier =
        has_loops_ ? "a loop or a later step needs it in memory" : "a later step needs it in memory";
  }

  bool has_loops_;
  core::Vector<Entry> buffers_;
};

}  // namespace smelt::runtime

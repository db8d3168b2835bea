// Orders the work of one GPU's streams by the memory that it uses, with events and never by waiting on the host.
//
// Each stream that Smelt meets gets a stream slot: a bit in a block's sets, and an event that follows its latest work.
// Work that reads a block first waits for the slot that wrote it, and work that writes one, for all the slots that used
// it.
//
// The application may destroy a stream at any time between calls, and the driver may give its handle to another. So a
// handle is used only while its work is being queued, and that work also waits for its own slot's event. That costs a
// stream nothing if it recorded the event itself, and lets any other stream take the slot over.
//
// Slot 0 is the legacy stream. It is never destroyed, so its event is recorded only when another stream needs it.
#pragma once

#include "smelt/backend/backend.hpp"
#include "smelt/backend/cuda/context.hpp"

namespace smelt::backend::cuda {

/// What tells a stream from the others that exist. It is never null.
const void* identity_of(Stream stream);

class StreamOrder {
 public:
  /// A time during which the thread queues work on its current stream, with the context current.
  class Turn {
   public:
    explicit Turn(StreamOrder& order);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    /// Orders what follows after other streams' work on the blocks. A capture makes its graph hold them instead.
    void use(std::span<const Use> uses) const;

    Stream stream() const { return stream_; }
    bool is_captured() const { return graph_ != nullptr; }

   private:
    StreamOrder& order_;
    Current current_;
    Stream stream_;
    void* graph_;
    int slot_;
  };

  explicit StreamOrder(const Context& context) : context_(context), api_(context.api) {}

  /// Throws if the current stream is capturing. `doing` completes "cannot ... while".
  void refuse_capture(const char* doing) const;
  bool is_capturing() const;

  /// Makes the host wait for all that uses the block. The context must be current.
  void finish(const core::Block& block);

 private:
  static constexpr int slot_count = 64;

  struct Slot {
    const void* identity = nullptr;
    void* event = nullptr;
    std::uint64_t last_turn = 0;
    int turns = 0;  // that have not ended
  };

  void* graph_of(Stream stream) const;
  void hold(void* graph, core::Block& block) const;
  int enter(Stream stream);
  int claim(const void* identity, Stream stream);
  void* event_of(int slot);

  const Context& context_;
  const Driver& api_;
  core::Mutex mutex_;  // also guards the blocks' writers and users
  Slot slots_[slot_count];
  std::uint64_t clock_ = 0;
};

}  // namespace smelt::backend::cuda

#ifndef SMELT_COMPILED
#include "smelt/backend/cuda/stream_order.ipp"
#endif

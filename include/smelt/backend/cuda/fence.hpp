// Lets the host wait for the work that a block was last given, and for nothing that was queued after it.
#pragma once

#include "smelt/backend/cuda/context.hpp"
#include "smelt/core/buffer.hpp"
#include "smelt/core/function_ref.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::backend::cuda {

class EventFence final : public core::Fence {
 public:
  /// The first call for a block must come before other threads know of it.
  static EventFence& of(core::Block& block) {
    if (block.fence == nullptr) block.fence = std::make_unique<EventFence>();
    return static_cast<EventFence&>(*block.fence);
  }

  ~EventFence() override {
    for (const Mark& mark : marks_) mark.context->api.cuEventDestroy_v2(mark.event);
  }

  /// Calls `work` to queue something on the stream, after what the fence stands for. The fence then stands for both.
  /// The context must be current, and the stream must not be capturing.
  void extend(const Context& context, Stream stream, core::FunctionRef<void()> work) {
    const std::lock_guard lock(mutex());
    const Mark mark = mark_for(context);
    if (is_pending) context.wait(stream, latest_.event);
    work();
    context.api.check(context.api.cuEventRecord(mark.event, stream), "recording an event");
    latest_ = mark;
    ++generation_;
    is_pending = true;
  }

  void wait() override { settle(true); }
  bool has_passed() { return settle(false); }

 private:
  /// An event can be recorded only in its own context, and every GPU may use a block of pinned memory.
  struct Mark {
    const Context* context = nullptr;
    void* event = nullptr;
  };

  /// All fences share it, since making a mutex that is safe across `fork` is not cheap. No one waits while holding it.
  static core::Mutex& mutex() {
    static auto* const shared = new core::Mutex;
    return *shared;
  }

  Mark mark_for(const Context& context) {
    for (const Mark& mark : marks_) {
      if (mark.context == &context) return mark;
    }
    Mark mark{&context};
    context.api.check(context.api.cuEventCreate(&mark.event, Driver::event_without_timing), "creating an event");
    marks_.push_back(mark);
    return mark;
  }

  bool settle(bool waits) {
    if (!is_pending) return true;
    std::unique_lock lock(mutex());
    const Mark mark = latest_;
    const std::uint64_t generation = generation_;
    lock.unlock();
    const Relaxed relaxed(*mark.context);
    const Driver& api = mark.context->api;
    const int status = waits ? api.cuEventSynchronize(mark.event) : api.cuEventQuery(mark.event);
    if (status == Driver::error_not_ready) return false;
    api.check(status, "waiting for a tensor's elements");
    lock.lock();
    if (generation == generation_) is_pending = false;
    return true;
  }

  core::Vector<Mark> marks_;
  Mark latest_;
  std::uint64_t generation_ = 0;
};

}  // namespace smelt::backend::cuda

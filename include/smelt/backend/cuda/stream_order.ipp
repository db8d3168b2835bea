#pragma once

#include <sched.h>

#include <bit>

#include "smelt/backend/cuda/stream_order.hpp"

namespace smelt::backend::cuda {

inline bool is_legacy(Stream stream) { return reinterpret_cast<std::uintptr_t>(stream) <= Driver::legacy_stream; }

SMELT_INLINE const void* identity_of(Stream stream) {
  if (is_legacy(stream)) return reinterpret_cast<const void*>(Driver::legacy_stream);
  // CUDA's per-thread streams all go by one handle.
  thread_local const char this_thread = 0;
  if (reinterpret_cast<std::uintptr_t>(stream) == Driver::per_thread_stream) return &this_thread;
  return stream;
}

SMELT_INLINE StreamOrder::Turn::Turn(StreamOrder& order)
    : order_(order),
      current_(order.context_),
      stream_(StreamScope::current(order.context_.device)),
      graph_(order.graph_of(stream_)),
      slot_(is_captured() || is_legacy(stream_) ? 0 : order.enter(stream_)) {}

// Recording fails only where the context has, which the next call reports.
SMELT_INLINE StreamOrder::Turn::~Turn() {
  if (slot_ == 0) return;
  const std::lock_guard lock(order_.mutex_);
  order_.api_.cuEventRecord(order_.slots_[slot_].event, stream_);
  --order_.slots_[slot_].turns;
}

SMELT_INLINE void StreamOrder::Turn::use(std::span<const Use> uses) const {
  if (is_captured()) {
    for (const Use& each : uses) {
      if (each.block != nullptr) order_.hold(graph_, *each.block);
    }
    return;
  }
  const std::uint64_t own = std::uint64_t{1} << slot_;
  const std::lock_guard lock(order_.mutex_);
  std::uint64_t awaited = 0;
  for (const auto [block, writes] : uses) {
    if (block != nullptr) awaited |= writes ? block->users : (block->users & own) == 0 ? block->writer : 0;
  }
  for (awaited &= ~own; awaited != 0; awaited &= awaited - 1) {
    order_.context_.wait(stream_, order_.event_of(std::countr_zero(awaited)));
  }
  for (const auto [block, writes] : uses) {
    if (block == nullptr) continue;
    if (writes) block->writer = block->users = own;
    block->users |= own;
  }
}

SMELT_INLINE bool StreamOrder::is_capturing() const {
  const Current current(context_);
  return graph_of(StreamScope::current(context_.device)) != nullptr;
}

SMELT_INLINE void StreamOrder::refuse_capture(const char* doing) const {
  if (!is_capturing()) return;
  core::fail("cannot {} while the stream of {} is being captured: do that once before the capture", doing,
             context_.device);
}

SMELT_INLINE void StreamOrder::finish(const core::Block& block) {
  for (std::uint64_t slots = block.users; slots != 0; slots &= slots - 1) {
    std::unique_lock lock(mutex_);
    void* const event = event_of(std::countr_zero(slots));
    lock.unlock();
    api_.check(api_.cuEventSynchronize(event), "waiting to free memory");
  }
}

SMELT_INLINE void* StreamOrder::graph_of(Stream stream) const {
  if (is_legacy(stream)) return nullptr;
  int status = 0;
  api_.check(api_.cuStreamIsCapturing(stream, &status), "examining a stream");
  if (status == Driver::capture_status_none) return nullptr;
  if (api_.cuStreamGetCaptureInfo_v2 == nullptr) core::fail("capturing needs a driver for CUDA 11.3 or newer");
  void* graph = nullptr;
  api_.check(api_.cuStreamGetCaptureInfo_v2(stream, &status, nullptr, &graph, nullptr, nullptr), "examining a capture");
  if (status != Driver::capture_status_active) {
    core::fail("the stream's capture on {} was invalidated by an earlier call: end it first", context_.device);
  }
  return graph;
}

SMELT_INLINE void StreamOrder::hold(void* graph, core::Block& block) const {
  // The application may launch its graph on any stream, and counts on a new tensor's elements being there.
  block.await_fence();
  // It runs on a thread of the driver's, where it may neither block nor call the driver.
  const auto let_go = [](void* held) { --static_cast<core::Block*>(held)->graphs; };
  void* object = nullptr;
  api_.check(api_.cuUserObjectCreate(&object, &block, let_go, 1, Driver::user_object_without_sync),
             "making a graph hold its memory");
  ++block.graphs;
  api_.check(api_.cuGraphRetainUserObject(graph, object, 1, Driver::user_object_move),
             "making a graph hold its memory");
}

SMELT_INLINE int StreamOrder::enter(Stream stream) {
  for (;; sched_yield()) {
    const std::lock_guard lock(mutex_);
    const int slot = claim(identity_of(stream), stream);
    if (slot == 0) continue;
    context_.wait(stream, event_of(slot));
    slots_[slot].last_turn = ++clock_;
    ++slots_[slot].turns;
    return slot;
  }
}

/// The stream's slot, or else the one that has rested longest, or 0 if other threads are using them all.
SMELT_INLINE int StreamOrder::claim(const void* identity, Stream stream) {
  int oldest = 0;
  for (int slot = 1; slot < slot_count; ++slot) {
    if (slots_[slot].identity == identity) return slot;
    if (slots_[slot].turns == 0 && (oldest == 0 || slots_[slot].last_turn < slots_[oldest].last_turn)) oldest = slot;
  }
  void* owner = nullptr;
  api_.check(api_.cuStreamGetCtx(stream, &owner), "examining a stream");
  if (owner != context_.handle) core::fail("the stream is not of the primary context of {}", context_.device);
  if (oldest != 0) slots_[oldest].identity = identity;
  return oldest;
}

SMELT_INLINE void* StreamOrder::event_of(int slot) {
  void*& event = slots_[slot].event;
  if (event == nullptr) api_.check(api_.cuEventCreate(&event, Driver::event_without_timing), "creating an event");
  if (slot != 0) return event;
  // While a blocking stream captures, asking fails and does no harm, but recording would invalidate the capture.
  int status = 0;
  api_.check(api_.cuStreamIsCapturing(nullptr, &status), "waiting for the default stream");
  api_.check(api_.cuEventRecord(event, nullptr), "waiting for the default stream");
  return event;
}

}  // namespace smelt::backend::cuda

// What the entry points share. Each checks its arguments, does its work under one lock, and throws nothing.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <utility>

#include "driver/context.hpp"
#include "driver/device.hpp"

namespace ptxsim {

struct Driver {
  /// The user objects of a launched graph, which live until the host knows that it has finished.
  struct Flight {
    Clock clock;
    std::vector<std::shared_ptr<void>> user_objects;
  };

  std::mutex mutex;
  std::atomic<bool> has_shut_down = false;
  std::optional<Settings> settings;  ///< Empty until cuInit succeeds.
  std::deque<Context> contexts;
  U64 last_id = 0;

  /// What the host has waited for. Threads share it, since their own synchronisation cannot be seen from here.
  Clock host;
  History history;
  std::unique_ptr<Stream> spare_stream;

  std::vector<std::shared_ptr<Capture>> captures;
  Handles<Graph> graphs;
  Handles<GraphExec> executable_graphs;
  Handles<UserObject> user_objects;
  std::vector<Flight> flights;
  std::vector<std::pair<CUhostFn, void*>> due_destructors;
};

/// It has no destructor, since those of a client's statics may still call in.
struct ThreadState {
  U64 id;
  CUstreamCaptureMode capture_mode;
  std::array<Context*, 256> context_stack;
  std::size_t stack_depth;
  CUresult last_error;
  std::array<char, 1024> last_message;
};

Driver& driver();
ThreadState& this_thread();

/// Runs an entry point's body, counts the call, and turns an exception into its code.
CUresult guarded(const std::function<void()>& body, const char* entry_point = __builtin_FUNCTION()) noexcept;

/// Copies as much of `text` as fits beside its terminator, and returns how much that is.
std::size_t copy_text(std::span<char> buffer, std::string_view text);

const Settings& settings();
Context* top_of_stack();
/// Throws if the context has been released or has a sticky fault.
Context& usable(Context& context);
Context& current();
Context* valid_context(Context* handle);

template <class T>
T* not_null(T* pointer) {
  if (pointer == nullptr) fail(CUDA_ERROR_INVALID_VALUE, "a pointer argument is null");
  return pointer;
}

template <class T>
T* host_bytes(T* pointer) {
  const U64 address = reinterpret_cast<std::uintptr_t>(not_null(pointer));
  if (is_device_address(address)) fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is not a host pointer", address);
  return pointer;
}

template <class Object>
Context& owner_of(Handles<Object> Context::* set, Object* handle) {
  settings();
  for (Context& context : driver().contexts) {
    if ((context.*set).contains(handle)) return usable(context);
  }
  fail(CUDA_ERROR_INVALID_HANDLE, "the handle is stale, or was never valid");
}

}  // namespace ptxsim

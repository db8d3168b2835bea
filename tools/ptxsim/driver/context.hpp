// The objects behind the driver's handles.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "decode/module.hpp"
#include "error.hpp"
#include "execute/memory.hpp"

namespace ptxsim {

/// All work is done by the time its call returns, so a stream has no state.
struct Stream {};

struct Event {
  bool is_timed = true;
  std::optional<std::chrono::steady_clock::time_point> recorded_at{};
};

/// Owns the objects of one kind. A handle is an object's address, and is looked up before it is followed.
template <class Object>
class Handles {
 public:
  template <class... Arguments>
  Object* create(Arguments&&... arguments) {
    auto object = std::make_unique<Object>(std::forward<Arguments>(arguments)...);
    Object* handle = object.get();
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  bool contains(Object* handle) const { return objects_.contains(handle); }
  void destroy(Object* handle) { objects_.erase(handle); }
  void clear() { objects_.clear(); }

 private:
  std::unordered_map<Object*, std::unique_ptr<Object>> objects_;
};

/// A device's primary context.
struct Context {
  explicit Context(int device) : memory(device) {}

  void reset() {
    kernels.clear();
    modules.clear();
    streams.clear();
    events.clear();
    memory.release_all();
  }

  int retain_count = 0;
  GlobalMemory memory;
  Handles<Module> modules;
  std::unordered_set<Kernel*> kernels;
  Handles<Stream> streams;
  Handles<Event> events;
};

}  // namespace ptxsim

// The objects behind the driver's handles.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "decode/module.hpp"
#include "driver/ordering.hpp"
#include "error.hpp"
#include "execute/memory.hpp"

namespace ptxsim {

/// A launch, a copy or a fill. It owns its arguments, so that a graph can run it again.
struct Operation {
  std::string name;
  std::function<std::vector<Touch>()> run;
};

/// Its destructor is called once neither the client nor any graph holds it.
struct UserObject {
  unsigned client_references;
  std::shared_ptr<void> life;  ///< The client's share.
};

struct Graph {
  std::vector<Operation> operations;
  std::vector<std::shared_ptr<void>> user_objects;
};

struct GraphExec : Graph {};

struct Capture {
  U64 id;
  CUstreamCaptureMode mode;
  U64 thread;
  Graph* graph;
  std::vector<Stream*> streams;  ///< The first began it. Empty once it has ended.
  std::string flaw{};            ///< What invalidated it.
};

struct Stream {
  U64 id = 0;
  Context* context = nullptr;
  bool is_blocking = true;
  Clock clock{};  ///< What has finished when the stream's latest operation has.
  std::shared_ptr<Capture> capture{};
  Clock captured{};  ///< The same among the operations of the capture.
};

struct Event {
  bool is_timed = true;
  std::optional<std::chrono::steady_clock::time_point> recorded_at{};
  Clock clock{};
  std::shared_ptr<Capture> capture{};  ///< If it was last recorded in one, to which the clock then refers.
};

/// Owns the objects of one kind. A handle is an object's address, and is looked up before it is followed.
template <class Object>
class Handles {
 public:
  template <class... Arguments>
  Object* create(Arguments&&... arguments) {
    return adopt(std::make_unique<Object>(std::forward<Arguments>(arguments)...));
  }

  Object* adopt(std::unique_ptr<Object> object) {
    Object* handle = object.get();
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  bool contains(Object* handle) const { return objects_.contains(handle); }
  std::unique_ptr<Object> destroy(Object* handle) { return std::move(objects_.extract(handle).mapped()); }
  void clear() { objects_.clear(); }

 private:
  std::unordered_map<Object*, std::unique_ptr<Object>> objects_;
};

/// A device's primary context.
struct Context {
  explicit Context(int device) : memory(device) {}

  void reset() {
    fault.reset();
    kernels.clear();
    modules.clear();
    streams.clear();
    default_streams.clear();
    events.clear();
    memory.release_all();
  }

  int retain_count = 0;
  std::optional<Error> fault;  ///< A kernel's, if faults are sticky.
  GlobalMemory memory;
  Handles<Module> modules;
  std::unordered_set<Kernel*> kernels;
  Handles<Stream> streams;
  std::map<U64, Stream> default_streams;  ///< The legacy one under 0, and the per-thread ones under their threads.
  Handles<Event> events;
  Clock blocking_work;  ///< What the legacy stream waits for.
  Clock all_work;
};

}  // namespace ptxsim

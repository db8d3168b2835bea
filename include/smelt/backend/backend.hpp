// What the runtime asks of a device. A backend sees only finished code, never the compiler.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "smelt/backend/doubts.hpp"
#include "smelt/backend/memory_pool.hpp"
#include "smelt/core/array.hpp"
#include "smelt/core/function_ref.hpp"
#include "smelt/core/stream.hpp"
#include "smelt/core/tensor_map.hpp"

namespace smelt::backend {

struct Description {
  std::string model;
  int processors = 1;
  std::string architecture = {};  // a CPU's, and empty if Smelt makes no code that it can run
  int major = 0;                  // a GPU's compute capability
  int minor = 0;
  int shared_bytes = 0;    // the most that a GPU gives one block
  int driver_version = 0;  // 12030 for CUDA 12.3
};

/// A function that is ready to run.
using Entry = void*;

/// The loaded code that holds one.
struct Module {
  Entry entry = nullptr;
  void* handle = nullptr;  // a GPU's module, or a CPU's pages
  std::size_t bytes = 0;   // of those pages
};

struct Grid {
  std::int64_t tasks = 1;
  int threads = 1;
  std::int64_t scratch_bytes = 0;  // for each task
  std::int64_t work = 0;           // roughly, scalar operations in all
  std::int64_t shared_bytes = 0;   // dynamic shared memory for each block of a GPU
  bool may_fault = false;
  bool starts_early = false;                       // the kernel waits for the one before it by itself
  core::Vector<core::TensorMap> tensor_maps = {};  // a GPU passes them after the arguments
};

/// A block that some work reads or writes. It is null for memory that the user keeps alive.
struct Use {
  core::Block* block;
  bool writes;
};

inline Use use_of(const core::Array& array, bool writes) {
  return {array.owner != nullptr ? array.owner->block() : nullptr, writes};
}

/// Takes a kernel, its grid and its arguments.
using LaunchVisitor = core::FunctionRef<void(Entry, const Grid&, std::span<std::uint64_t>)>;
/// Shows the visitor some launches, in order.
using Launches = core::FunctionRef<void(LaunchVisitor)>;

/// Launches that a GPU takes in one call. One thread at a time may use it, and only while it submits work.
class LaunchGraph {
 public:
  virtual ~LaunchGraph() = default;
  /// The same kernels and grids as before, with any arguments. What has been queued keeps the old ones.
  virtual void update(Launches launches) = 0;
  /// It also waits for this graph's previous launch, on whichever stream.
  virtual void launch(Stream stream) = 0;
};

/// Where an executable's run goes.
struct Queue {
  Stream stream = nullptr;
  const void* identity = nullptr;  // tells the stream from the others that exist
  bool is_captured = false;
  std::byte* workspace = nullptr;
};

/// A device. Its work goes to the calling thread's current stream.
class Backend : public core::Memory, protected MemoryPool::Source {
 public:
  const Description& description() const { return description_; }

  /// Loads PTX or an object file and finds the function `name` in it.
  virtual Module load(const std::string& code, const std::string& name) = 0;
  /// Waits for the work that has read `uses`, and frees the code. False if it cannot do so now.
  virtual bool unload(const Module& module, const core::Block& uses) noexcept = 0;
  /// Readies `entry` for launches on `grid`, or throws if the device cannot run those.
  virtual void prepare(Entry /*entry*/, const Grid& /*grid*/) {}
  /// Each argument is a pointer, or a number in the low bytes.
  virtual void launch(Entry entry, const Grid& grid, std::span<std::uint64_t> arguments, Stream stream) = 0;
  /// Calls `work`, which queues what uses the blocks, and orders that with what other streams do to them.
  virtual void submit(std::span<const Use> /*uses*/, core::FunctionRef<void(Stream)> work) { work(nullptr); }
  /// The same for `work` that needs a workspace, which is borrowed from the pool.
  virtual void submit_run(std::span<const Use> /*uses*/, std::size_t workspace_bytes,
                          core::FunctionRef<void(Queue)> work) {
    const core::Buffer workspace(*this, workspace_bytes);
    work({.workspace = workspace.data()});
  }
  /// Null where the device or its driver has no graphs. The kernels must outlive it.
  virtual std::unique_ptr<LaunchGraph> make_graph(Launches /*launches*/) { return nullptr; }
  /// Throws if the stream is being captured. `doing` completes "cannot ... while".
  virtual void refuse_capture(const char* /*doing*/) const {}
  virtual bool is_capturing() const { return false; }
  virtual void synchronize() {}
  /// The same, and then throws if a run of this thread has met a bad index. A CPU's run has thrown already.
  virtual void synchronize_and_report() {}
  /// For a device that cannot throw between two launches. It calls `work` to queue kernels whose grids have been
  /// prepared, with cleared flags: `flags`, unless it needs others. It does not wait for their verdict.
  virtual std::shared_ptr<Verdict> run_checked(const Queue& /*queue*/, core::FaultFlags* flags,
                                               const std::shared_ptr<const Culprits>& /*suspects*/,
                                               core::FunctionRef<void(core::FaultFlags*)> work) {
    work(flags);
    return nullptr;
  }
  /// Downloads, and reports no bad index.
  virtual void inspect(void* host, const core::Array& source, std::size_t bytes) { download(host, source, 0, bytes); }
  virtual void clear(void* data, std::size_t bytes) = 0;
  /// The seconds that the device takes for what `launches` queues, with any time that it waits for the host.
  virtual double time(core::FunctionRef<void()> launches) = 0;

  /// Gives up the idle memory that is beyond the limits.
  virtual void trim() { pool_.trim(); }

  MemoryPool& pool() { return pool_; }

 protected:
  Description description_;

 private:
  MemoryPool pool_{*this};
};

}  // namespace smelt::backend

#pragma once

#include <array>
#include <cstdlib>

#include "smelt/backend/cuda/backend.hpp"
#include "smelt/backend/cuda/builtins.hpp"
#include "smelt/backend/cuda/kernel_launch.hpp"
#include "smelt/backend/cuda/launch_graph.hpp"
#include "smelt/backend/cuda/staging.hpp"
#include "smelt/backend/cuda/stream_order.hpp"
#include "smelt/backend/cuda/verdicts.hpp"
#include "smelt/core/mutex.hpp"

namespace smelt::backend::cuda {

/// One GPU.
class DeviceBackend final : public Backend {
 public:
  explicit DeviceBackend(int index) : context_{api_, Device::cuda(index)} {
    int handle = 0;
    char name[256] = {};
    const auto query = [&](int status) { api_.check(status, core::format("opening {}", device())); };
    query(api_.cuDeviceGet(&handle, index));
    query(api_.cuDeviceGetName(name, sizeof name - 1, handle));
    query(api_.cuDeviceGetAttribute(&description_.processors, Driver::attribute_multiprocessor_count, handle));
    query(api_.cuDeviceGetAttribute(&description_.major, Driver::attribute_capability_major, handle));
    query(api_.cuDeviceGetAttribute(&description_.minor, Driver::attribute_capability_minor, handle));
    query(api_.cuDeviceGetAttribute(&description_.shared_bytes, Driver::attribute_shared_bytes_with_opt_in, handle));
    query(api_.cuDevicePrimaryCtxRetain(&context_.handle, handle));
    description_.model = name;
    description_.driver_version = api_.version;
  }

  core::Block* allocate(std::size_t bytes) override { return take(Turn(order_), bytes); }

  // It calls no driver, which at exit may have shut down, and in a child of fork does not work.
  void release(core::Block* block) noexcept override { pool().keep(block); }

  core::Block* borrow(const std::shared_ptr<const void>& lender) override {
    std::unique_ptr<core::Block> block(Backend::borrow(lender));
    submit(std::array{Use{block.get(), true}}, [](Stream) {});
    return block.release();
  }

  // The lender knows nothing of Smelt's streams, so the host waits. A loan that cannot end yet is tried again later.
  void end_loan(core::Block* block) noexcept override {
    if (is_finished(*block)) return Backend::end_loan(block);
    const std::lock_guard lock(loan_mutex_);
    overdue_loans_.push_back(block);
  }

  // The wait is for pinned memory, from which the copy would otherwise still be reading.
  void upload(const core::Array& destination, const void* host, std::size_t bytes) override {
    refuse_capture("copy from the host");
    submit(std::array{use_of(destination, true)}, [&](Stream stream) {
      const Relaxed relaxed(context_);
      staging_.upload(destination.data, static_cast<const std::byte*>(host), bytes, stream);
    });
    copy_doubts(destination, nullptr);
    synchronize();
  }

  void download(void* host, const core::Array& source, std::int64_t offset, std::size_t bytes) override {
    queue_download(host, source, offset, bytes);
    finish_and_report(&source);
  }

  void inspect(void* host, const core::Array& source, std::size_t bytes) override {
    queue_download(host, source, 0, bytes);
    synchronize();
  }

  void copy(const core::Array& destination, const core::Array& source, std::size_t bytes) override {
    copy_doubts(destination, &source);
    if (source.device != device()) return copy_from_peer(destination, source, bytes);
    submit(std::array{use_of(source, false), use_of(destination, true)}, [&](Stream stream) {
      api_.check(api_.cuMemcpyDtoDAsync_v2(address(destination.data), address(source.data), bytes, stream),
                 "copying on the device");
    });
  }

  bool fill(const core::Array& array, const void* element) override { return builtins_.fill(array, element); }
  bool draw(const core::Array& array, core::Distribution distribution, std::uint64_t seed) override {
    return builtins_.draw(array, distribution, seed);
  }
  bool pack(const core::Array& array, const core::Array& source) override {
    copy_doubts(array, &source);
    return (is_spoiled(source) && !Turn(order_).is_captured()) || builtins_.pack(array, source);
  }

  core::Allocator& pinned() override { return pinned_; }

  void start_transfer(const core::Array& destination, const core::Array& source, std::size_t bytes) override {
    const bool is_upload = source.device.is_cpu();
    refuse_capture(is_upload ? "copy from the host" : "copy to the host");
    copy_doubts(destination, &source);
    submit(std::array{use_of(is_upload ? destination : source, is_upload)}, [&](Stream stream) {
      const Relaxed relaxed(context_);
      EventFence::of(*(is_upload ? source : destination).owner->block()).extend(context_, stream, [&] {
        if (is_upload) return staging_.queue_upload(destination.data, source.data, bytes, stream);
        staging_.queue_download(destination.data, source.data, bytes, stream);
      });
    });
  }

  void trim() override {
    Backend::trim();
    pinned_.trim();
  }

  void clear(void* data, std::size_t bytes) override {
    const Turn turn(order_);
    api_.check(api_.cuMemsetD8Async(address(data), 0, bytes, turn.stream()), "clearing memory");
  }

  void submit(std::span<const Use> uses, core::FunctionRef<void(Stream)> work) override {
    const Turn turn(order_);
    turn.use(uses);
    work(turn.stream());
  }

  void submit_run(std::span<const Use> uses, std::size_t workspace_bytes,
                  core::FunctionRef<void(Queue)> work) override {
    const auto give_back = [this](core::Block* block) { release(block); };
    // It is declared first so that it goes back last, when the turn's event follows the work.
    std::unique_ptr<core::Block, decltype(give_back)> workspace(nullptr, give_back);
    const Turn turn(order_);
    if (workspace_bytes > 0) workspace.reset(take(turn, workspace_bytes));
    turn.use(uses);
    work({turn.stream(), identity_of(turn.stream()), turn.is_captured(),
          workspace != nullptr ? static_cast<std::byte*>(workspace->data) : nullptr});
  }

  std::unique_ptr<LaunchGraph> make_graph(Launches launches) override {
    if (api_.cuGraphCreate == nullptr) return nullptr;
    dropped_graphs_.destroy(context_);
    const bool has_programmatic_edges =
        description_.major >= 9 && api_.version >= 12030 && api_.cuGraphAddDependencies_v2 != nullptr;
    auto graph = std::make_unique<KernelGraph>(context_, dropped_graphs_, has_programmatic_edges);
    graph->build(launches);
    return graph;
  }

  bool is_capturing() const override { return order_.is_capturing(); }
  void refuse_capture(const char* doing) const override { order_.refuse_capture(doing); }

  void synchronize() override {
    refuse_capture("wait for the device");
    const Relaxed relaxed(context_);
    api_.check(api_.cuStreamSynchronize(StreamScope::current(device())), "waiting for a stream");
  }

  void synchronize_and_report() override { finish_and_report(nullptr); }

  std::shared_ptr<Verdict> run_checked(const Queue& queue, core::FaultFlags* flags,
                                       const std::shared_ptr<const Culprits>& suspects,
                                       core::FunctionRef<void(core::FaultFlags*)> work) override {
    return verdicts_.watch(queue, flags, suspects, work);
  }

  void warn_of_unreported() { verdicts_.warn_of_unreported(); }

  // Asking for the function also loads it where the driver loads lazily, so its first launch has nothing left to do.
  Module load(const std::string& code, const std::string& name) override {
    const Relaxed relaxed(context_);
    char log[2048] = {};
    int options[] = {Driver::jit_error_log_buffer, Driver::jit_error_log_buffer_size};
    void* values[] = {log, reinterpret_cast<void*>(sizeof log - 1)};
    void* module = nullptr;
    int status = api_.cuModuleLoadDataEx(&module, code.c_str(), 2, options, values);
    if (status == Driver::error_out_of_memory) {
      pool().drain();
      status = api_.cuModuleLoadDataEx(&module, code.c_str(), 2, options, values);
    }
    if (status == Driver::error_unsupported_ptx_version) report_old_driver(code);
    api_.check(status, core::format("loading the kernel {} ({})", name, static_cast<const char*>(log)));
    Entry entry = nullptr;
    api_.check(api_.cuModuleGetFunction(&entry, module, name.c_str()), "finding a kernel in its module");
    return {entry, module};
  }

  bool unload(const Module& module, const core::Block& uses) noexcept override {
    try {
      const Relaxed relaxed(context_);
      order_.finish(uses);
      dropped_graphs_.destroy(context_);
      api_.check(api_.cuModuleUnload(module.handle), "unloading a kernel");
      return true;
    } catch (const Error& error) {
      core::log(core::LogLevel::info, "keeping a kernel on {}: {}", device(), error.what());
      return false;
    }
  }

  void prepare(Entry entry, const Grid& grid) override {
    if (grid.tasks > INT32_MAX) core::fail("a kernel needs {} blocks, which is more than CUDA can launch", grid.tasks);
    check_tensor_maps(api_, grid.tensor_maps);
    if (grid.may_fault) verdicts_.prepare();
    if (grid.shared_bytes == 0) return;
    const Current current(context_);
    int fixed = 0;
    int allowed = 0;
    api_.check(api_.cuFuncGetAttribute(&fixed, Driver::function_static_shared_bytes, entry), "examining a kernel");
    api_.check(api_.cuFuncGetAttribute(&allowed, Driver::function_dynamic_shared_bytes, entry), "examining a kernel");
    if (grid.shared_bytes <= allowed) return;
    if (fixed + grid.shared_bytes > description_.shared_bytes) {
      core::fail("a kernel needs {} bytes of shared memory, but {} has {} for a block", fixed + grid.shared_bytes,
                 device(), description_.shared_bytes);
    }
    // Plans share kernels, so this asks for all there is and none lowers another's limit. A launch takes what it names.
    api_.check(api_.cuFuncSetAttribute(entry, Driver::function_dynamic_shared_bytes, description_.shared_bytes - fixed),
               "allowing a kernel more shared memory");
  }

  void launch(Entry entry, const Grid& grid, std::span<std::uint64_t> arguments, Stream stream) override {
    const Current current(context_);
    KernelLaunch(api_, entry, grid, arguments).queue(stream, grid.starts_early && can_overlap_on(stream));
  }

  double time(core::FunctionRef<void()> launches) override {
    const Relaxed relaxed(context_);
    const Stream stream = StreamScope::current(device());
    const Event start = context_.record_event(stream, 0);
    launches();
    const Event end = context_.record_event(stream, 0);
    float milliseconds = 0;
    api_.check(api_.cuEventSynchronize(end.get()), "timing a kernel");
    api_.check(api_.cuEventElapsedTime(&milliseconds, start.get(), end.get()), "timing a kernel");
    return 1e-3 * milliseconds;
  }

 private:
  using Turn = StreamOrder::Turn;

  // A block is reused only on the stream that it was allocated for, which keeps even the application's own kernels
  // there in order with it. A graph may be launched on any stream, so its blocks have no home.
  core::Block* take(const Turn& turn, std::size_t bytes) {
    core::Block* const block = pool().take(bytes, turn.is_captured() ? nullptr : identity_of(turn.stream()));
    if (block->fence != nullptr) block->fence->is_pending = false;
    try {
      turn.use(std::array{Use{block, true}});
    } catch (...) {
      release(block);
      throw;
    }
    return block;
  }

  /// Programmatic dependent launch came with sm_90, and a capture keeps it from CUDA 12.3 on.
  bool can_overlap_on(Stream stream) const {
    if (description_.major < 9 || api_.cuLaunchKernelEx == nullptr) return false;
    if (api_.version >= 12030) return true;
    int status = 0;
    api_.check(api_.cuStreamIsCapturing(stream, &status), "examining a stream");
    return status == Driver::capture_status_none;
  }

  void queue_download(void* host, const core::Array& source, std::int64_t offset, std::size_t bytes) {
    refuse_capture("copy to the host");
    submit(std::array{use_of(source, false)}, [&](Stream stream) {
      const Relaxed relaxed(context_);
      staging_.download(static_cast<std::byte*>(host), source.data + offset, bytes, stream);
    });
  }

  /// Waits for the work on a borrowed block. False if a graph holds it, or the driver cannot wait now.
  bool is_finished(const core::Block& block) noexcept {
    if (block.graphs != 0) return false;
    try {
      const Relaxed relaxed(context_);
      order_.finish(block);
      return true;
    } catch (const Error& error) {
      core::log(core::LogLevel::info, "keeping wrapped memory on {}: {}", device(), error.what());
      return false;
    }
  }

  void end_overdue_loans() {
    std::unique_lock lock(loan_mutex_);
    const core::Vector<core::Block*> blocks = std::exchange(overdue_loans_, {});
    lock.unlock();
    for (core::Block* block : blocks) end_loan(block);
  }

  /// Waits for the stream. The `read` of an array tells of the faults behind it, and of no others that a tensor holds.
  void finish_and_report(const core::Array* read) {
    end_overdue_loans();
    dropped_graphs_.destroy(context_);
    synchronize();
    Culprits culprits;
    if (read != nullptr) blame(*read, culprits);
    verdicts_.blame(read != nullptr ? Verdicts::Faults::unheld : Verdicts::Faults::all, culprits);
    culprits.report();
  }

  /// The copy runs on this device's stream, between two points of the source's.
  void copy_from_peer(const core::Array& destination, const core::Array& source, std::size_t bytes) {
    auto& peer = static_cast<DeviceBackend&>(device_backend(source.device.index()));
    refuse_capture("copy between devices");
    peer.refuse_capture("copy between devices");
    peer.submit(std::array{use_of(source, false)}, [&](Stream source_stream) {
      Event reached = peer.context_.record_event(source_stream);
      submit(std::array{use_of(destination, true)}, [&](Stream stream) {
        context_.wait(stream, reached.get());
        api_.check(api_.cuMemcpyPeerAsync(address(destination.data), context_.handle, address(source.data),
                                          peer.context_.handle, bytes, stream),
                   "copying between devices");
        reached = context_.record_event(stream);
      });
      peer.context_.wait(source_stream, reached.get());
    });
  }

  [[noreturn]] void report_old_driver(const std::string& ptx) const {
    constexpr std::string_view directive = ".version ";
    const std::size_t start = ptx.find(directive) + directive.size();
    int version = 0;
    api_.cuDriverGetVersion(&version);
    core::fail("{} needs PTX {}, but the driver is for CUDA {}.{} and cannot read that; update the driver", device(),
               ptx.substr(start, ptx.find('\n', start) - start), version / 1000, version % 1000 / 10);
  }

  void* obtain(std::size_t bytes) override {
    const Relaxed relaxed(context_);
    unsigned long long data = 0;
    const int status = api_.cuMemAlloc_v2(&data, bytes);
    if (status == Driver::error_out_of_memory) return nullptr;
    api_.check(status, "allocating memory");
    return reinterpret_cast<void*>(data);
  }

  // cuMemFree is not certain to wait. Where waiting fails the block is lost, which is safer than freeing it in use.
  void surrender(const core::Block& block) noexcept override {
    try {
      const Relaxed relaxed(context_);
      order_.finish(block);
      api_.check(api_.cuMemFree_v2(address(block.data)), "freeing memory");
    } catch (const Error& error) {
      core::log(core::LogLevel::info, "lost {} bytes on {}: {}", block.bytes, device(), error.what());
    }
  }

  Device device() const override { return context_.device; }

  const Driver& api_ = driver();
  Context context_;
  StreamOrder order_{context_};
  Builtins builtins_{*this, context_, order_};
  Staging staging_{context_};
  PinnedMemory pinned_{context_};
  DroppedGraphs dropped_graphs_;
  core::Mutex loan_mutex_;
  core::Vector<core::Block*> overdue_loans_;
  Verdicts verdicts_{*this, context_};
};

SMELT_INLINE Backend& device_backend(int index) {
  struct Devices {
    Devices() {
      int count = 0;
      driver().check(driver().cuDeviceGetCount(&count), "counting devices");
      backends.resize(count);
    }
    core::Mutex mutex;
    core::Vector<DeviceBackend*> backends;
  };
  static auto* const devices = new Devices;
  [[maybe_unused]] static const int registered = std::atexit([] {
    const std::lock_guard lock(devices->mutex);
    for (DeviceBackend* backend : devices->backends) {
      if (backend != nullptr) backend->warn_of_unreported();
    }
  });
  if (index >= std::ssize(devices->backends)) {
    core::fail("there is no cuda:{}: the driver reports {} device(s)", index, devices->backends.size());
  }
  const std::lock_guard lock(devices->mutex);
  if (devices->backends[index] == nullptr) devices->backends[index] = new DeviceBackend(index);
  return *devices->backends[index];
}

}  // namespace smelt::backend::cuda

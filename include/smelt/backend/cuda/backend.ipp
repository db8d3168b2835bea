#pragma once

#include "smelt/backend/cuda/backend.hpp"
#include "smelt/backend/cuda/driver.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/small_array.hpp"

namespace smelt::backend::cuda {

/// One GPU, through its primary context, which the CUDA runtime shares.
class DeviceBackend final : public Backend {
 public:
  explicit DeviceBackend(int index) : index_(index) {
    int handle = 0;
    char name[256] = {};
    const auto query = [&](int status) { api_.check(status, core::format("opening {}", device())); };
    query(api_.cuDeviceGet(&handle, index));
    query(api_.cuDeviceGetName(name, sizeof name - 1, handle));
    query(api_.cuDeviceGetAttribute(&description_.processors, Driver::attribute_multiprocessor_count, handle));
    query(api_.cuDeviceGetAttribute(&description_.major, Driver::attribute_capability_major, handle));
    query(api_.cuDeviceGetAttribute(&description_.minor, Driver::attribute_capability_minor, handle));
    query(api_.cuDevicePrimaryCtxRetain(&context_, handle));
    description_.model = name;
  }

  void upload(void* device, const void* host, std::size_t bytes) override {
    const Current current(*this);
    api_.check(api_.cuMemcpyHtoD_v2(address(device), host, bytes), "copying to the device");
  }

  void download(void* host, const void* device, std::size_t bytes) override {
    const Current current(*this);
    api_.check(api_.cuMemcpyDtoH_v2(host, address(device), bytes), "copying from the device");
  }

  void copy(void* destination, const void* source, std::size_t bytes) override {
    const Current current(*this);
    api_.check(api_.cuMemcpyDtoD_v2(address(destination), address(source), bytes), "copying on the device");
  }

  void clear(void* data, std::size_t bytes) override {
    const Current current(*this);
    api_.check(api_.cuMemsetD8_v2(address(data), 0, bytes), "clearing memory");
  }

  void synchronize(Stream stream) override {
    const Current current(*this);
    api_.check(api_.cuStreamSynchronize(stream), "waiting for a stream");
  }

  Entry load(const std::string& code, const std::string& name) override {
    const Current current(*this);
    char log[2048] = {};
    int options[] = {Driver::jit_error_log_buffer, Driver::jit_error_log_buffer_size};
    void* values[] = {log, reinterpret_cast<void*>(sizeof log - 1)};
    void* module = nullptr;
    const int status = api_.cuModuleLoadDataEx(&module, code.c_str(), 2, options, values);
    if (status == Driver::error_unsupported_ptx_version) report_old_driver(code);
    api_.check(status, core::format("loading the kernel {} ({})", name, static_cast<const char*>(log)));
    Entry entry = nullptr;
    api_.check(api_.cuModuleGetFunction(&entry, module, name.c_str()), "finding a kernel in its module");
    return entry;
  }

  void launch(Entry entry, const Grid& grid, std::span<std::uint64_t> arguments, Stream stream) override {
    if (grid.tasks > INT32_MAX) core::fail("a kernel needs {} blocks, which is more than CUDA can launch", grid.tasks);
    core::SmallArray<void*> pointers(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) pointers[i] = &arguments[i];
    const Current current(*this);
    api_.check(api_.cuLaunchKernel(entry, static_cast<unsigned>(grid.tasks), 1, 1, grid.threads, 1, 1, 0, stream,
                                   pointers.span().data(), nullptr),
               "launching a kernel");
  }

  double time(core::FunctionRef<void()> launches) override {
    const Current current(*this);
    const Event start = record_event();
    launches();
    const Event end = record_event();
    float milliseconds = 0;
    api_.check(api_.cuEventSynchronize(end.get()), "timing a kernel");
    api_.check(api_.cuEventElapsedTime(&milliseconds, start.get(), end.get()), "timing a kernel");
    return 1e-3 * milliseconds;
  }

 private:
  using Event = std::unique_ptr<void, int (*)(void*)>;

  /// Makes the device's context this thread's for a scope, and then leaves the application its own again.
  class Current {
   public:
    explicit Current(const DeviceBackend& backend) : api_(backend.api_) {
      api_.check(api_.cuCtxPushCurrent_v2(backend.context_), "entering the device's context");
    }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() {
      void* popped = nullptr;
      api_.cuCtxPopCurrent_v2(&popped);
    }

   private:
    const Driver& api_;
  };

  static unsigned long long address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

  Event record_event() const {
    void* handle = nullptr;
    api_.check(api_.cuEventCreate(&handle, 0), "creating an event");
    Event event(handle, api_.cuEventDestroy_v2);
    api_.check(api_.cuEventRecord(handle, nullptr), "recording an event");
    return event;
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
    const Current current(*this);
    unsigned long long data = 0;
    const int status = api_.cuMemAlloc_v2(&data, bytes);
    if (status == Driver::error_out_of_memory) return nullptr;
    api_.check(status, "allocating memory");
    return reinterpret_cast<void*>(data);
  }

  // At exit the driver may have shut down already, and the memory has gone with it.
  void surrender(void* data) noexcept override {
    if (api_.cuCtxPushCurrent_v2(context_) != 0) return;
    api_.cuMemFree_v2(address(data));
    void* popped = nullptr;
    api_.cuCtxPopCurrent_v2(&popped);
  }

  Device device() const override { return Device::cuda(index_); }

  const Driver& api_ = driver();
  int index_;
  void* context_ = nullptr;
};

SMELT_INLINE Backend& device_backend(int index) {
  struct Devices {
    Devices() {
      int count = 0;
      driver().check(driver().cuDeviceGetCount(&count), "counting devices");
      backends.resize(count);
    }
    core::Mutex mutex;
    std::vector<Backend*> backends;
  };
  static auto* const devices = new Devices;
  if (index >= std::ssize(devices->backends)) {
    core::fail("there is no cuda:{}: the driver reports {} device(s)", index, devices->backends.size());
  }
  const std::lock_guard lock(devices->mutex);
  if (devices->backends[index] == nullptr) devices->backends[index] = new DeviceBackend(index);
  return *devices->backends[index];
}

}  // namespace smelt::backend::cuda

// The Driver API. Each entry point checks its arguments, does its work under one lock, and throws nothing.
#include <algorithm>
#include <cstring>
#include <deque>
#include <mutex>

#include "driver/context.hpp"
#include "driver/device.hpp"
#include "driver_api.hpp"
#include "error.hpp"

namespace ptxsim {
namespace {

struct Driver {
  Driver() {
    for (int device = 0; device < most_devices; ++device) contexts.emplace_back(device);
  }

  std::mutex mutex;
  std::optional<Settings> settings;  // Empty until cuInit succeeds.
  std::deque<Context> contexts;
};

// Never destroyed, since the destructors of a client's statics may still call in.
Driver& driver() {
  static auto* const instance = new Driver;
  return *instance;
}

// Trivially destructible, for the same reason.
struct ThreadState {
  std::array<Context*, 256> context_stack;
  std::size_t stack_depth;
  CUresult last_error;
  std::array<char, 1024> last_message;
};

thread_local ThreadState this_thread;

struct ErrorText {
  CUresult code;
  const char* name;
  const char* description;
};

constexpr auto error_texts = std::to_array<ErrorText>({
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    {CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {CUDA_ERROR_NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED", "the driver is not initialised"},
    {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {CUDA_ERROR_INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {CUDA_ERROR_INVALID_IMAGE, "CUDA_ERROR_INVALID_IMAGE", "invalid kernel image"},
    {CUDA_ERROR_INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT", "invalid context"},
    {CUDA_ERROR_INVALID_PTX, "CUDA_ERROR_INVALID_PTX", "invalid PTX"},
    {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "unsupported PTX version"},
    {CUDA_ERROR_INVALID_HANDLE, "CUDA_ERROR_INVALID_HANDLE", "invalid handle"},
    {CUDA_ERROR_NOT_FOUND, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS", "illegal memory access"},
    {CUDA_ERROR_CONTEXT_IS_DESTROYED, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "the context is destroyed"},
    {CUDA_ERROR_ILLEGAL_INSTRUCTION, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "illegal instruction"},
    {CUDA_ERROR_MISALIGNED_ADDRESS, "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"},
    {CUDA_ERROR_INVALID_ADDRESS_SPACE, "CUDA_ERROR_INVALID_ADDRESS_SPACE", "operation in the wrong address space"},
    {CUDA_ERROR_LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED", "launch failure"},
    {CUDA_ERROR_NOT_SUPPORTED, "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
    {CUDA_ERROR_UNKNOWN, "CUDA_ERROR_UNKNOWN", "unknown error"},
});

/// Copies as much of `text` as fits beside its terminator, and returns how much that is.
std::size_t copy_text(std::span<char> buffer, std::string_view text) {
  if (buffer.empty()) return 0;
  const std::size_t length = text.copy(buffer.data(), buffer.size() - 1);
  buffer[length] = '\0';
  return length;
}

CUresult remember(CUresult code, std::string_view message) {
  copy_text(this_thread.last_message, message);
  return this_thread.last_error = code;
}

template <class Body>
CUresult guarded(Body body) noexcept {
  try {
    const std::scoped_lock lock(driver().mutex);
    body();
    return CUDA_SUCCESS;
  } catch (const Error& error) {
    return remember(error.code, error.what());
  } catch (const std::bad_alloc&) {
    return remember(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return remember(CUDA_ERROR_UNKNOWN, error.what());
  }
}

template <class T>
T* not_null(T* pointer) {
  if (pointer == nullptr) fail(CUDA_ERROR_INVALID_VALUE, "a pointer argument is null");
  return pointer;
}

const Settings& settings() {
  if (!driver().settings) fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  return *driver().settings;
}

CUdevice valid_device(CUdevice device) {
  const int count = settings().device_count;
  if (device < 0 || device >= count) fail(CUDA_ERROR_INVALID_DEVICE, "there is no device {} among {}", device, count);
  return device;
}

Context* valid_context(Context* handle) {
  settings();
  if (std::ranges::none_of(driver().contexts, [&](const Context& context) { return &context == handle; })) {
    fail(CUDA_ERROR_INVALID_CONTEXT, "the handle is not a context");
  }
  return handle;
}

Context* top_of_stack() {
  settings();
  return this_thread.stack_depth == 0 ? nullptr : this_thread.context_stack[this_thread.stack_depth - 1];
}

void push(Context* context) {
  if (this_thread.stack_depth == this_thread.context_stack.size()) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "{} contexts were pushed and not popped", this_thread.stack_depth);
  }
  this_thread.context_stack[this_thread.stack_depth++] = context;
}

Context& current() {
  Context* context = top_of_stack();
  if (context == nullptr) fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  if (context->retain_count == 0) fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
  return *context;
}

template <class Set, class Object>
Object& in_current(Set Context::* set, Object* handle) {
  if (!(current().*set).contains(handle)) {
    fail(CUDA_ERROR_INVALID_HANDLE, "the handle is stale, or is not of the current context");
  }
  return *handle;
}

template <class Object>
Context& owner_of(Handles<Object> Context::* set, Object* handle) {
  settings();
  for (Context& context : driver().contexts) {
    if ((context.*set).contains(handle)) return context;
  }
  fail(CUDA_ERROR_INVALID_HANDLE, "the handle is stale, or was never valid");
}

/// The null stream, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD belong to whichever context is current.
Context& owner_of(Stream* stream) {
  return reinterpret_cast<std::uintptr_t>(stream) <= 2 ? current() : owner_of(&Context::streams, stream);
}

/// Addressing is unified, so copies reach the memory of any device.
std::byte* device_bytes(CUdeviceptr address, std::size_t bytes) {
  for (Context& context : driver().contexts) {
    if (const Region region = context.memory.nearest(address); region.contains(address, bytes)) {
      return region.at(address);
    }
  }
  fail(CUDA_ERROR_INVALID_VALUE, "the {} bytes at {:#x} are not within a device allocation", bytes, address);
}

template <class T>
T* host_bytes(T* pointer) {
  const U64 address = reinterpret_cast<std::uintptr_t>(not_null(pointer));
  if (is_device_address(address)) fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is not a host pointer", address);
  return pointer;
}

/// Copies and fills need a context even when there is nothing to do.
template <class Body>
CUresult transfer(std::size_t bytes, Body body) {
  return guarded([&] {
    current();
    if (bytes != 0) body();
  });
}

/// A log's size option holds its capacity on the way in and its length on the way out.
void write_log(std::span<CUjit_option> options, void** values, CUjit_option buffer_option, CUjit_option size_option,
               std::string_view text) {
  const auto buffer = std::ranges::find(options, buffer_option);
  const auto size = std::ranges::find(options, size_option);
  if (buffer == options.end() || size == options.end()) return;
  auto* const start = static_cast<char*>(values[buffer - options.begin()]);
  void*& size_value = values[size - options.begin()];
  const auto capacity = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(size_value));
  if (start != nullptr) size_value = reinterpret_cast<void*>(copy_text({start, capacity}, text));
}

std::vector<std::byte> pack_arguments(const Kernel& kernel, void* const* arguments) {
  std::vector<std::byte> packed(kernel.parameter_bytes, poison);
  for (const auto& [offset, bytes] : kernel.parameters) {
    std::memcpy(packed.data() + offset, host_bytes(*not_null(arguments)), bytes);
    ++arguments;
  }
  return packed;
}

CUresult look_up(CUresult error, const char* ErrorText::* field, const char** text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto found = std::ranges::find(error_texts, error, &ErrorText::code);
  *text = found == error_texts.end() ? nullptr : (*found).*field;
  return *text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

}  // namespace

CUresult cuInit(unsigned flags) {
  return guarded([&] {
    if (flags != 0) fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    driver().settings.reset();
    const Settings chosen = Settings::from_environment();
    if (chosen.device_count == 0) fail(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected: PTXSIM_DEVICES is 0");
    driver().settings = chosen;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return guarded(
      [&] { *not_null(version) = (driver().settings ? settings() : Settings::from_environment()).driver_version; });
}

CUresult cuGetErrorName(CUresult error, const char** name) { return look_up(error, &ErrorText::name, name); }

CUresult cuGetErrorString(CUresult error, const char** description) {
  const CUresult result = look_up(error, &ErrorText::description, description);
  if (result == CUDA_SUCCESS && error != CUDA_SUCCESS && error == this_thread.last_error) {
    *description = this_thread.last_message.data();
  }
  return result;
}

CUresult cuDeviceGetCount(int* count) {
  return guarded([&] { *not_null(count) = settings().device_count; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return guarded([&] { *not_null(device) = valid_device(ordinal); });
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice device) {
  return guarded([&] {
    valid_device(device);
    if (capacity <= 0) fail(CUDA_ERROR_INVALID_VALUE, "the name's buffer is empty");
    copy_text(std::span(not_null(name), capacity), fmt::format("ptxsim sm_{}", settings().architecture.number));
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return guarded([&] {
    valid_device(device);
    *not_null(value) = attribute_of(settings().architecture, attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return guarded([&] {
    *not_null(context) = &driver().contexts[valid_device(device)];
    ++(*context)->retain_count;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return guarded([&] {
    Context& context = driver().contexts[valid_device(device)];
    if (context.retain_count == 0) fail(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
    if (--context.retain_count == 0) context.reset();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return guarded([&] {
    if (context != nullptr) valid_context(context);
    if (top_of_stack() != nullptr) --this_thread.stack_depth;
    if (context != nullptr) push(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return guarded([&] { *not_null(context) = top_of_stack(); });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return guarded([&] { push(valid_context(context)); });
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  return guarded([&] {
    Context* const top = top_of_stack();
    if (top == nullptr) fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
    if (context != nullptr) *context = top;
    --this_thread.stack_depth;
  });
}

CUresult cuCtxSynchronize() {
  return guarded([] { current(); });
}

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, std::size_t bytes) {
  return guarded([&] {
    Context& context = current();
    not_null(pointer);
    if (bytes == 0) fail(CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
    *pointer = context.memory.allocate(bytes).address;
  });
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  return guarded([&] {
    current();
    if (pointer == 0) return;
    for (Context& context : driver().contexts) {
      if (context.memory.release(pointer)) return;
    }
    fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is not the start of a device allocation", pointer);
  });
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr destination, const void* source, std::size_t bytes) {
  return transfer(bytes, [&] { std::memcpy(device_bytes(destination, bytes), host_bytes(source), bytes); });
}

CUresult cuMemcpyDtoH_v2(void* destination, CUdeviceptr source, std::size_t bytes) {
  return transfer(bytes, [&] { std::memcpy(host_bytes(destination), device_bytes(source, bytes), bytes); });
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr destination, CUdeviceptr source, std::size_t bytes) {
  return transfer(bytes, [&] { std::memmove(device_bytes(destination, bytes), device_bytes(source, bytes), bytes); });
}

CUresult cuMemsetD8_v2(CUdeviceptr destination, unsigned char value, std::size_t bytes) {
  return transfer(bytes, [&] { std::memset(device_bytes(destination, bytes), value, bytes); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return guarded([&] {
    Context& context = current();
    not_null(module);
    const syntax::Tree source = syntax::parse(static_cast<const char*>(not_null(image)));
    check_module(source, settings());
    *module = context.modules.create(source, context.memory);
    for (Kernel& kernel : (*module)->kernels()) context.kernels.insert(&kernel);
  });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned option_count, CUjit_option* options,
                            void** values) {
  if (option_count != 0 && (options == nullptr || values == nullptr)) {
    return remember(CUDA_ERROR_INVALID_VALUE, "the options or their values are null");
  }
  const CUresult result = cuModuleLoadData(module, image);
  const std::span given(options, option_count);
  write_log(given, values, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
  write_log(given, values, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            result == CUDA_SUCCESS ? "" : this_thread.last_message.data());
  return result;
}

CUresult cuModuleUnload(CUmodule module) {
  return guarded([&] {
    for (Kernel& kernel : in_current(&Context::modules, module).kernels()) current().kernels.erase(&kernel);
    current().modules.destroy(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return guarded([&] {
    const auto kernels = in_current(&Context::modules, module).kernels();
    const auto found = std::ranges::find(kernels, std::string_view(not_null(name)), &Kernel::name);
    if (found == kernels.end()) fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel named {}", name);
    *not_null(function) = &*found;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return guarded([&] {
    Kernel& kernel = in_current(&Context::kernels, function);
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      fail(CUDA_ERROR_INVALID_VALUE, "function attribute {} is not simulated", static_cast<unsigned>(attribute));
    }
    const U64 limit = settings().architecture.shared_bytes_with_opt_in;
    if (value < 0 || kernel.static_shared_bytes + value > limit) {
      fail(CUDA_ERROR_INVALID_VALUE, "kernel {}: {} static and {} dynamic bytes of shared memory do not fit in {}",
           kernel.name, kernel.static_shared_bytes, value, limit);
    }
    kernel.dynamic_shared_limit = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  return guarded([&] {
    const Kernel& kernel = in_current(&Context::kernels, function);
    if (&owner_of(stream) != &current()) fail(CUDA_ERROR_INVALID_HANDLE, "the stream is not of the current context");
    if (extra != nullptr) fail(CUDA_ERROR_NOT_SUPPORTED, "arguments cannot be passed through `extra`");
    std::vector<std::byte> parameters = pack_arguments(kernel, arguments);
    const Launch launch{.kernel = kernel,
                        .memory = current().memory,
                        .grid_shape = {grid_x, grid_y, grid_z},
                        .block_shape = {block_x, block_y, block_z},
                        .dynamic_shared_bytes = shared_bytes,
                        .parameters = parameters};
    check_launch(launch);
    run(launch);
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return guarded([&] {
    if (flags > 1) fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0 or CU_STREAM_NON_BLOCKING");
    *not_null(stream) = current().streams.create();
  });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return guarded([&] { owner_of(&Context::streams, stream).streams.destroy(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return guarded([&] { owner_of(stream); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return guarded(
      [&] { *not_null(event) = current().events.create(Event{.is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0}); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return guarded([&] {
    if (&owner_of(stream) != &owner_of(&Context::events, event)) {
      fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream are of different contexts");
    }
    event->recorded_at = std::chrono::steady_clock::now();
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return guarded([&] { owner_of(&Context::events, event); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return guarded([&] {
    for (Event* event : {start, end}) {
      owner_of(&Context::events, event);
      if (!event->is_timed || !event->recorded_at) fail(CUDA_ERROR_INVALID_HANDLE, "an event has recorded no time");
    }
    *not_null(milliseconds) = std::chrono::duration<float, std::milli>(*end->recorded_at - *start->recorded_at).count();
  });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime(milliseconds, start, end);
}

CUresult cuEventDestroy_v2(CUevent event) {
  return guarded([&] { owner_of(&Context::events, event).events.destroy(event); });
}

}  // namespace ptxsim

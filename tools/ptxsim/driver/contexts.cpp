// Starting the driver; the texts of its errors; devices and their contexts.
#include <algorithm>
#include <cstdlib>

#include "driver/state.hpp"

namespace ptxsim {
namespace {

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
    {CUDA_ERROR_DEINITIALIZED, "CUDA_ERROR_DEINITIALIZED", "the driver has shut down"},
    {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {CUDA_ERROR_INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {CUDA_ERROR_INVALID_IMAGE, "CUDA_ERROR_INVALID_IMAGE", "invalid kernel image"},
    {CUDA_ERROR_INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT", "invalid context"},
    {CUDA_ERROR_INVALID_PTX, "CUDA_ERROR_INVALID_PTX", "invalid PTX"},
    {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "unsupported PTX version"},
    {CUDA_ERROR_INVALID_HANDLE, "CUDA_ERROR_INVALID_HANDLE", "invalid handle"},
    {CUDA_ERROR_ILLEGAL_STATE, "CUDA_ERROR_ILLEGAL_STATE", "the operation is not valid in this state"},
    {CUDA_ERROR_NOT_FOUND, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {CUDA_ERROR_NOT_READY, "CUDA_ERROR_NOT_READY", "the work has not finished"},
    {CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS", "illegal memory access"},
    {CUDA_ERROR_CONTEXT_IS_DESTROYED, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "the context is destroyed"},
    {CUDA_ERROR_ILLEGAL_INSTRUCTION, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "illegal instruction"},
    {CUDA_ERROR_MISALIGNED_ADDRESS, "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"},
    {CUDA_ERROR_INVALID_ADDRESS_SPACE, "CUDA_ERROR_INVALID_ADDRESS_SPACE", "operation in the wrong address space"},
    {CUDA_ERROR_INVALID_CLUSTER_SIZE, "CUDA_ERROR_INVALID_CLUSTER_SIZE", "invalid cluster size"},
    {CUDA_ERROR_LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED", "launch failure"},
    {CUDA_ERROR_NOT_SUPPORTED, "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
    {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "not permitted during a capture"},
    {CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "the capture is invalid"},
    {CUDA_ERROR_STREAM_CAPTURE_MERGE, "CUDA_ERROR_STREAM_CAPTURE_MERGE", "two captures would merge"},
    {CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "CUDA_ERROR_STREAM_CAPTURE_UNMATCHED", "another stream began the capture"},
    {CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "CUDA_ERROR_STREAM_CAPTURE_UNJOINED", "a fork was not joined"},
    {CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "CUDA_ERROR_STREAM_CAPTURE_ISOLATION", "a dependency leaves the capture"},
    {CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT", "the legacy stream is unusable"},
    {CUDA_ERROR_CAPTURED_EVENT, "CUDA_ERROR_CAPTURED_EVENT", "the event is a captured one"},
    {CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD",
     "another thread began the capture"},
    {CUDA_ERROR_UNKNOWN, "CUDA_ERROR_UNKNOWN", "unknown error"},
});

CUdevice valid_device(CUdevice device) {
  const int count = settings().device_count;
  if (device < 0 || device >= count) fail(CUDA_ERROR_INVALID_DEVICE, "there is no device {} among {}", device, count);
  return device;
}

void push(Context* context) {
  if (this_thread().stack_depth == this_thread().context_stack.size()) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "{} contexts were pushed and not popped", this_thread().stack_depth);
  }
  this_thread().context_stack[this_thread().stack_depth++] = context;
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
    // NVIDIA's driver shuts down at exit, before the statics that were made before it started are destroyed.
    [[maybe_unused]] static const int registered = std::atexit([] { driver().has_shut_down = true; });
  });
}

CUresult cuDriverGetVersion(int* version) {
  return guarded(
      [&] { *not_null(version) = (driver().settings ? settings() : Settings::from_environment()).driver_version; });
}

CUresult cuGetErrorName(CUresult error, const char** name) { return look_up(error, &ErrorText::name, name); }

CUresult cuGetErrorString(CUresult error, const char** description) {
  const CUresult result = look_up(error, &ErrorText::description, description);
  if (result == CUDA_SUCCESS && error != CUDA_SUCCESS && error == this_thread().last_error) {
    *description = this_thread().last_message.data();
  }
  return result;
}

CUresult cuDeviceGetCount(int* count) {
  return guarded([&] { *not_null(count) = settings().device_count; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return guarded([&] { *not_null(device) = valid_device(ordinal); });
}

CUresult cuDeviceGetName(char* name, int room, CUdevice device) {
  return guarded([&] {
    valid_device(device);
    if (room <= 0) fail(CUDA_ERROR_INVALID_VALUE, "the name's buffer is empty");
    copy_text(std::span(not_null(name), room), fmt::format("ptxsim sm_{}", settings().architecture.number));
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
    if (top_of_stack() != nullptr) --this_thread().stack_depth;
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
    --this_thread().stack_depth;
  });
}

}  // namespace ptxsim

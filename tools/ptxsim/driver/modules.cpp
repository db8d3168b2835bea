// Loading modules and launching their kernels.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "driver/kernels.hpp"
#include "driver/streams.hpp"

namespace ptxsim {
namespace {

template <class Set, class Object>
Object& in_current(Set Context::* set, Object* handle) {
  if (!(current().*set).contains(handle)) {
    fail(CUDA_ERROR_INVALID_HANDLE, "the handle is stale, or is not of the current context");
  }
  return *handle;
}

/// A log's size option holds its capacity on the way in and its length on the way out.
void write_log(std::span<CUjit_option> options, void** values, CUjit_option buffer_option, CUjit_option size_option,
               std::string_view text) {
  const auto buffer = std::ranges::find(options, buffer_option);
  const auto size = std::ranges::find(options, size_option);
  if (buffer == options.end() || size == options.end()) return;
  auto* const start = static_cast<char*>(values[buffer - options.begin()]);
  void*& size_value = values[size - options.begin()];
  const auto room = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(size_value));
  if (start != nullptr) size_value = reinterpret_cast<void*>(copy_text({start, room}, text));
}

std::vector<std::byte> pack_arguments(const Kernel& kernel, void* const* arguments) {
  std::vector<std::byte> packed(kernel.parameter_bytes, poison);
  for (const auto& [offset, bytes] : kernel.parameters) {
    std::memcpy(packed.data() + offset, host_bytes(*not_null(arguments)), bytes);
    ++arguments;
  }
  return packed;
}

/// A driver compiles outside its lock, so threads that load at once take no longer than one.
void take_time_to_compile() {
  const char* const milliseconds = std::getenv("PTXSIM_JIT_MILLISECONDS");
  if (milliseconds != nullptr) std::this_thread::sleep_for(std::chrono::milliseconds(std::atoi(milliseconds)));
}

void load(CUmodule* module, const void* image) {
  Context& context = current();
  not_null(module);
  const syntax::Tree source = syntax::parse(static_cast<const char*>(not_null(image)));
  check_module(source, settings());
  refuse_if_unsafe("loading a module");
  *module = context.modules.create(source, context.memory);
  for (Kernel& kernel : (*module)->kernels()) context.kernels.insert(&kernel);
}

/// A GPU reports a fault only to later calls, and then to all of them.
std::vector<Touch> run_in(Context& context, const Launch& launch) {
  try {
    return run(launch);
  } catch (const Error& fault) {
    if (!settings().has_sticky_faults) throw;
    context.fault = fault;
    return {};
  }
}

/// A programmatic dependent launch only may overlap the kernel before it, and here it never does.
void check_attribute(const CUlaunchAttribute& attribute, const Stream& stream) {
  if (attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "launch attribute {} is not simulated", static_cast<unsigned>(attribute.id));
  }
  if (attribute.value.programmaticStreamSerializationAllowed == 0) return;
  if (settings().architecture.number < 90) fail(CUDA_ERROR_NOT_SUPPORTED, "a programmatic launch needs sm_90");
  if (stream.capture && settings().driver_version < 12030) {
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a programmatic edge needs CUDA 12.3");
  }
}

void queue_kernel(const CUlaunchConfig& config, CUfunction function, void** arguments, void** extra) {
  Operation operation = kernel_operation({function, config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX,
                                          config.blockDimY, config.blockDimZ, config.sharedMemBytes, arguments, extra});
  Stream& target = stream_of(config.hStream);
  if (target.context != &current()) fail(CUDA_ERROR_INVALID_HANDLE, "the stream is not of the current context");
  for (unsigned i = 0; i < config.numAttrs; ++i) check_attribute(not_null(config.attrs)[i], target);
  enqueue(target, std::move(operation));
}

}  // namespace

Operation kernel_operation(const CUDA_KERNEL_NODE_PARAMS& call) {
  const Kernel& kernel = in_current(&Context::kernels, call.func);
  Context& context = current();
  if (call.extra != nullptr) fail(CUDA_ERROR_NOT_SUPPORTED, "arguments cannot be passed through `extra`");
  std::vector<std::byte> parameters = pack_arguments(kernel, call.kernelParams);
  Launch launch{.kernel = kernel,
                .memory = context.memory,
                .grid_shape = {call.gridDimX, call.gridDimY, call.gridDimZ},
                .block_shape = {call.blockDimX, call.blockDimY, call.blockDimZ},
                .dynamic_shared_bytes = call.sharedMemBytes,
                .parameters = parameters,
                .is_checked = settings().is_checked && settings().sample == 0,
                .sample = settings().sample};
  check_launch(launch);
  return {"kernel " + kernel.name, [&context, function = call.func, launch, parameters]() mutable {
            if (!context.kernels.contains(function)) fail(CUDA_ERROR_INVALID_HANDLE, "a kernel was unloaded");
            launch.parameters = parameters;
            return run_in(context, launch);
          }};
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  take_time_to_compile();
  return guarded([&] { load(module, image); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned option_count, CUjit_option* options,
                            void** values) {
  take_time_to_compile();
  const bool is_malformed = option_count != 0 && (options == nullptr || values == nullptr);
  const CUresult result = guarded([&] {
    if (is_malformed) fail(CUDA_ERROR_INVALID_VALUE, "the options or their values are null");
    load(module, image);
  });
  if (is_malformed) return result;
  const std::span given(options, option_count);
  write_log(given, values, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
  write_log(given, values, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            result == CUDA_SUCCESS ? "" : this_thread().last_message.data());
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

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return guarded([&] { *not_null(value) = attribute_of(in_current(&Context::kernels, function), attribute); });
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
    queue_kernel({grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, nullptr, 0}, function,
                 arguments, extra);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  return guarded([&] { queue_kernel(*not_null(config), function, arguments, extra); });
}

}  // namespace ptxsim

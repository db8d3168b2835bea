#include "driver/device.hpp"

#include <charconv>
#include <cstdlib>

#include "driver/limits.hpp"
#include "error.hpp"

namespace ptxsim {
namespace {

// Those of the T4, A100, L4 and H100.
constexpr auto architectures = std::to_array<Architecture>({
    {75, 40, 1024, 64 * 1024, 64 * 1024},
    {80, 108, 2048, 164 * 1024, 163 * 1024},
    {89, 58, 1536, 100 * 1024, 99 * 1024},
    {90, 132, 2048, 228 * 1024, 227 * 1024},
});

std::string_view from_environment(const char* variable, const char* fallback) {
  const char* const text = std::getenv(variable);
  return text != nullptr && *text != '\0' ? text : fallback;
}

Architecture architecture_from_environment() {
  const std::string_view name = from_environment("PTXSIM_ARCH", "sm_80");
  for (const Architecture& architecture : architectures) {
    if (name == fmt::format("sm_{}", architecture.number)) return architecture;
  }
  fail(CUDA_ERROR_INVALID_VALUE, "PTXSIM_ARCH is {}, but must be sm_75, sm_80, sm_89 or sm_90", name);
}

int integer_from_environment(const char* variable, int fallback, int lowest, int highest) {
  const std::string_view text = from_environment(variable, "");
  if (text.empty()) return fallback;
  int value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || *stop != '\0' || value < lowest || value > highest) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} is {}, but must be a number from {} to {}", variable, text, lowest, highest);
  }
  return value;
}

bool checks_from_environment() {
  const std::string_view word = from_environment("PTXSIM_CHECKS", "on");
  if (word != "on" && word != "off") fail(CUDA_ERROR_INVALID_VALUE, "PTXSIM_CHECKS is {}, but must be on or off", word);
  return word == "on";
}

/// CUDA 11.n brought PTX 7.n and CUDA 12.n brought 8.n, until CUDA 12.6 brought none.
int newest_ptx_version(int driver_version) {
  const int major = driver_version / 1000;
  const int minor = driver_version % 1000 / 10;
  if (major == 10) return 63 + minor;
  return 10 * (major - 4) + minor - (major == 12 && minor >= 6 ? 1 : 0);
}

int oldest_ptx_version(const syntax::Tree& module) {
  if (module.target_is_exact) return 80;
  if (module.target >= 89) return 78;
  if (module.target >= 86) return 71;
  if (module.target >= 80) return 70;
  return module.target >= 75 ? 63 : 0;
}

bool fits(Dim3 shape, Dim3 limit) {
  return shape.x <= limit.x && shape.y <= limit.y && shape.z <= limit.z && shape.volume() > 0;
}

U64 most_dynamic_shared_bytes(const Kernel& kernel) {
  return kernel.dynamic_shared_limit.value_or(limits::shared_bytes -
                                              std::min(kernel.static_shared_bytes, limits::shared_bytes));
}

}  // namespace

Settings Settings::from_environment() {
  return {.architecture = architecture_from_environment(),
          .is_checked = checks_from_environment(),
          .sample = static_cast<U32>(integer_from_environment("PTXSIM_SAMPLE", 0, 0, 65536)),
          .device_count = integer_from_environment("PTXSIM_DEVICES", 1, 0, most_devices),
          .driver_version = integer_from_environment("PTXSIM_DRIVER_VERSION", 13000, 10000, 99990),
          .has_sticky_faults = integer_from_environment("PTXSIM_STICKY_FAULTS", 0, 0, 1) == 1};
}

int attribute_of(const Architecture& architecture, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return limits::threads_per_block;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X: return limits::block_shape.x;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return limits::block_shape.y;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return limits::block_shape.z;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return limits::grid_shape.x;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y: return limits::grid_shape.y;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return limits::grid_shape.z;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return limits::shared_bytes;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY: return limits::constant_bytes;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return warp_size;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return limits::registers;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return architecture.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return architecture.threads_per_multiprocessor;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return architecture.number / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return architecture.number % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return architecture.shared_bytes_per_multiprocessor;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return architecture.shared_bytes_with_opt_in;
  }
  fail(CUDA_ERROR_INVALID_VALUE, "device attribute {} is not simulated", static_cast<unsigned>(attribute));
}

int attribute_of(const Kernel& kernel, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return static_cast<int>(kernel.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return static_cast<int>(most_dynamic_shared_bytes(kernel));
  }
  fail(CUDA_ERROR_INVALID_VALUE, "function attribute {} is not simulated", static_cast<unsigned>(attribute));
}

void check_module(const syntax::Tree& module, const Settings& settings) {
  const int newest = newest_ptx_version(settings.driver_version);
  if (module.version > newest) {
    fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the module has .version {:.1f}, but the driver knows only {:.1f}",
         module.version / 10.0, newest / 10.0);
  }
  const int device = settings.architecture.number;
  if (module.target > device || (module.target_is_exact && module.target != device)) {
    fail(CUDA_ERROR_INVALID_PTX, "the module has .target sm_{}, but the device is sm_{}", module.target, device);
  }
  if (const int oldest = oldest_ptx_version(module); module.version < oldest) {
    fail(CUDA_ERROR_INVALID_PTX, "the module's .target needs .version {:.1f} or newer", oldest / 10.0);
  }
}

void check_launch(const Launch& launch) {
  const Kernel& kernel = launch.kernel;
  const Dim3 block = launch.block_shape;
  const auto refuse = [&](std::string_view what, const std::string& value, const std::string& rule) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel {}: {} is {}, but must be {}", kernel.name, what, value, rule);
  };
  if (!fits(launch.grid_shape, limits::grid_shape)) {
    refuse("the grid", describe(launch.grid_shape), "from (1, 1, 1) to " + describe(limits::grid_shape));
  }
  if (!fits(block, limits::block_shape)) {
    refuse("the block", describe(block), "from (1, 1, 1) to " + describe(limits::block_shape));
  }
  const U64 most_threads = std::min(limits::threads_per_block, kernel.largest_block.value_or(block).volume());
  if (block.volume() > most_threads) {
    refuse("the block", describe(block), fmt::format("at most {} threads", most_threads));
  }
  if (kernel.required_block && block != *kernel.required_block) {
    refuse("the block", describe(block), describe(*kernel.required_block));
  }
  const Dim3 cluster = kernel.cluster_shape;
  if (cluster.volume() > limits::blocks_per_cluster ||
      (launch.grid_shape / cluster).volume() * cluster.volume() != launch.grid_shape.volume()) {
    fail(CUDA_ERROR_INVALID_CLUSTER_SIZE,
         "kernel {}: the cluster {} must have at most {} blocks and divide the grid {}", kernel.name, describe(cluster),
         limits::blocks_per_cluster, describe(launch.grid_shape));
  }
  const U64 most_shared = most_dynamic_shared_bytes(kernel);
  if (launch.dynamic_shared_bytes > most_shared) {
    refuse("dynamic shared memory", fmt::format("{} bytes", launch.dynamic_shared_bytes),
           fmt::format("at most {} unless cuFuncSetAttribute allows more", most_shared));
  }
}

}  // namespace ptxsim

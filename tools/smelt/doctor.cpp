#include <smelt/backend/backend.hpp>
#include <smelt/backend/cuda/driver.hpp>
#include <smelt/cache.hpp>
#include <smelt/codegen/llvm.hpp>
#include <smelt/core/shared_library.hpp>
#include <smelt/runtime/cache/disk_cache.hpp>
#include <smelt/runtime/targets.hpp>

#include "cache_summary.hpp"
#include "commands.hpp"
#include "numbered_files.hpp"

namespace smelt::command {
namespace {

/// Prints what `examine` finds, or else its error, which says what to do. True if it found something.
bool report(std::string_view subject, core::FunctionRef<std::string()> examine) {
  try {
    say("{:<9} ok       {}", subject, examine());
    return true;
  } catch (const Error& error) {
    say("{:<9} missing  {}", subject, error.what());
    return false;
  }
}

std::string describe_device(Device device) {
  const target::Target target = runtime::target_of(device);
  return core::format("{}: {}, {}", target.model, target.name(),
                      count_of(target.processors, device.is_cpu() ? "thread" : "multiprocessor"));
}

/// Also counts the GPUs.
std::string describe_driver(int& gpus) {
  const backend::cuda::Driver& driver = backend::cuda::driver();
  int version = 0;
  driver.check(driver.cuDriverGetVersion(&version), "asking for the driver's version");
  driver.check(driver.cuDeviceGetCount(&gpus), "counting devices");
  return core::format("for CUDA {}.{}, with {}, in {}", version / 1000, version % 1000 / 10, count_of(gpus, "GPU"),
                      core::library_holding(reinterpret_cast<const void*>(driver.cuInit)));
}

std::string describe_cache() {
  const std::string summary = summary_of(list_cache());
  const std::string folder = cache_folder();
  if (runtime::is_export(folder)) return core::format("'{}', an export of {}", folder, summary);
  require_writable(folder);
  return core::format("'{}', with {}, of at most {}", folder, summary, as_size(cache_limits().disk_bytes));
}

/// Takes the default device as far as it can be taken.
std::string try_default_device() {
  const Device device = Device::by_default();
  if (runtime::is_export(cache_folder())) {
    return core::format("{} runs the export's code for {}", device, runtime::likeliest_target(device).architecture);
  }
  // Code from the cache would prove nothing about LLVM.
  set_cache_folder("");
  const Tensor<float> x = tensor<float>({2}, {1.5F, -2}, {.device = device});
  if (eval(relu(x)).to_vector() != std::vector<float>{1.5F, 0}) core::fail("a kernel gave a wrong result");
  return core::format("{} compiled and ran a kernel; tuning is {}", device, tune_mode());
}

}  // namespace

void examine_machine() {
  report("LLVM", [] { return codegen::describe_llvm(); });
  report("cpu", [] { return describe_device(Device::cpu()); });
  int gpus = 0;
  report("driver", [&] { return describe_driver(gpus); });
  for (int index = 0; index < gpus; ++index) {
    report(to_string(Device::cuda(index)), [&] { return describe_device(Device::cuda(index)); });
  }
  report("cache", [] { return describe_cache(); });
  if (!report("default", [] { return try_default_device(); })) core::fail("nothing can run on the default device");
}

}  // namespace smelt::command

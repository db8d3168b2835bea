#pragma once

#include <unordered_map>

#include "smelt/backend/devices.hpp"
#include "smelt/codegen/emitter.hpp"
#include "smelt/codegen/llvm.hpp"
#include "smelt/core/clock.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/runtime/disk_cache.hpp"
#include "smelt/runtime/kernel_cache.hpp"
#include "smelt/runtime/stats.hpp"

namespace smelt::runtime {

SMELT_INLINE schedule::Target gpu_target(const std::string& architecture) {
  constexpr int typical_multiprocessors = 108;
  codegen::ptx_version(architecture);
  const int capability = core::parse_count(std::string_view(architecture).substr(3)).value();
  // No more shared memory than every GPU that runs this PTX has.
  return {.is_gpu = true,
          .architecture = architecture,
          .processors = typical_multiprocessors,
          .capability = capability,
          .shared_bytes = capability >= 80 ? 99 << 10 : 64 << 10};
}

SMELT_INLINE schedule::Target target_of(Device device) {
  const auto& [model, processors, major, minor, shared_bytes] = backend::backend_of(device).description();
  if (device.is_cuda()) {
    schedule::Target target = gpu_target(codegen::architecture_for(major, minor));
    target.processors = processors;
    target.shared_bytes = shared_bytes;
    return target;
  }
  if (major < 2) core::fail("running kernels on the CPU needs an x86-64 processor with SSE4.2, and this is {}", model);
  return {.architecture = core::format("x86-64-v{}", major),
          .vector_bytes = 4 << major,
          .vector_registers = major == 4 ? 32 : 16,
          .processors = processors};
}

inline std::string compile_or_fetch(const std::string& name, const std::string& module,
                                    const schedule::Target& target) {
  static const auto* const disk = new DiskCache(DiskCache::shelf("kernels"));
  const std::string key = core::format("; {}\n{}", codegen::compile_options(target), module);
  if (auto code = disk->find(key)) {
    ++counters.kernels_loaded;
    core::log(core::LogLevel::debug, "found {} for {} in the cache", name, target.architecture);
    return std::move(*code);
  }
  const double start = core::now();
  std::string code = codegen::compile_module(module, target);
  ++counters.kernels_compiled;
  core::log(core::LogLevel::info, "compiled {} for {} in {:.0f} ms", name, target.architecture,
            1e3 * (core::now() - start));
  disk->store(key, code);
  return code;
}

SMELT_INLINE std::string code_for(const schedule::Function& function, const schedule::Target& target) {
  return compile_or_fetch(function.name, codegen::emit_module(function, target), target);
}

SMELT_INLINE backend::Entry entry_for(const schedule::Function& function, Device device) {
  struct Loaded {
    core::Mutex mutex;
    std::unordered_map<std::string, backend::Entry> entries;
  };
  static auto* const loaded = new Loaded;
  const schedule::Target target = target_of(device);
  const std::string module = codegen::emit_module(function, target);
  const std::lock_guard lock(loaded->mutex);
  backend::Entry& entry = loaded->entries[to_string(device) + module];
  if (entry == nullptr) {
    entry = backend::backend_of(device).load(compile_or_fetch(function.name, module, target), function.name);
  }
  return entry;
}

}  // namespace smelt::runtime

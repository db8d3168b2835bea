#pragma once

#include <algorithm>
#include <exception>
#include <unordered_map>
#include <unordered_set>

#include "smelt/backend/devices.hpp"
#include "smelt/codegen/emitter.hpp"
#include "smelt/codegen/llvm.hpp"
#include "smelt/core/clock.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/parallel.hpp"
#include "smelt/core/sort.hpp"
#include "smelt/core/unique_id.hpp"
#include "smelt/runtime/cache/disk_cache.hpp"
#include "smelt/runtime/cache/disk_space.hpp"
#include "smelt/runtime/cache/kernel_cache.hpp"
#include "smelt/runtime/cache/kernel_symbols.hpp"
#include "smelt/runtime/cache/settings.hpp"
#include "smelt/runtime/stats.hpp"

namespace smelt::runtime {

inline std::size_t compiler_threads() { return backend::backend_of(Device::cpu()).description().processors; }

inline std::string code_key(std::string_view module, const target::Target& target) {
  return core::format("; {}\n{}", codegen::compile_options(target), module);
}

/// Where there is no LLVM, the mistake may as well be in the cache's path, so the error names both.
inline std::string compile_on_miss(const std::string& name, const std::string& module, const target::Target& target) {
  try {
    return codegen::compile_module(module, target);
  } catch (const Error& error) {
    if (codegen::has_llvm() || cache_folder().empty()) throw;
    core::fail("{}; the cache {} lacks the kernel {}, and is not an export", error.what(), cache_folder(), name);
  }
}

inline std::string compile_or_fetch(const std::string& name, const std::string& module, const target::Target& target) {
  const DiskCache disk = DiskCache::shelf(kernel_shelf);
  const std::string key = code_key(module, target);
  if (auto code = disk.find(key)) {
    ++counters.kernels_loaded;
    core::log(core::LogLevel::debug, "found {} for {} in the cache", name, target.architecture);
    return std::move(*code);
  }
  if (const std::string root = cache_folder(); is_export(root)) {
    core::fail("the export {} lacks the kernel {} for {}, or its entry is damaged", root, name, target.architecture);
  }
  const double start = core::now();
  std::string code = compile_on_miss(name, module, target);
  ++counters.kernels_compiled;
  core::log(core::LogLevel::info, "compiled {} for {} in {:.0f} ms", name, target.architecture,
            1e3 * (core::now() - start));
  disk.store(key, code);
  return code;
}

/// Does a short job for each of `count` kernels, on several threads if there are many.
inline void for_each_kernel(std::size_t count, core::FunctionRef<void(std::size_t)> job) {
  // Scheduling or printing a small kernel takes about as long as starting a thread.
  constexpr std::size_t fewest_for_a_thread = 4;
  core::run_in_parallel(count, std::min(compiler_threads(), count / fewest_for_a_thread), job);
}

inline core::Vector<std::string> emit_modules(const Functions& functions, const target::Target& target) {
  core::Vector<std::string> modules(functions.size());
  for_each_kernel(functions.size(),
                  [&](std::size_t which) { modules[which] = codegen::emit_module(*functions[which], target); });
  return modules;
}

/// Runs the jobs on the CPU's threads, and notes the target in the cache, where an export will need it.
inline void compile_for(const target::Target& target, std::size_t count, core::FunctionRef<void(std::size_t)> job) {
  if (count == 0) return;
  const DiskCache targets = DiskCache::shelf(target_shelf);
  if (!targets.find(describe_target(target))) targets.store(describe_target(target), "");
  core::run_in_parallel(count, compiler_threads(), job);
}

/// The code that this process has loaded, or is about to.
class LoadedCode {
 public:
  struct Entry : Code {
    Device device = Device::cpu();
    std::string name;
    std::string key;    // the cache's epoch, the device and the architecture, a newline, and the module
    core::Mutex mutex;  // whoever takes it first loads the code, and the others wait there
    std::exception_ptr failure;
    std::atomic<bool> is_loaded = false;
    std::uint64_t last_use = 0;
  };

  static LoadedCode& instance() {
    static auto* const loaded = new LoadedCode;
    return *loaded;
  }

  std::shared_ptr<Entry> entry_for(const ir::Function& function, const std::string& module, Device device,
                                   const target::Target& target) {
    std::string key = core::format("{} {} {}\n{}", cache_epoch(), device, target.architecture, module);
    const std::lock_guard lock(mutex_);
    const auto known = entries_.find(key);
    auto entry = known != entries_.end() ? known->second : std::make_shared<Entry>();
    entry->last_use = ++clock_;
    if (known != entries_.end()) return entry;
    entry->id = core::unique_id();
    entry->device = device;
    entry->name = function.name;
    entry->symbol = symbol_for(function, module);
    entry->key = std::move(key);
    return entries_[entry->key] = entry;
  }

  /// A failure reaches all who hold the entry. Those who ask later get a new one.
  void load(Entry& entry, const target::Target& target) {
    const std::lock_guard turn(entry.mutex);
    if (entry.failure != nullptr) std::rethrow_exception(entry.failure);
    if (entry.is_loaded) return;
    try {
      const std::string code = compile_or_fetch(entry.name, entry.key.substr(entry.key.find('\n') + 1), target);
      entry.module = load_as(entry.symbol, entry.device, code, entry.name);
      entry.bytes = std::ssize(entry.key) + std::ssize(code);
    } catch (...) {
      entry.failure = std::current_exception();
      const std::lock_guard lock(mutex_);
      entries_.erase(entry.key);
      throw;
    }
    bytes_ += entry.bytes;
    entry.is_loaded = true;
  }

  void trim(std::int64_t limit) {
    const std::lock_guard lock(mutex_);
    while (bytes_ > limit) {
      std::shared_ptr<Entry> oldest;
      for (const auto& [key, entry] : entries_) {
        if (entry.use_count() > 1 || entry->uses.graphs != 0) continue;
        if (oldest == nullptr || entry->last_use < oldest->last_use) oldest = entry;
      }
      if (oldest == nullptr) return;
      if (oldest->is_loaded && !backend::backend_of(oldest->device).unload(oldest->module, oldest->uses)) {
        oldest->last_use = ++clock_;
        return;
      }
      bytes_ -= oldest->bytes;
      entries_.erase(oldest->key);
    }
  }

 private:
  core::Mutex mutex_;
  std::unordered_map<std::string_view, std::shared_ptr<Entry>> entries_;
  std::atomic<std::int64_t> bytes_ = 0;
  std::uint64_t clock_ = 0;
};

SMELT_INLINE core::Vector<std::shared_ptr<Code>> load_code(const Functions& functions, Device device,
                                                           const target::Target& target) {
  LoadedCode& loaded = LoadedCode::instance();
  core::Vector<std::shared_ptr<Code>> codes;
  core::Vector<LoadedCode::Entry*> wanted;
  std::unordered_set<std::uint64_t> seen;
  for (const std::string& module : emit_modules(functions, target)) {
    const auto entry = loaded.entry_for(*functions[codes.size()], module, device, target);
    codes.push_back(entry);
    if (!entry->is_loaded && seen.insert(entry->id).second) wanted.push_back(entry.get());
  }
  // The longest go first, so that no thread is left with one at the end.
  core::sort_by(wanted, [](const LoadedCode::Entry* entry) { return -std::ssize(entry->key); });
  compile_for(target, wanted.size(), [&](std::size_t which) { loaded.load(*wanted[which], target); });
  loaded.trim(cache_limits().code_bytes);
  return codes;
}

SMELT_INLINE core::Vector<std::string> code_for(const Functions& functions, const target::Target& target) {
  const core::Vector<std::string> modules = emit_modules(functions, target);
  core::Vector<std::size_t> firsts(modules.size(), 0);  // for each, the first that is the same
  for (std::size_t which = 0; which < modules.size(); ++which) {
    while (modules[firsts[which]] != modules[which]) ++firsts[which];
  }
  core::Vector<std::string> codes(functions.size());
  compile_for(target, functions.size(), [&](std::size_t which) {
    if (firsts[which] == which) codes[which] = compile_or_fetch(functions[which]->name, modules[which], target);
  });
  for (std::size_t which = 0; which < codes.size(); ++which) codes[which] = codes[firsts[which]];
  return codes;
}

SMELT_INLINE bool can_compile() { return !is_export(cache_folder()) && codegen::has_llvm(); }

SMELT_INLINE bool is_stored(const ir::Function& function, const target::Target& target) {
  return DiskCache::shelf(kernel_shelf).has(code_key(codegen::emit_module(function, target), target));
}

}  // namespace smelt::runtime

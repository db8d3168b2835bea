// Finds and opens LLVM's shared library, and keeps its users from outliving it.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "smelt/codegen/llvm_api.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/core/shared_library.hpp"

namespace smelt::codegen {

inline constexpr unsigned oldest_llvm = 19;

inline core::SharedLibrary find_llvm() {
  if (const auto path = core::environment("SMELT_LLVM")) {
    core::SharedLibrary library(*path);
    if (!library.is_open()) core::fail("cannot open the LLVM that SMELT_LLVM names: {}", library.failure());
    return library;
  }
  constexpr unsigned newest_tried = 30;
  for (unsigned version = newest_tried; version >= oldest_llvm; --version) {
    for (const std::string& name : {core::format("libLLVM.so.{}.1", version), core::format("libLLVM-{}.so", version)}) {
      core::SharedLibrary library(name);
      if (library.is_open()) return library;
    }
  }
  core::SharedLibrary library("libLLVM.so");
  if (library.is_open()) return library;
  core::fail(
      "compiling a kernel needs LLVM {0} or newer, and none was found: install it (libllvm{0} on Debian and "
      "Ubuntu) or set SMELT_LLVM to its shared library",
      oldest_llvm);
}

inline LlvmApi open_llvm() {
  const core::SharedLibrary library = find_llvm();
  LlvmApi api;
#define SMELT_BIND(name, ...) library.bind(api.name, #name, "LLVM 19 or newer");
  SMELT_LLVM_FUNCTIONS(SMELT_BIND)
#undef SMELT_BIND
  const auto [major, minor, patch] = api.version();
  if (major < oldest_llvm) core::fail("{} is LLVM {}, but Smelt needs {} or newer", library.name(), major, oldest_llvm);

  // A build of LLVM may lack a backend. Asking for its triple then says so.
  for (const char* backend : {"X86", "AArch64", "NVPTX"}) {
    for (const char* part : {"TargetInfo", "Target", "TargetMC", "AsmPrinter"}) {
      void* initialize = library.find(core::format("LLVMInitialize{}{}", backend, part).c_str());
      if (initialize != nullptr) reinterpret_cast<void (*)()>(initialize)();
    }
  }
  core::log(core::LogLevel::info, "opened LLVM {}.{}.{} ({})", major, minor, patch, library.name());
  return api;
}

inline const LlvmApi& llvm() {
  static const LlvmApi api = open_llvm();
  return api;
}

/// LLVM is opened late, so at exit it is destroyed before the program's own statics. Exit and `fork` wait for the
/// compilations that hold one of these, and after exit there can be no more.
class CompilationGuard {
 public:
  CompilationGuard() {
    ++under_way;
    if (!is_exiting) return;
    --under_way;
    core::fail("a new kernel cannot be compiled while the process exits, since LLVM has shut down");
  }
  CompilationGuard(const CompilationGuard&) = delete;
  CompilationGuard& operator=(const CompilationGuard&) = delete;
  ~CompilationGuard() { --under_way; }

  enum class Milestone { opened, used_for_cpu, used_for_gpu };

  /// Handlers run newest first, and LLVM makes statics at each of these.
  static void register_after(Milestone milestone) {
    static std::atomic<bool> is_registered[3];
    if (!is_registered[static_cast<int>(milestone)].exchange(true)) std::atexit(close);
  }

 private:
  static void close() {
    constexpr unsigned microseconds = 200;
    is_exiting = true;
    while (under_way > 0) usleep(microseconds);
  }

  static inline std::atomic<int> under_way = 0;
  static inline std::atomic<bool> is_exiting = false;

  core::Mutex against_fork_;
  std::lock_guard<std::mutex> lock_{against_fork_};
};

}  // namespace smelt::codegen

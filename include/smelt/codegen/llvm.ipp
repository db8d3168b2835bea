#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <memory>

#include "smelt/codegen/emitter.hpp"
#include "smelt/codegen/llvm.hpp"
#include "smelt/codegen/llvm_api.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/core/shared_library.hpp"

namespace smelt::codegen {

inline constexpr unsigned oldest_llvm = 19;

// Schedules vectorise and unroll for themselves, so a short pipeline is enough, and is much quicker than O2.
inline constexpr const char* pass_pipeline =
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),early-cse<memssa>)";

struct GpuArchitecture {
  int capability;
  int ptx_version;
};

// LLVM 19 knows all of these. A newer GPU runs the last one's PTX.
inline constexpr GpuArchitecture gpu_architectures[] = {{70, 60}, {75, 63}, {80, 70}, {86, 71},
                                                        {87, 74}, {89, 78}, {90, 78}};

SMELT_INLINE int ptx_version(const std::string& architecture) {
  std::string supported;
  for (const auto [capability, version] : gpu_architectures) {
    if (architecture == core::format("sm_{}", capability)) return version;
    supported += core::format("{}sm_{}", supported.empty() ? "" : ", ", capability);
  }
  core::fail(
      "'{}' is not a GPU architecture that Smelt compiles for; use one of {} (newer GPUs run the last one's PTX)",
      architecture, supported);
}

SMELT_INLINE std::string architecture_for(int major, int minor) {
  int best = 0;
  for (const GpuArchitecture& known : gpu_architectures) {
    if (known.capability <= 10 * major + minor) best = known.capability;
  }
  if (best == 0) core::fail("the GPU has compute capability {}.{}, but Smelt needs 7.0 or newer", major, minor);
  return core::format("sm_{}", best);
}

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
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  api.LLVMGetVersion(&major, &minor, &patch);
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

/// LLVM's name for the least processor of the architecture.
inline std::string processor_of(const schedule::Target& target) {
  return target.is_arm() ? "generic" : target.architecture;
}

inline std::string features_of(const schedule::Target& target) {
  if (target.is_arm()) return "+neon,+fix-cortex-a53-835769";
  return target.is_gpu ? core::format("+ptx{}", ptx_version(target.architecture)) : "";
}

SMELT_INLINE std::string compile_options(const schedule::Target& target) {
  return core::format("{} {} {} O{} {}", triple_of(target), target.architecture, features_of(target),
                      LlvmApi::level_default, pass_pipeline);
}

/// One module's trip through LLVM, in a context of its own.
class Compilation {
 public:
  explicit Compilation(const schedule::Target& target) : is_gpu_(target.is_gpu) {
    // Without a handler, LLVM ends the process on an error.
    api_.LLVMContextSetDiagnosticHandler(context_.get(), note_diagnostic, this);
    const std::string triple = triple_of(target);
    void* backend = nullptr;
    if (api_.LLVMGetTargetFromTriple(triple.c_str(), &backend, &message_) != 0) {
      core::fail("this LLVM cannot compile for {}: {}", triple, take_message());
    }
    machine_.reset(api_.LLVMCreateTargetMachine(backend, triple.c_str(), processor_of(target).c_str(),
                                                features_of(target).c_str(), LlvmApi::level_default,
                                                LlvmApi::relocation_pic, LlvmApi::code_model_default));
  }

  std::string run(const std::string& text) {
    void* parsed = nullptr;
    void* source = api_.LLVMCreateMemoryBufferWithMemoryRangeCopy(text.data(), text.size(), "kernel");
    check(api_.LLVMParseIRInContext(context_.get(), source, &parsed, &message_));  // takes `source` over
    const Handle module(parsed, api_.LLVMDisposeModule);
    check(api_.LLVMVerifyModule(parsed, LlvmApi::return_status_action, &message_));
    const Handle layout(api_.LLVMCreateTargetDataLayout(machine_.get()), api_.LLVMDisposeTargetData);
    api_.LLVMSetModuleDataLayout(parsed, layout.get());

    const Handle options(api_.LLVMCreatePassBuilderOptions(), api_.LLVMDisposePassBuilderOptions);
    if (void* error = api_.LLVMRunPasses(parsed, pass_pipeline, machine_.get(), options.get())) {
      const std::unique_ptr<char, void (*)(char*)> reason(api_.LLVMGetErrorMessage(error),
                                                          api_.LLVMDisposeErrorMessage);
      diagnostics_ += reason.get();
      check(1);
    }

    void* emitted = nullptr;
    const int file_type = is_gpu_ ? LlvmApi::assembly_file : LlvmApi::object_file;
    const int status = api_.LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), parsed, file_type, &message_, &emitted);
    const Handle code(emitted, api_.LLVMDisposeMemoryBuffer);
    check(status);
    return {api_.LLVMGetBufferStart(emitted), api_.LLVMGetBufferSize(emitted)};
  }

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  static void note_diagnostic(void* diagnostic, void* self) {
    if (llvm().LLVMGetDiagInfoSeverity(diagnostic) != LlvmApi::diagnostic_error) return;
    char* description = llvm().LLVMGetDiagInfoDescription(diagnostic);
    static_cast<Compilation*>(self)->diagnostics_ += description;
    llvm().LLVMDisposeMessage(description);
  }

  std::string take_message() {
    const std::unique_ptr<char, void (*)(char*)> message(std::exchange(message_, nullptr), api_.LLVMDisposeMessage);
    return message != nullptr ? message.get() : "";
  }

  void check(int status) {
    const std::string reason = take_message() + diagnostics_;
    if (status == 0 && diagnostics_.empty()) return;
    core::throw_internal_error(core::format("LLVM accepts a kernel, but it says: {}", reason).c_str());
  }

  const LlvmApi& api_ = llvm();
  bool is_gpu_;
  char* message_ = nullptr;
  std::string diagnostics_;
  Handle context_{api_.LLVMContextCreate(), api_.LLVMContextDispose};
  Handle machine_{nullptr, api_.LLVMDisposeTargetMachine};
};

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

SMELT_INLINE bool has_llvm() {
  try {
    const CompilationGuard guard;
    llvm();
    CompilationGuard::register_after(CompilationGuard::Milestone::opened);
    return true;
  } catch (const Error&) {
    return false;
  }
}

SMELT_INLINE std::string describe_llvm() {
  const CompilationGuard guard;
  unsigned version[3] = {};
  llvm().LLVMGetVersion(&version[0], &version[1], &version[2]);
  CompilationGuard::register_after(CompilationGuard::Milestone::opened);
  return core::format("{}.{}.{}, in {}", version[0], version[1], version[2],
                      core::library_holding(reinterpret_cast<const void*>(llvm().LLVMGetVersion)));
}

SMELT_INLINE std::string compile_module(const std::string& module, const schedule::Target& target) {
  using Milestone = CompilationGuard::Milestone;
  const CompilationGuard guard;
  Compilation compilation(target);
  CompilationGuard::register_after(Milestone::opened);
  std::string code = compilation.run(module);
  CompilationGuard::register_after(target.is_gpu ? Milestone::used_for_gpu : Milestone::used_for_cpu);
  return code;
}

}  // namespace smelt::codegen

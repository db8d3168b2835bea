#pragma once

#include <memory>

#include "smelt/codegen/cluster_ptx.hpp"
#include "smelt/codegen/emitter.hpp"
#include "smelt/core/join.hpp"

#include "smelt/codegen/llvm.hpp"
#include "smelt/codegen/llvm_library.hpp"

namespace smelt::codegen {

// Schedules vectorise and unroll for themselves, so a short pipeline is enough, and is much quicker than O2.
inline constexpr const char* pass_pipeline =
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),early-cse<memssa>)";

/// LLVM's name for the least processor of the architecture.
inline std::string processor_of(const target::Target& target) {
  return target.is_arm() ? "generic" : target.architecture;
}

SMELT_INLINE std::string compile_options(const target::Target& target) {
  return core::format("{} {} {} O{} {}{}", triple_of(target), target.architecture, features_of(target),
                      LlvmApi::level_default, pass_pipeline, target.is_gpu ? " no-inferred-flags" : "");
}

/// Optimised IR without the flags that LLVM put on its arithmetic, some of which hold only under their branch. Its PTX
/// backend hoists such an instruction, and then reuses it for the same sum where the flag is false (seen in 19 and 22).
inline std::string without_inferred_flags(std::string text) {
  const auto replace = [&](std::string_view words, std::string_view others) {
    std::string result;
    std::size_t done = 0;
    for (std::size_t at = text.find(words); at != std::string::npos; at = text.find(words, done)) {
      result.append(text, done, at - done).append(others);
      done = at + words.size();
    }
    text = result.append(text, done);
  };
  replace(" or disjoint ", " add ");
  for (const char* flag : {" nuw ", " nsw ", " exact ", " nneg ", " samesign "}) replace(flag, " ");
  return text;
}

/// One module's trip through LLVM, in a context of its own.
class Compilation {
 public:
  explicit Compilation(const target::Target& target) : is_gpu_(target.is_gpu) {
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
    Handle module = parse(text);
    optimize(module.get());
    if (is_gpu_) module = parse(without_inferred_flags(take(api_.LLVMPrintModuleToString(module.get()))));
    return is_gpu_ ? with_cluster_directives(emit(module.get()), text) : emit(module.get());
  }

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Handle parse(const std::string& text) {
    void* parsed = nullptr;
    void* source = api_.LLVMCreateMemoryBufferWithMemoryRangeCopy(text.data(), text.size(), "kernel");
    check(api_.LLVMParseIRInContext(context_.get(), source, &parsed, &message_));  // takes `source` over
    Handle module(parsed, api_.LLVMDisposeModule);
    check(api_.LLVMVerifyModule(parsed, LlvmApi::return_status_action, &message_));
    const Handle layout(api_.LLVMCreateTargetDataLayout(machine_.get()), api_.LLVMDisposeTargetData);
    api_.LLVMSetModuleDataLayout(parsed, layout.get());
    return module;
  }

  void optimize(void* module) {
    const Handle options(api_.LLVMCreatePassBuilderOptions(), api_.LLVMDisposePassBuilderOptions);
    if (void* error = api_.LLVMRunPasses(module, pass_pipeline, machine_.get(), options.get())) {
      const std::unique_ptr<char, void (*)(char*)> reason(api_.LLVMGetErrorMessage(error),
                                                          api_.LLVMDisposeErrorMessage);
      diagnostics_ += reason.get();
      check(1);
    }
  }

  std::string emit(void* module) {
    void* emitted = nullptr;
    const int file_type = is_gpu_ ? LlvmApi::assembly_file : LlvmApi::object_file;
    const int status = api_.LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), module, file_type, &message_, &emitted);
    const Handle code(emitted, api_.LLVMDisposeMemoryBuffer);
    check(status);
    return {api_.LLVMGetBufferStart(emitted), api_.LLVMGetBufferSize(emitted)};
  }

  static void note_diagnostic(void* diagnostic, void* self) {
    if (llvm().LLVMGetDiagInfoSeverity(diagnostic) != LlvmApi::diagnostic_error) return;
    char* description = llvm().LLVMGetDiagInfoDescription(diagnostic);
    static_cast<Compilation*>(self)->diagnostics_ += description;
    llvm().LLVMDisposeMessage(description);
  }

  std::string take(char* text) const {
    const std::unique_ptr<char, void (*)(char*)> owned(text, api_.LLVMDisposeMessage);
    return text != nullptr ? text : "";
  }

  std::string take_message() { return take(std::exchange(message_, nullptr)); }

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
  const auto [major, minor, patch] = llvm().version();
  CompilationGuard::register_after(CompilationGuard::Milestone::opened);
  return core::format("{}.{}.{}, in {}", major, minor, patch,
                      core::library_holding(reinterpret_cast<const void*>(llvm().LLVMGetVersion)));
}

SMELT_INLINE std::string compile_module(const std::string& module, const target::Target& target) {
  using Milestone = CompilationGuard::Milestone;
  const CompilationGuard guard;
  Compilation compilation(target);
  CompilationGuard::register_after(Milestone::opened);
  std::string code = compilation.run(module);
  CompilationGuard::register_after(target.is_gpu ? Milestone::used_for_gpu : Milestone::used_for_cpu);
  return code;
}

}  // namespace smelt::codegen

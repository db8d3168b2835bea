// The functions of LLVM's C API that Smelt calls. A test holds this table against the llvm-c headers.
// Opaque handles are `void*` here, and enumerations and booleans are `int`.
#pragma once

#include <cstddef>
#include <type_traits>

// clang-format off
#define SMELT_LLVM_FUNCTIONS(X)                                                                                \
  X(LLVMGetVersion, void(unsigned*, unsigned*, unsigned*))                                                     \
  X(LLVMContextCreate, void*())                                                                                \
  X(LLVMContextDispose, void(void*))                                                                           \
  X(LLVMContextSetDiagnosticHandler, void(void*, void (*)(void*, void*), void*))                               \
  X(LLVMGetDiagInfoSeverity, int(void*))                                                                       \
  X(LLVMGetDiagInfoDescription, char*(void*))                                                                  \
  X(LLVMCreateMemoryBufferWithMemoryRangeCopy, void*(const char*, std::size_t, const char*))                   \
  X(LLVMGetBufferStart, const char*(void*))                                                                    \
  X(LLVMGetBufferSize, std::size_t(void*))                                                                     \
  X(LLVMDisposeMemoryBuffer, void(void*))                                                                      \
  X(LLVMParseIRInContext, int(void*, void*, void**, char**))                                                   \
  X(LLVMVerifyModule, int(void*, int, char**))                                                                 \
  X(LLVMPrintModuleToString, char*(void*))                                                                     \
  X(LLVMDisposeModule, void(void*))                                                                            \
  X(LLVMDisposeMessage, void(char*))                                                                           \
  X(LLVMGetTargetFromTriple, int(const char*, void**, char**))                                                 \
  X(LLVMCreateTargetMachine, void*(void*, const char*, const char*, const char*, int, int, int))               \
  X(LLVMDisposeTargetMachine, void(void*))                                                                     \
  X(LLVMCreateTargetDataLayout, void*(void*))                                                                  \
  X(LLVMSetModuleDataLayout, void(void*, void*))                                                               \
  X(LLVMDisposeTargetData, void(void*))                                                                        \
  X(LLVMCreatePassBuilderOptions, void*())                                                                     \
  X(LLVMDisposePassBuilderOptions, void(void*))                                                                \
  X(LLVMRunPasses, void*(void*, const char*, void*, void*))                                                    \
  X(LLVMGetErrorMessage, char*(void*))                                                                         \
  X(LLVMDisposeErrorMessage, void(char*))                                                                      \
  X(LLVMTargetMachineEmitToMemoryBuffer, int(void*, void*, int, char**, void**))
// clang-format on

namespace smelt::codegen {

struct LlvmApi {
  static constexpr int diagnostic_error = 0;
  static constexpr int return_status_action = 2;
  static constexpr int level_default = 2;
  static constexpr int relocation_pic = 2;
  static constexpr int code_model_default = 0;
  static constexpr int assembly_file = 0;
  static constexpr int object_file = 1;

#define SMELT_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  SMELT_LLVM_FUNCTIONS(SMELT_DECLARE)
#undef SMELT_DECLARE

  struct Version {
    unsigned major = 0;
    unsigned minor = 0;
    unsigned patch = 0;
  };

  Version version() const {
    Version own;
    LLVMGetVersion(&own.major, &own.minor, &own.patch);
    return own;
  }
};

}  // namespace smelt::codegen

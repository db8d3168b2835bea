// Smelt declares the C functions of LLVM and CUDA for itself, so that it builds without them. Here they meet the real
// declarations.
#include "support/catch.hpp"

#if __has_include(<cuda.h>) && __has_include(<llvm-c/Core.h>)

#include <cuda.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <smelt/backend/cuda/driver.hpp>
#include <smelt/codegen/llvm_api.hpp>

// Recent headers redirect this name to a version that older drivers lack, and that has the same parameters.
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
extern "C" decltype(cuEventElapsedTime_v2) cuEventElapsedTime;
#endif

namespace {

/// A type as the tables spell it: handles point to void, and enumerations are ints.
template <class T>
struct Plain {
  using type = std::conditional_t<std::is_enum_v<T>, int, std::conditional_t<std::is_class_v<T>, void, T>>;
  static_assert(sizeof(std::conditional_t<std::is_enum_v<T>, T, int>) == sizeof(int));
};

template <class T>
struct Plain<T*> {
  using type = typename Plain<T>::type*;
};

template <class Result, class... Parameters>
struct Plain<Result(Parameters...)> {
  using type = typename Plain<Result>::type(typename Plain<Parameters>::type...);
};

}  // namespace

#define CHECK_DECLARATION(name, ...)                                 \
  {                                                                  \
    INFO(#name);                                                     \
    CHECK(std::is_same_v<Plain<decltype(name)>::type, __VA_ARGS__>); \
  }

TEST_CASE("the table of LLVM's functions matches llvm-c") {
  using Api = smelt::codegen::LlvmApi;
  SMELT_LLVM_FUNCTIONS(CHECK_DECLARATION)
  CHECK(Api::diagnostic_error == LLVMDSError);
  CHECK(Api::return_status_action == LLVMReturnStatusAction);
  CHECK(Api::level_default == LLVMCodeGenLevelDefault);
  CHECK(Api::relocation_pic == LLVMRelocPIC);
  CHECK(Api::code_model_default == LLVMCodeModelDefault);
  CHECK(Api::assembly_file == LLVMAssemblyFile);
  CHECK(Api::object_file == LLVMObjectFile);
}

TEST_CASE("the table of the driver's functions matches cuda.h") {
  using Api = smelt::backend::cuda::Driver;
  SMELT_CUDA_FUNCTIONS(CHECK_DECLARATION)
  CHECK(Api::error_out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
  CHECK(Api::error_unsupported_ptx_version == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  CHECK(Api::attribute_multiprocessor_count == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  CHECK(Api::attribute_capability_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  CHECK(Api::attribute_capability_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  CHECK(Api::jit_error_log_buffer == CU_JIT_ERROR_LOG_BUFFER);
  CHECK(Api::jit_error_log_buffer_size == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
}

#define SPELLING(name) #name
#define CHECK_VERSIONED(name, ...) CHECK(std::string(#name) == SPELLING(name));

TEST_CASE("the driver's functions are bound under the versioned names that cuda.h picks"){
    SMELT_CUDA_FUNCTIONS(CHECK_VERSIONED)}

#else

TEST_CASE("the tables of C functions match the real headers") {
  WARN("Skipped: cuda.h or llvm-c/Core.h was not found");
}

#endif

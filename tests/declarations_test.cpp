// Smelt declares the C functions of LLVM and CUDA for itself, so that it builds without them. Here they meet the real
// declarations.
#include "support/catch.hpp"

#if __has_include(<cuda.h>) && __has_include(<llvm-c/Core.h>)

#include <cuda.h>
#include <cudaTypedefs.h>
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

// Drivers export this version for ever, but since CUDA 13 only its typedef is left in the headers.
#if CUDA_VERSION >= 13000
extern "C" std::remove_pointer_t<PFN_cuStreamGetCaptureInfo_v11030> cuStreamGetCaptureInfo_v2;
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

template <class T>
struct Plain<const T> {
  using type = const typename Plain<T>::type;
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
  SMELT_CUDA_GRAPH_FUNCTIONS(CHECK_DECLARATION)
  SMELT_CUDA_REPLAY_FUNCTIONS(CHECK_DECLARATION)
  SMELT_CUDA_OPTIONAL_FUNCTIONS(CHECK_DECLARATION)
  CHECK(Api::error_invalid_value == CUDA_ERROR_INVALID_VALUE);
  CHECK(Api::error_not_ready == CUDA_ERROR_NOT_READY);
  CHECK(Api::host_alloc_portable == CU_MEMHOSTALLOC_PORTABLE);
  CHECK(Api::pointer_memory_type == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
  CHECK(Api::memory_type_device == CU_MEMORYTYPE_DEVICE);
  CHECK(Api::error_not_initialized == CUDA_ERROR_NOT_INITIALIZED);
  CHECK(Api::error_deinitialized == CUDA_ERROR_DEINITIALIZED);
  CHECK(Api::error_illegal_address == CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK(Api::error_launch_timeout == CUDA_ERROR_LAUNCH_TIMEOUT);
  CHECK(Api::error_hardware_stack == CUDA_ERROR_HARDWARE_STACK_ERROR);
  CHECK(Api::error_launch_failed == CUDA_ERROR_LAUNCH_FAILED);
  CHECK(Api::error_capture_implicit == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  CHECK(Api::legacy_stream == reinterpret_cast<std::uintptr_t>(CU_STREAM_LEGACY));
  CHECK(Api::per_thread_stream == reinterpret_cast<std::uintptr_t>(CU_STREAM_PER_THREAD));
  CHECK(Api::event_without_timing == CU_EVENT_DISABLE_TIMING);
  CHECK(Api::capture_mode_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
  CHECK(Api::capture_status_none == CU_STREAM_CAPTURE_STATUS_NONE);
  CHECK(Api::capture_status_active == CU_STREAM_CAPTURE_STATUS_ACTIVE);
  CHECK(Api::user_object_without_sync == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  CHECK(Api::user_object_move == CU_GRAPH_USER_OBJECT_MOVE);
  CHECK(Api::error_out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
  CHECK(Api::error_unsupported_ptx_version == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  CHECK(Api::attribute_multiprocessor_count == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  CHECK(Api::attribute_capability_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  CHECK(Api::attribute_capability_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  CHECK(Api::attribute_shared_bytes_with_opt_in == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  CHECK(Api::function_static_shared_bytes == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  CHECK(Api::function_dynamic_shared_bytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  CHECK(Api::jit_error_log_buffer == CU_JIT_ERROR_LOG_BUFFER);
  CHECK(Api::jit_error_log_buffer_size == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  CHECK(Api::launch_programmatic_serialization == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  CHECK(Api::port_programmatic == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
  CHECK(Api::dependency_programmatic == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
  CHECK(Api::tensor_map_u8 == CU_TENSOR_MAP_DATA_TYPE_UINT8);
  CHECK(Api::tensor_map_f16 == CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
  CHECK(Api::tensor_map_bf16 == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
  CHECK(Api::tensor_map_tf32 == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
  CHECK(Api::interleave_none == CU_TENSOR_MAP_INTERLEAVE_NONE);
  CHECK(Api::swizzle_128 == CU_TENSOR_MAP_SWIZZLE_128B);
  CHECK(Api::l2_promotion_128 == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  CHECK(Api::fill_with_zeros == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

TEST_CASE("the driver's structs are laid out as in cuda.h") {
  using Api = smelt::backend::cuda::Driver;
  CHECK(sizeof(Api::EncodedTensorMap) == sizeof(CUtensorMap));
  CHECK(alignof(Api::EncodedTensorMap) >= alignof(CUtensorMap));

  CHECK(sizeof(Api::LaunchAttribute) == sizeof(CUlaunchAttribute));
  CHECK(offsetof(Api::LaunchAttribute, id) == offsetof(CUlaunchAttribute, id));
  CHECK(offsetof(Api::LaunchAttribute, value) ==
        offsetof(CUlaunchAttribute, value.programmaticStreamSerializationAllowed));

  CHECK(sizeof(Api::LaunchConfig) == sizeof(CUlaunchConfig));
  CHECK(offsetof(Api::LaunchConfig, grid) == offsetof(CUlaunchConfig, gridDimX));
  CHECK(offsetof(Api::LaunchConfig, block) == offsetof(CUlaunchConfig, blockDimX));
  CHECK(offsetof(Api::LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
  CHECK(offsetof(Api::LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
  CHECK(offsetof(Api::LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));
  CHECK(offsetof(Api::LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));

  CHECK(sizeof(Api::KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
  CHECK(offsetof(Api::KernelNode, function) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, func));
  CHECK(offsetof(Api::KernelNode, grid) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, gridDimX));
  CHECK(offsetof(Api::KernelNode, block) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, blockDimX));
  CHECK(offsetof(Api::KernelNode, shared_bytes) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes));
  CHECK(offsetof(Api::KernelNode, parameters) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kernelParams));
  CHECK(offsetof(Api::KernelNode, extra) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, extra));

  CHECK(sizeof(Api::Copy2D) == sizeof(CUDA_MEMCPY2D));
  CHECK(offsetof(Api::Copy2D, source.memory_type) == offsetof(CUDA_MEMCPY2D, srcMemoryType));
  CHECK(offsetof(Api::Copy2D, source.device) == offsetof(CUDA_MEMCPY2D, srcDevice));
  CHECK(offsetof(Api::Copy2D, source.pitch) == offsetof(CUDA_MEMCPY2D, srcPitch));
  CHECK(offsetof(Api::Copy2D, destination.memory_type) == offsetof(CUDA_MEMCPY2D, dstMemoryType));
  CHECK(offsetof(Api::Copy2D, destination.device) == offsetof(CUDA_MEMCPY2D, dstDevice));
  CHECK(offsetof(Api::Copy2D, destination.pitch) == offsetof(CUDA_MEMCPY2D, dstPitch));
  CHECK(offsetof(Api::Copy2D, width_bytes) == offsetof(CUDA_MEMCPY2D, WidthInBytes));
  CHECK(offsetof(Api::Copy2D, height) == offsetof(CUDA_MEMCPY2D, Height));

  CHECK(sizeof(Api::GraphEdge) == sizeof(CUgraphEdgeData));
  CHECK(offsetof(Api::GraphEdge, from_port) == offsetof(CUgraphEdgeData, from_port));
  CHECK(offsetof(Api::GraphEdge, type) == offsetof(CUgraphEdgeData, type));
}

#define SPELLING(name) #name
#define CHECK_VERSIONED(name, ...) CHECK(std::string(#name) == SPELLING(name));

TEST_CASE("the driver's functions are bound under the versioned names that cuda.h picks"){
    SMELT_CUDA_FUNCTIONS(CHECK_VERSIONED) SMELT_CUDA_GRAPH_FUNCTIONS(CHECK_VERSIONED)
        SMELT_CUDA_REPLAY_FUNCTIONS(CHECK_VERSIONED) SMELT_CUDA_OPTIONAL_FUNCTIONS(CHECK_VERSIONED)}

#else

TEST_CASE("the tables of C functions match the real headers") { skip("cuda.h or llvm-c/Core.h was not found"); }

#endif

set(SMELT_TEST_DRIVER $<TARGET_FILE:smelt_ptxsim> CACHE STRING "The CUDA driver on which the tests run")
set(test_cache ${CMAKE_CURRENT_BINARY_DIR}/cache)

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(test_support INTERFACE ${unoptimized})
# Catch2 v2 is compiled with main, so the tests share one copy. Later versions are static libraries of their own.
if(Catch2_VERSION VERSION_LESS 3)
  add_library(catch_main SHARED support/main.cpp)
else()
  add_library(catch_main STATIC support/main.cpp)
endif()
target_include_directories(catch_main PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(catch_main PRIVATE -O0)
target_link_libraries(catch_main PUBLIC Catch2::Catch2)
target_link_libraries(test_support INTERFACE catch_main)

add_library(test_folders STATIC support/folders.cpp)
target_include_directories(test_folders PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_folders PRIVATE REPOSITORY="${PROJECT_SOURCE_DIR}")

add_library(test_cases STATIC support/cases.cpp)
target_link_libraries(test_cases PUBLIC test_support test_folders smelt_shared nlohmann_json::nlohmann_json)
# Most of a short test's build would go to these.
target_precompile_headers(test_cases PRIVATE support/catch.hpp support/devices.hpp)

# Each run starts from an empty kernel cache.
add_test(NAME clear_cache COMMAND ${CMAKE_COMMAND} -E rm -rf ${test_cache})
set_tests_properties(clear_cache PROPERTIES FIXTURES_SETUP empty_cache)

function(smelt_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED empty_cache SKIP_RETURN_CODE 77 ENVIRONMENT
    "SMELT_CACHE_DIR=${test_cache};SMELT_CUDA_DRIVER=${SMELT_TEST_DRIVER};SMELT_DEVICE=cpu")
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT ${sanitizer_options})
endfunction()

# tests/ops/pooling_test.cpp becomes the program and the test ops_pooling_test.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
if(NOT MPI_FOUND)
  list(REMOVE_ITEM sources interop/mpi_test.cpp)
endif()
foreach(source ${sources})
  string(REGEX REPLACE "\\.cpp$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(source MATCHES "^ptxsim/")
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tools/ptxsim)
    target_compile_features(${name} PRIVATE cxx_std_20)
    target_link_libraries(${name} PRIVATE test_support smelt_ptxsim fmt::fmt Threads::Threads nlohmann_json::nlohmann_json)
  else()
    target_link_libraries(${name} PRIVATE test_cases Eigen3::Eigen)
    target_precompile_headers(${name} REUSE_FROM test_cases)
    if(SMELT_TEST_DRIVER MATCHES "TARGET_FILE")
      add_dependencies(${name} smelt_ptxsim)
    endif()
  endif()
  if(NOT source MATCHES "mpi_test")
    smelt_add_test(${name} ${name})
  endif()
endforeach()

# Two ranks on this machine alone, over shared memory, as root too, and on however few cores.
if(MPI_FOUND)
  target_link_libraries(interop_mpi_test PRIVATE MPI::MPI_CXX)
  set_source_files_properties(interop/mpi_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  smelt_add_test(interop_mpi_test ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:interop_mpi_test>)
  set_tests_properties(interop_mpi_test PROPERTIES TIMEOUT 300)
  set_property(TEST interop_mpi_test APPEND PROPERTY ENVIRONMENT
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_plm=isolated
    OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm
    OMPI_MCA_btl_vader_single_copy_mechanism=none HWLOC_COMPONENTS=-gl,-opencl)
  # Open MPI leaks.
  set_property(TEST interop_mpi_test APPEND PROPERTY ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)
endif()

# After a precompiled header GCC 12 gives Eigen the optimised forms of the intrinsics, which do not compile at -O0.
set_source_files_properties(interop/eigen_test.cpp ops/contraction_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(interop_dlpack_test PRIVATE dlpack::dlpack)
target_link_libraries(io_onnx_test PRIVATE smelt::onnx)
target_link_libraries(io_onnx_slopes_test PRIVATE smelt::onnx)
target_link_libraries(fuzz_seeds_test PRIVATE smelt_command_cases)
add_subdirectory(fuzz)
target_compile_definitions(layers_test PRIVATE INCLUDE_FOLDER="${PROJECT_SOURCE_DIR}/include")
if(CUDA_INCLUDE_DIR AND LLVM_C_INCLUDE_DIR)
  target_include_directories(declarations_test SYSTEM PRIVATE ${CUDA_INCLUDE_DIR} ${LLVM_C_INCLUDE_DIR})
endif()

# One object in four shared libraries: linked or opened, and exporting Smelt's symbols or hiding them.
add_library(plugin OBJECT core/plugin.cpp)
target_link_libraries(plugin PUBLIC smelt::compiled)
target_include_directories(plugin PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(plugin PRIVATE ${unoptimized})
set_target_properties(plugin PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_COMPILE_COMMANDS OFF)
foreach(library linked_exported linked_hidden opened_exported opened_hidden)
  add_library(${library} SHARED)
  target_link_libraries(${library} PRIVATE plugin)
  if(library MATCHES hidden)
    target_link_options(${library} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/core/plugin.map)
  endif()
  add_dependencies(core_libraries_test ${library})
endforeach()
target_link_libraries(core_libraries_test PRIVATE -Wl,--no-as-needed linked_exported linked_hidden)

if(NOT SMELT_SANITIZE AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND NOT CMAKE_CROSSCOMPILING)
  set_source_files_properties(expr/temporaries_test.cpp PROPERTIES COMPILE_OPTIONS -fsanitize=address SKIP_PRECOMPILE_HEADERS ON)
  target_link_options(expr_temporaries_test PRIVATE -fsanitize=address)
  target_compile_definitions(expr_temporaries_test PRIVATE WITH_OWN_SANITIZER)
endif()

if(SMELT_SANITIZE STREQUAL thread)
  # It has an operator new of its own, and Clang leaves out the sanitizer's only when it links as for C.
  target_link_options(expr_plan_test PRIVATE --driver-mode=gcc)
  target_link_libraries(expr_plan_test PRIVATE stdc++ m)
endif()

# A test through the oldest LLVM, which a cache of its own makes compile. Variables may come before its command.
find_library(SMELT_OLDEST_LLVM libLLVM.so.19.1)
function(smelt_add_llvm19_test name)
  smelt_add_test(${name} ${CMAKE_COMMAND} -E env SMELT_LLVM=libLLVM.so.19.1 SMELT_CACHE_DIR=${test_cache}/llvm19 ${ARGN})
  if(NOT SMELT_OLDEST_LLVM)
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

# More generated programs, for the least machines.
set(least_machines PTXSIM_ARCH=sm_75)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND least_machines SMELT_CPU=x86-64-v2)
endif()
smelt_add_llvm19_test(generated_graphs_llvm19 ${least_machines} "SMELT_TEST_SEEDS=1000 40"
  $<TARGET_FILE:generated_graphs_test> "generated programs agree*")
smelt_add_llvm19_test(generated_findings_llvm19 $<TARGET_FILE:generated_findings_test>)
set_tests_properties(generated_graphs_test PROPERTIES COST 900)

# sm_75 has no asynchronous copies, no bf16, and none of the tensor cores that Smelt uses, so it gets other code.
if(SMELT_TEST_DRIVER MATCHES "ptxsim")
  foreach(name ops_contraction_test schedule_traffic_test)
    smelt_add_test(${name}_sm75 ${CMAKE_COMMAND} -E env PTXSIM_ARCH=sm_75 $<TARGET_FILE:${name}>)
  endforeach()
endif()
# Hopper gets other code too. The tests of its own instructions would skip on any other GPU.
if(SMELT_TEST_DRIVER MATCHES "ptxsim")
  set_property(TEST schedule_warpgroups_test APPEND PROPERTY ENVIRONMENT PTXSIM_ARCH=sm_90)
  set_property(TEST schedule_clusters_test APPEND PROPERTY ENVIRONMENT PTXSIM_ARCH=sm_90)
  smelt_add_test(schedule_statistics_sm90 ${CMAKE_COMMAND} -E env PTXSIM_ARCH=sm_90
    $<TARGET_FILE:schedule_statistics_test> [gpu])
  smelt_add_test(backend_faults_sm90 ${CMAKE_COMMAND} -E env PTXSIM_ARCH=sm_90 SMELT_TUNE=off
    $<TARGET_FILE:backend_faults_test>)
  smelt_add_llvm19_test(clusters_llvm19 PTXSIM_ARCH=sm_90 $<TARGET_FILE:schedule_clusters_test>
    "a cluster folds*,a block loads*")
  smelt_add_llvm19_test(tensor_cores_sm90 PTXSIM_ARCH=sm_90 $<TARGET_FILE:schedule_tensor_cores_test>)
  set(named_hopper PTXSIM_ARCH=sm_90 SMELT_GPU=sm_90a SMELT_TUNE=off)
  smelt_add_test(schedule_nested_sm90a ${CMAKE_COMMAND} -E env ${named_hopper} $<TARGET_FILE:schedule_nested_test>)
  smelt_add_llvm19_test(nested_llvm19 ${named_hopper} $<TARGET_FILE:schedule_nested_test> "*attention and its gradients - BFloat16")
  smelt_add_llvm19_test(block_chains_llvm19 ${named_hopper} $<TARGET_FILE:schedule_block_chains_test> "convolutions and*,a stem*")
endif()
smelt_add_llvm19_test(tensor_cores_llvm19 $<TARGET_FILE:schedule_tensor_cores_test> "contractions drawn*")

add_test(NAME nvcc COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check_nvcc ${CMAKE_CXX_COMPILER}
  "-I$<JOIN:$<TARGET_PROPERTY:smelt_compiled,INCLUDE_DIRECTORIES>,;-I>" COMMAND_EXPAND_LISTS)
set_tests_properties(nvcc PROPERTIES SKIP_RETURN_CODE 77)

# It is the longest test, so it starts first.
smelt_add_test(package ${CMAKE_CURRENT_SOURCE_DIR}/package/run ${CMAKE_CXX_COMPILER} ${SECOND_COMPILER})
set_tests_properties(package PROPERTIES COST 1000)

smelt_add_test(fused_block_example fused_block)
set_tests_properties(fused_block_example PROPERTIES PASS_REGULAR_EXPRESSION "1 kernel .*fma\\.rn\\.f32.*unfused")

# The scores are PyTorch's.
smelt_add_test(camera_frame_example camera_frame)
set_tests_properties(camera_frame_example PROPERTIES PASS_REGULAR_EXPRESSION
  "red in row 2, column 5: 3\\.81\nblue in row 4, column 1: 4\\.35")

find_package(Python3 3.10 COMPONENTS Interpreter)
if(Python3_FOUND)
  smelt_add_test(command Python3::Interpreter -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/command)
  set_property(TEST command APPEND PROPERTY ENVIRONMENT SMELT_TEST_COMMAND=$<TARGET_FILE:smelt_command>)
  include(manual/manual.cmake)
endif()

smelt_add_test(custom_operator_example custom_operator)
set_tests_properties(custom_operator_example PROPERTIES PASS_REGULAR_EXPRESSION "\\(2\\.000, 2\\.000\\)")
target_include_directories(nn_training_test PRIVATE ${PROJECT_SOURCE_DIR}/examples)
add_dependencies(nn_training_test fashion_mnist)

foreach(compiler CMAKE_CXX_COMPILER SECOND_COMPILER)
  string(TOLOWER mistakes_with_${compiler} name)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/expr/check_mistakes ${${compiler}}
    "-I$<JOIN:$<TARGET_PROPERTY:smelt_compiled,INCLUDE_DIRECTORIES>,;-I>" COMMAND_EXPAND_LISTS)
endforeach()

foreach(name ptxsim_cluster_test ptxsim_peers_test)
  target_compile_definitions(${name} PRIVATE PEERS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/ptxsim/peers")
endforeach()

# The coverage test needs the record of the tests that check values, and the example so that there is always some PTX.
# Kernels that ran on a real GPU owe nothing to the simulator, so there it skips.
target_link_libraries(ptxsim_coverage_test PRIVATE smelt_ptxsim_syntax)
if(SMELT_TEST_DRIVER MATCHES "ptxsim")
  set(provers ptxsim_cluster_test ptxsim_instruction_test ptxsim_matrix_test ptxsim_mbarrier_test ptxsim_peers_test
    ptxsim_tensor_copy_test ptxsim_warpgroup_test)
  set_property(TEST ${provers} ptxsim_coverage_test APPEND PROPERTY ENVIRONMENT SMELT_TEST_FORMS=${test_cache}/forms)
  set_tests_properties(${provers} fused_block_example PROPERTIES FIXTURES_SETUP proven_forms)
  set_property(TEST ptxsim_coverage_test APPEND PROPERTY FIXTURES_REQUIRED proven_forms)
endif()

# These read what all the others have compiled, so they come last.
get_directory_property(others TESTS)
list(REMOVE_ITEM others codegen_ptxas_test ptxsim_coverage_test)
set_tests_properties(codegen_ptxas_test PROPERTIES DEPENDS "${others}")
set_tests_properties(ptxsim_coverage_test PROPERTIES DEPENDS "${others};codegen_ptxas_test")
if(PTXAS)
  set_property(TEST codegen_ptxas_test APPEND PROPERTY ENVIRONMENT SMELT_TEST_PTXAS=${PTXAS})
endif()

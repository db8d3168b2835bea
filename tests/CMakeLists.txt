set(SMELT_TEST_DRIVER $<TARGET_FILE:smelt_ptxsim> CACHE STRING "The CUDA driver on which the tests run")
set(test_cache ${CMAKE_CURRENT_BINARY_DIR}/cache)

# A test's own code is not worth optimising: the work is in the library and its kernels.
add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(test_support INTERFACE -O0)
if(Catch2_VERSION VERSION_LESS 3)
  add_library(catch_main STATIC support/main.cpp)
  target_compile_options(catch_main PRIVATE -O0)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
  target_link_libraries(test_support INTERFACE catch_main)
else()
  target_link_libraries(test_support INTERFACE Catch2::Catch2WithMain)
endif()

# Each run starts from an empty kernel cache.
add_test(NAME clear_cache COMMAND ${CMAKE_COMMAND} -E rm -rf ${test_cache})
set_tests_properties(clear_cache PROPERTIES FIXTURES_SETUP empty_cache)

function(smelt_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED empty_cache SKIP_REGULAR_EXPRESSION "Skipped: " ENVIRONMENT
    "SMELT_CACHE_DIR=${test_cache};SMELT_CUDA_DRIVER=${SMELT_TEST_DRIVER};SMELT_DEVICE=cpu")
endfunction()

# tests/ops/pooling_test.cpp becomes the program and the test ops_pooling_test.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(source ${sources})
  string(REGEX REPLACE "\\.cpp$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(source MATCHES "^ptxsim/")
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tools/ptxsim)
    target_link_libraries(${name} PRIVATE test_support smelt_ptxsim fmt::fmt Threads::Threads)
  else()
    target_link_libraries(${name} PRIVATE test_support smelt::compiled Eigen3::Eigen nlohmann_json::nlohmann_json)
    add_dependencies(${name} smelt_ptxsim)
  endif()
  smelt_add_test(${name} ${name})
endforeach()

target_compile_definitions(layers_test PRIVATE INCLUDE_FOLDER="${PROJECT_SOURCE_DIR}/include")
if(CUDA_INCLUDE_DIR AND LLVM_C_INCLUDE_DIR)
  target_include_directories(declarations_test SYSTEM PRIVATE ${CUDA_INCLUDE_DIR} ${LLVM_C_INCLUDE_DIR})
endif()

# The same programs with narrower vectors, and through the oldest LLVM. A cache of its own makes that one compile.
foreach(level 2 3)
  smelt_add_test(random_programs_v${level} ${CMAKE_COMMAND} -E env SMELT_CPU=x86-64-v${level} $<TARGET_FILE:fuse_random_programs_test>)
  set_tests_properties(random_programs_v${level} PROPERTIES SKIP_REGULAR_EXPRESSION "this processor is only")
endforeach()
smelt_add_test(random_programs_llvm19 ${CMAKE_COMMAND} -E env SMELT_LLVM=libLLVM.so.19.1 SMELT_CACHE_DIR=${test_cache}/llvm19
  $<TARGET_FILE:fuse_random_programs_test>)
set_tests_properties(random_programs_llvm19 PROPERTIES SKIP_REGULAR_EXPRESSION "cannot open the LLVM")

# Two files that each include the whole library, with its definitions.
add_executable(header_only_test header_only/first.cpp header_only/second.cpp)
target_link_libraries(header_only_test PRIVATE smelt::smelt)
target_compile_options(header_only_test PRIVATE -O2)
set_target_properties(header_only_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
smelt_add_test(header_only_test header_only_test)

smelt_add_test(fused_block_example fused_block)
set_tests_properties(fused_block_example PROPERTIES PASS_REGULAR_EXPRESSION "2 kernels.*fma\\.rn\\.f32.*unfused")

add_test(NAME mixed_types_do_not_compile COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -DSMELT_COMPILED
  "-I$<JOIN:$<TARGET_PROPERTY:smelt_compiled,INCLUDE_DIRECTORIES>,;-I>" ${CMAKE_CURRENT_SOURCE_DIR}/expr/mixed_types.cpp
  COMMAND_EXPAND_LISTS)
set_tests_properties(mixed_types_do_not_compile PROPERTIES PASS_REGULAR_EXPRESSION
  "error: static assertion failed[^\n]*the operands have different element types")

# It assembles what all the others have compiled, so it comes last.
get_directory_property(others TESTS)
list(REMOVE_ITEM others codegen_ptxas_test)
set_tests_properties(codegen_ptxas_test PROPERTIES DEPENDS "${others}")
if(PTXAS)
  set_property(TEST codegen_ptxas_test APPEND PROPERTY ENVIRONMENT SMELT_TEST_PTXAS=${PTXAS})
endif()

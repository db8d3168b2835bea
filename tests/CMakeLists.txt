find_package(Catch2 REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)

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
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED empty_cache ENVIRONMENT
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
    target_link_libraries(${name} PRIVATE test_support smelt::compiled Eigen3::Eigen)
    add_dependencies(${name} smelt_ptxsim)
  endif()
  smelt_add_test(${name} ${name})
endforeach()

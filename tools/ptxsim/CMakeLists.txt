if(NOT TARGET fmt::fmt)
  find_package(fmt REQUIRED)
endif()
find_package(Threads REQUIRED)

# A library of its own, since a test reads PTX with it too.
add_library(smelt_ptxsim_syntax STATIC syntax/lexer.cpp syntax/parser.cpp)
target_include_directories(smelt_ptxsim_syntax PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(smelt_ptxsim_syntax PRIVATE fmt::fmt)
target_compile_features(smelt_ptxsim_syntax PRIVATE cxx_std_20)
set_target_properties(smelt_ptxsim_syntax PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(smelt_ptxsim SHARED
  check/async_accesses.cpp
  check/cluster_races.cpp
  check/global_races.cpp
  check/request.cpp
  check/shared_races.cpp
  check/thread_order.cpp
  check/wgmma_registers.cpp
  decode/decoder.cpp
  decode/module.cpp
  decode/ranking.cpp
  decode/register_watch.cpp
  decode/symbols.cpp
  driver/contexts.cpp
  driver/device.cpp
  driver/graphs.cpp
  driver/modules.cpp
  driver/ordering.cpp
  driver/pinned.cpp
  driver/state.cpp
  driver/streams.cpp
  driver/tensor_maps.cpp
  driver/transfers.cpp
  execute/addressing.cpp
  execute/block.cpp
  execute/cluster.cpp
  execute/counter.cpp
  execute/launch.cpp
  execute/memory.cpp
  execute/report.cpp
  execute/warp.cpp
  instructions/access.cpp
  instructions/async_copy.cpp
  instructions/bitwise.cpp
  instructions/cluster.cpp
  instructions/compare.cpp
  instructions/control.cpp
  instructions/convert.cpp
  instructions/floating.cpp
  instructions/integer.cpp
  instructions/matrix.cpp
  instructions/mbarrier.cpp
  instructions/move.cpp
  instructions/tensor_copy.cpp
  instructions/warpgroup.cpp)

target_include_directories(smelt_ptxsim PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(smelt_ptxsim PRIVATE smelt_ptxsim_syntax fmt::fmt Threads::Threads)
target_compile_features(smelt_ptxsim PRIVATE cxx_std_20)

# Optimised in every build type, since it is too slow to use otherwise. Contraction would fuse a PTX mul and add.
target_compile_options(smelt_ptxsim PRIVATE
  -O2 -fopenmp-simd -ffp-contract=off -fno-math-errno -fno-trapping-math
  $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

# In a few large files, the standard library's templates are optimised once and not thirty times.
set_target_properties(smelt_ptxsim PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)

# Hidden visibility alone would still export instances of the standard library's templates.
target_link_options(smelt_ptxsim PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(smelt_ptxsim PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# What `tools/dev gpu-check --rehearse` runs the tests on.
add_library(smelt_stand_in SHARED stand_in.cpp $<TARGET_OBJECTS:smelt_ptxsim>)
target_compile_features(smelt_stand_in PRIVATE cxx_std_20)
target_link_libraries(smelt_stand_in PRIVATE smelt_ptxsim_syntax fmt::fmt Threads::Threads)
target_link_options(smelt_stand_in PRIVATE
  LINKER:--wrap=getenv LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/stand_in.map)

if(NOT TARGET fmt::fmt)
  find_package(fmt REQUIRED)
endif()
find_package(Threads REQUIRED)

add_library(smelt_ptxsim SHARED
  decode/decoder.cpp
  decode/module.cpp
  decode/ranking.cpp
  decode/symbols.cpp
  driver/device.cpp
  driver/entry_points.cpp
  execute/addressing.cpp
  execute/block.cpp
  execute/launch.cpp
  execute/memory.cpp
  execute/warp.cpp
  instructions/access.cpp
  instructions/bitwise.cpp
  instructions/compare.cpp
  instructions/control.cpp
  instructions/convert.cpp
  instructions/floating.cpp
  instructions/integer.cpp
  instructions/move.cpp
  syntax/lexer.cpp
  syntax/parser.cpp)

target_include_directories(smelt_ptxsim PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(smelt_ptxsim PRIVATE fmt::fmt Threads::Threads)
target_compile_features(smelt_ptxsim PRIVATE cxx_std_20)

# Optimised in every build type, since it is too slow to use otherwise. Contraction would fuse a PTX mul and add.
target_compile_options(smelt_ptxsim PRIVATE
  -O2 -fopenmp-simd -ffp-contract=off -fno-math-errno -fno-trapping-math
  $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

# Hidden visibility alone would still export instances of the standard library's templates.
target_link_options(smelt_ptxsim PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(smelt_ptxsim PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

cmake_minimum_required(VERSION 3.22)
project(smelt VERSION 0.1.0 LANGUAGES CXX)

option(SMELT_DEVELOP "Build Smelt's tests, examples, benchmarks and tools" ${PROJECT_IS_TOP_LEVEL})

find_package(fmt 9 REQUIRED)
find_package(Threads REQUIRED)

# The library as headers alone.
add_library(smelt INTERFACE)
add_library(smelt::smelt ALIAS smelt)
target_compile_features(smelt INTERFACE cxx_std_20)
target_include_directories(smelt INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(smelt INTERFACE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# The same library with its definitions built once, one object for each layer.
add_library(smelt_compiled STATIC EXCLUDE_FROM_ALL)
add_library(smelt::compiled ALIAS smelt_compiled)
target_compile_definitions(smelt_compiled PUBLIC SMELT_COMPILED PRIVATE SMELT_CHECK_FORMATS)
target_link_libraries(smelt_compiled PUBLIC smelt::smelt)
set_target_properties(smelt_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
foreach(layer core graph fuse schedule codegen backend runtime expr ops)
  file(GLOB_RECURSE definitions CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include include/smelt/${layer}/*.ipp)
  list(TRANSFORM definitions REPLACE "(.+)" "#include \"\\1\"\n")
  list(JOIN definitions "" includes)
  file(CONFIGURE OUTPUT layers/${layer}.cpp CONTENT "${includes}")
  target_sources(smelt_compiled PRIVATE ${PROJECT_BINARY_DIR}/layers/${layer}.cpp)
endforeach()

if(SMELT_DEVELOP)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  enable_testing()
  add_subdirectory(tools/ptxsim)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()

# A user's project, which the script beside it builds outside the tree. WAY says how it gets Smelt from SMELT_FOLDER,
# and LIBRARY which target it links.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES CXX)
enable_testing()
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Werror)

if(WAY STREQUAL find_package)
  find_package(smelt 1000 QUIET PATHS ${SMELT_FOLDER} NO_DEFAULT_PATH)
  if(smelt_FOUND)
    message(FATAL_ERROR "Smelt ${smelt_VERSION} passed for version 1000")
  endif()
  find_package(smelt 0.1 REQUIRED PATHS ${SMELT_FOLDER} NO_DEFAULT_PATH)
  find_package(smelt REQUIRED)
elseif(WAY STREQUAL FetchContent)
  include(FetchContent)
  FetchContent_Declare(smelt GIT_REPOSITORY ${SMELT_URL} GIT_TAG main
    SOURCE_DIR ${SMELT_FOLDER} BINARY_DIR ${PROJECT_BINARY_DIR}/_smelt)
  FetchContent_MakeAvailable(smelt)
else()
  add_subdirectory(${SMELT_FOLDER} _smelt)
endif()

add_library(doubled STATIC doubled.cpp)
target_link_libraries(doubled PUBLIC ${LIBRARY})
add_executable(outside main.cpp)
target_link_libraries(outside PRIVATE doubled)

if(LIBRARY STREQUAL smelt::smelt)
  # The headers take other paths under an optimiser.
  target_compile_options(outside PRIVATE -O2)
else()
  add_executable(importer importer.cpp)
  target_link_libraries(importer PRIVATE smelt::onnx)
  install(TARGETS doubled EXPORT outside)
  install(EXPORT outside DESTINATION lib/cmake/outside)
endif()

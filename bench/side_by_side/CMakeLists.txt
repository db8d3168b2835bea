# The scripts here load these libraries, so that all sides take turns in one process. `side_by_side` builds them.
add_custom_target(side_by_side)

function(add_side target name)
  add_library(${target} MODULE EXCLUDE_FROM_ALL ${name}.cpp)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}_bench)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/bench)
  target_compile_features(${target} PRIVATE cxx_std_20)
  add_dependencies(side_by_side ${target})
endfunction()

add_side(plan_bench plan)
target_sources(plan_bench PRIVATE transformer.cpp)
set_source_files_properties(transformer.cpp PROPERTIES COMPILE_OPTIONS "${unoptimized}")
target_link_libraries(plan_bench PRIVATE smelt::onnx nlohmann_json::nlohmann_json)

set(native -O3 -march=native -ffp-contract=fast)

find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_FOUND)
  add_side(limits_peer limits)
  target_compile_options(limits_peer PRIVATE ${native})
  target_link_libraries(limits_peer PRIVATE OpenMP::OpenMP_CXX)
endif()

add_side(eigen_peer eigen)
# Under Eigen, GCC 12 warns of its own AVX-512 intrinsics, and Clang of libstdc++ 12's std::bind.
target_compile_options(eigen_peer PRIVATE ${native} -Wno-deprecated-declarations -Wno-uninitialized
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-unknown-warning-option>)
target_compile_definitions(eigen_peer PRIVATE EIGEN_USE_THREADS)
target_link_libraries(eigen_peer PRIVATE Eigen3::Eigen Threads::Threads)

set(SMELT_ONEDNN "" CACHE PATH "The prefix of oneDNN 3, as a peer for the benchmark")
find_path(onednn_include oneapi/dnnl/dnnl.hpp PATHS ${SMELT_ONEDNN}/include NO_DEFAULT_PATH NO_CACHE)
find_library(onednn_library NAMES libdnnl.so.3 PATHS ${SMELT_ONEDNN}/lib NO_DEFAULT_PATH NO_CACHE)
if(SMELT_ONEDNN AND onednn_include AND onednn_library)
  add_side(onednn_peer onednn)
  target_include_directories(onednn_peer SYSTEM PRIVATE ${onednn_include})
  target_link_libraries(onednn_peer PRIVATE ${onednn_library})
endif()

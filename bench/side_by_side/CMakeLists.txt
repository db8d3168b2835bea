# The scripts here load these libraries, so that all sides take turns in one process. `side_by_side` builds them.
add_custom_target(side_by_side)

function(add_side name)
  add_library(${name}_bench MODULE EXCLUDE_FROM_ALL ${name}.cpp)
  target_include_directories(${name}_bench PRIVATE ${PROJECT_SOURCE_DIR}/bench)
  target_compile_features(${name}_bench PRIVATE cxx_std_20)
  add_dependencies(side_by_side ${name}_bench)
endfunction()

add_side(plan)
target_link_libraries(plan_bench PRIVATE smelt::onnx)

set(native -O3 -march=native -ffp-contract=fast)

find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_FOUND)
  add_side(limits)
  target_compile_options(limits_bench PRIVATE ${native})
  target_link_libraries(limits_bench PRIVATE OpenMP::OpenMP_CXX)
endif()

add_side(eigen)
# GCC 12 warns of its own AVX-512 intrinsics.
target_compile_options(eigen_bench PRIVATE ${native} $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
target_compile_definitions(eigen_bench PRIVATE EIGEN_USE_THREADS EIGEN_DONT_PARALLELIZE)
target_link_libraries(eigen_bench PRIVATE Eigen3::Eigen Threads::Threads)

set(SMELT_ONEDNN "" CACHE PATH "The prefix of oneDNN 3, as a peer for the benchmark")
find_path(onednn_include oneapi/dnnl/dnnl.hpp PATHS ${SMELT_ONEDNN}/include NO_DEFAULT_PATH NO_CACHE)
find_library(onednn_library NAMES libdnnl.so.3 PATHS ${SMELT_ONEDNN}/lib NO_DEFAULT_PATH NO_CACHE)
if(SMELT_ONEDNN AND onednn_include AND onednn_library)
  add_side(onednn)
  target_include_directories(onednn_bench SYSTEM PRIVATE ${onednn_include})
  target_link_libraries(onednn_bench PRIVATE ${onednn_library})
endif()

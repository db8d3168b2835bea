add_subdirectory(side_by_side)

# training.py loads this, so that Smelt and PyTorch take turns in one process.
add_library(smelt_bench MODULE training.cpp)
set_source_files_properties(training.cpp PROPERTIES COMPILE_OPTIONS "${unoptimized}")
target_include_directories(smelt_bench PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(smelt_bench PRIVATE smelt::compiled nlohmann_json::nlohmann_json)

# Programs that docs/ quotes. They are built on request, and linted always.
foreach(name first_call fused_pairs long_chains narrow_weights tuning varying_sizes)
  add_executable(${name}_bench EXCLUDE_FROM_ALL ${name}.cpp)
  target_compile_options(${name}_bench PRIVATE ${unoptimized})
  target_include_directories(${name}_bench PRIVATE ${PROJECT_SOURCE_DIR}/examples)
  target_link_libraries(${name}_bench PRIVATE smelt::compiled)
endforeach()
target_link_libraries(fused_pairs_bench PRIVATE CLI11::CLI11)
target_include_directories(narrow_weights_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)

# The scripts in gpu/ load this. Its own code only describes the work, so it is not worth optimising.
add_library(smelt_gpu_suite MODULE gpu/library.cpp gpu/transfers.cpp)
target_compile_options(smelt_gpu_suite PRIVATE -O0)
target_link_libraries(smelt_gpu_suite PRIVATE smelt_shared nlohmann_json::nlohmann_json)

find_package(Python3 3.10 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME gpu_scripts COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/tests/bench/gpu_scripts.py)
  set_tests_properties(gpu_scripts PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/gpu)
  add_test(NAME cpu_scripts COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/tests/bench/cpu_scripts.py)
  set_tests_properties(cpu_scripts PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR})
endif()

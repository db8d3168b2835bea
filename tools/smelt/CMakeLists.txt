# A library of its own, since a fuzzer reads case files with it too.
add_library(smelt_command_cases STATIC bench/arithmetic.cpp bench/case_tensor.cpp bench/cases.cpp bench/field.cpp
  bench/json_file.cpp)
target_compile_options(smelt_command_cases PRIVATE ${unoptimized})
target_include_directories(smelt_command_cases PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(smelt_command_cases PUBLIC smelt::onnx nlohmann_json::nlohmann_json)

add_executable(smelt_command main.cpp cache.cpp doctor.cpp inspect.cpp model.cpp profile.cpp run.cpp tune.cpp
  bench/bench.cpp bench/check.cpp bench/measurement.cpp)
set_target_properties(smelt_command PROPERTIES OUTPUT_NAME smelt)
target_compile_options(smelt_command PRIVATE ${unoptimized})
target_compile_definitions(smelt_command PRIVATE SMELT_COMMAND_VERSION="${PROJECT_VERSION}")
target_link_libraries(smelt_command PRIVATE smelt_command_cases CLI11::CLI11)

# Most of a file's build would go to the headers that they share.
set_target_properties(smelt_command smelt_command_cases PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

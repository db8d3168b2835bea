# It only describes work, and most of a file's build would go to the headers that they share.
add_executable(smelt_command main.cpp cache.cpp doctor.cpp inspect.cpp model.cpp run.cpp tune.cpp
  bench/arithmetic.cpp bench/bench.cpp bench/cases.cpp bench/check.cpp bench/field.cpp)
set_target_properties(smelt_command PROPERTIES OUTPUT_NAME smelt UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(smelt_command PRIVATE ${unoptimized})
target_compile_definitions(smelt_command PRIVATE SMELT_COMMAND_VERSION="${PROJECT_VERSION}")
target_include_directories(smelt_command PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(smelt_command PRIVATE smelt::onnx CLI11::CLI11 nlohmann_json::nlohmann_json)

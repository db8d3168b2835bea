# side_by_side.py loads this, so that Smelt and its peers take turns in one process.
add_library(smelt_bench MODULE workloads.cpp)
target_include_directories(smelt_bench PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(smelt_bench PRIVATE smelt::compiled nlohmann_json::nlohmann_json)

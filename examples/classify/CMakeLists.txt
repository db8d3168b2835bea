add_executable(classify main.cpp hub.cpp image.cpp preprocess.cpp)
target_include_directories(classify SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(classify PRIVATE smelt_shared CLI11::CLI11 nlohmann_json::nlohmann_json)
# Optimising the flag and JSON parsers would take a minute and gain nothing.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

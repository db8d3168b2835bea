find_package(CLI11 2 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

add_executable(classify main.cpp hub.cpp image.cpp preprocess.cpp)
target_include_directories(classify SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(classify PRIVATE smelt::compiled CLI11::CLI11 nlohmann_json::nlohmann_json)

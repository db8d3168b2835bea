add_executable(fashion_mnist main.cpp dataset.cpp training.cpp)
target_link_libraries(fashion_mnist PRIVATE smelt::compiled CLI11::CLI11 nlohmann_json::nlohmann_json ZLIB::ZLIB)
# The work is in the kernels.
target_compile_options(fashion_mnist PRIVATE -O0)

add_executable(fashion_mnist main.cpp dataset.cpp training.cpp)
target_link_libraries(fashion_mnist PRIVATE smelt_shared CLI11::CLI11 nlohmann_json::nlohmann_json ZLIB::ZLIB)
set_target_properties(fashion_mnist PROPERTIES UNITY_BUILD ON)
target_compile_options(fashion_mnist PRIVATE ${unoptimized})

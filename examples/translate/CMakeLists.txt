add_executable(translate main.cpp)
target_link_libraries(translate PRIVATE smelt::compiled)
target_compile_options(translate PRIVATE ${unoptimized})

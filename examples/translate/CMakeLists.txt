add_executable(translate main.cpp)
target_link_libraries(translate PRIVATE smelt::compiled)
# The work is in the kernels.
target_compile_options(translate PRIVATE -O0)

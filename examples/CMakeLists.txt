add_executable(fused_block fused_block.cpp)
target_link_libraries(fused_block PRIVATE smelt::compiled)

add_executable(custom_operator custom_operator.cpp)
target_link_libraries(custom_operator PRIVATE smelt::compiled)
target_compile_options(custom_operator PRIVATE ${unoptimized})

add_executable(camera_frame camera_frame.cpp)
target_link_libraries(camera_frame PRIVATE smelt::compiled)
target_compile_options(camera_frame PRIVATE ${unoptimized})

# These two travel in the GPU bundle, so they share its copy of the library. Elsewhere, link smelt::compiled.
add_subdirectory(classify)
add_subdirectory(fashion_mnist)
add_subdirectory(translate)

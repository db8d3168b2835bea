add_executable(fused_block fused_block.cpp)
target_link_libraries(fused_block PRIVATE smelt::compiled)

add_subdirectory(classify)

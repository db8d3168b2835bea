# The manual's C++ blocks as one program, and the checks of its pages.
set(folder ${CMAKE_CURRENT_LIST_DIR})
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT manual.cpp DEPENDS ${pages} ${folder}/extract.py ${folder}/pages.py
  COMMAND Python3::Interpreter -B ${folder}/extract.py manual.cpp $<$<NOT:$<BOOL:${MPI_FOUND}>>:mpi::>
  VERBATIM COMMAND_EXPAND_LISTS)

add_executable(manual ${CMAKE_CURRENT_BINARY_DIR}/manual.cpp)
# It is no source for clang-tidy.
set_target_properties(manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(manual PRIVATE test_support smelt::onnx Eigen3::Eigen nlohmann_json::nlohmann_json
  $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
# A fragment may leave a value unused, hide a name of its page's context, or capture that context with [=].
target_compile_options(manual PRIVATE -Wno-unused-variable -Wno-unused-but-set-variable -Wno-shadow -Wno-deprecated)
add_dependencies(manual smelt_ptxsim)
smelt_add_test(manual manual)

add_test(NAME manual_pages COMMAND Python3::Interpreter -B -m unittest discover -s ${folder})

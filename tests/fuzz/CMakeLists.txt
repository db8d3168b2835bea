# Every build compiles this, so that it cannot rot. seeds_test.cpp does the same for the targets.
add_library(fuzzer OBJECT fuzzer.cpp)
target_include_directories(fuzzer PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_options(fuzzer PRIVATE ${unoptimized})
target_link_libraries(fuzzer PUBLIC smelt::compiled)

if(NOT SMELT_SANITIZE STREQUAL address)
  return()
endif()

# The tests share these libraries, and ignore the coverage.
foreach(library smelt_compiled smelt_onnx smelt_command_cases)
  target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

foreach(name cache cases npy object onnx safetensors)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT
    "#include \"fuzz/${name}.hpp\"\nconst fuzz::Target& fuzz::chosen_target() { return ${name}::target; }\n")
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_${name} PRIVATE fuzzer)
endforeach()
target_link_libraries(fuzz_cases PRIVATE smelt_command_cases)
target_link_libraries(fuzz_onnx PRIVATE smelt::onnx)
target_link_libraries(fuzz_safetensors PRIVATE nlohmann_json::nlohmann_json)

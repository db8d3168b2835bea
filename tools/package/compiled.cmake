# The targets that build Smelt's definitions once. Smelt's own tree and the installed package both define them from the
# headers, so they are always compiled by the user's compiler with the user's flags, and only if something links them.

# Defines smelt::NAME over a static library smelt_NAME.
function(smelt_add_library name)
  add_library(smelt_${name} STATIC EXCLUDE_FROM_ALL)
  set_target_properties(smelt_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  if(SMELT_DEVELOP)
    add_library(smelt::${name} ALIAS smelt_${name})
  else()
    # With an alias, a user could not export a library of their own that links it.
    add_library(smelt::${name} INTERFACE IMPORTED GLOBAL)
    set_target_properties(smelt::${name} PROPERTIES INTERFACE_LINK_LIBRARIES smelt_${name})
  endif()
endfunction()

# Adds a source to `target` that includes the headers which follow.
function(smelt_add_definitions target source)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE includes)
  list(JOIN includes "" text)
  file(CONFIGURE OUTPUT ${source} CONTENT "${text}")
  target_sources(${target} PRIVATE ${source})
endfunction()

function(smelt_add_compiled_libraries include_folder binary_folder)
  smelt_add_library(compiled)
  target_compile_definitions(smelt_compiled PUBLIC SMELT_COMPILED)
  target_link_libraries(smelt_compiled PUBLIC smelt::smelt)
  foreach(layer core graph autodiff target fuse ir schedule codegen backend runtime expr ops nn)
    file(GLOB_RECURSE definitions CONFIGURE_DEPENDS RELATIVE ${include_folder} ${include_folder}/smelt/${layer}/*.ipp)
    smelt_add_definitions(smelt_compiled ${binary_folder}/layers/${layer}.cpp ${definitions})
  endforeach()

  # protozero has no CMake package. Only a project that links the importer needs to have it.
  smelt_add_library(onnx)
  target_compile_definitions(smelt_onnx PUBLIC SMELT_COMPILED_ONNX)
  target_link_libraries(smelt_onnx PUBLIC smelt::compiled)
  smelt_add_definitions(smelt_onnx ${binary_folder}/layers/onnx.cpp smelt/io/onnx.ipp)
  find_path(SMELT_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
  mark_as_advanced(SMELT_PROTOZERO_INCLUDE_DIR)
  if(SMELT_PROTOZERO_INCLUDE_DIR)
    target_include_directories(smelt_onnx SYSTEM PRIVATE ${SMELT_PROTOZERO_INCLUDE_DIR})
  endif()
endfunction()

# Fills CPack's source archive. It names what goes in, since a working tree may hold anything beside the sources.
cmake_policy(VERSION 3.22)
if(CPACK_INSTALL_CMAKE_PROJECTS)
  return() # This is the binary archive.
endif()

set(sources .ci .clang-format .clang-tidy .gitignore .mypy.ini .ruff.toml CHANGELOG.md CMakeLists.txt LICENSE README.md
  bench docs examples include tests third_party tools)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../..)
list(TRANSFORM sources PREPEND ${root})
file(COPY ${sources} DESTINATION ${CMAKE_INSTALL_PREFIX}
  PATTERN __pycache__ EXCLUDE PATTERN .*_cache EXCLUDE PATTERN .cache EXCLUDE
  PATTERN build EXCLUDE PATTERN build-* EXCLUDE)

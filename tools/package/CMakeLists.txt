# What cmake --install and CPack make. It holds no compiled library, so one package serves every compiler.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(cmake_folder ${CMAKE_INSTALL_DATADIR}/cmake/smelt)
set(pkg_config_folder ${CMAKE_INSTALL_DATADIR}/pkgconfig)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/smelt TYPE INCLUDE FILES_MATCHING PATTERN *.hpp PATTERN *.ipp)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/smelt)

if(TARGET smelt_command)
  install(TARGETS smelt_command)
endif()

install(TARGETS smelt EXPORT smelt-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT smelt-targets NAMESPACE smelt:: DESTINATION ${cmake_folder})
configure_package_config_file(smelt-config.cmake.in smelt-config.cmake
  INSTALL_DESTINATION ${cmake_folder} PATH_VARS CMAKE_INSTALL_INCLUDEDIR NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(smelt-config-version.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES compiled.cmake ${CMAKE_CURRENT_BINARY_DIR}/smelt-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/smelt-config-version.cmake DESTINATION ${cmake_folder})

# The path is relative to the .pc file, so that the package can be moved.
cmake_path(ABSOLUTE_PATH pkg_config_folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE from)
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE to)
file(RELATIVE_PATH path_to_headers ${from} ${to})
configure_file(smelt.pc.in smelt.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/smelt.pc DESTINATION ${pkg_config_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_VERBATIM_VARIABLES ON)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_PACKAGE_FILE_NAME smelt-${PROJECT_VERSION})
  set(CPACK_SOURCE_INSTALLED_DIRECTORIES "")
  set(CPACK_INSTALL_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/sources.cmake)
  include(CPack)
endif()

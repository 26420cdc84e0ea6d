# Installs the component `library`: the headers, the manual, and the files that CMake and pkg-config look for. Those
# name no absolute path, so the installed tree can be moved.
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)

install(DIRECTORY include/ TYPE INCLUDE)
if(PROJECT_IS_TOP_LEVEL)
  install(FILES README.md LICENSE TYPE DOC)
  install(DIRECTORY docs TYPE DOC)
  install(DIRECTORY examples TYPE DOC PATTERN cli EXCLUDE PATTERN library EXCLUDE PATTERN python EXCLUDE
    PATTERN CMakeLists.txt EXCLUDE PATTERN *.sh EXCLUDE)
endif()

set(config_dir ${CMAKE_INSTALL_DATADIR}/cmake/requant)
set_target_properties(requant-runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(requant-zlib PROPERTIES EXPORT_NAME zlib)
set_target_properties(requant-kernels PROPERTIES EXPORT_NAME kernels)
install(TARGETS requant-kernels requant-runtime requant requant-zlib EXPORT requant-targets)
install(EXPORT requant-targets NAMESPACE requant:: DESTINATION ${config_dir})

write_basic_package_version_file(requant-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES .cmake/requant-config.cmake .cmake/find-protozero.cmake .cmake/find-flatbuffers.cmake
  .cmake/mend-xsimd.cmake .cmake/uses-xsimd.cmake ${PROJECT_BINARY_DIR}/requant-config-version.cmake
  DESTINATION ${config_dir})

# Boost, protozero and flatbuffers may have no pkg-config files, and are taken to be on the compiler's own path.
function(requant_install_pc_file pc_name pc_header pc_requires)
  cmake_parse_arguments(PARSE_ARGV 3 pc "" "CFLAGS;LIBS" "")
  file(RELATIVE_PATH prefix_from_pc_dir ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  string(REGEX REPLACE "/$" "" prefix_from_pc_dir ${prefix_from_pc_dir})
  file(RELATIVE_PATH include_dir_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${PROJECT_SOURCE_DIR}/.cmake/requant.pc.in ${PROJECT_BINARY_DIR}/${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)
endfunction()
if(REQUANT_USES_XSIMD)
  set(kernel_needs xsimd)
endif()
requant_install_pc_file(requant-kernels requant/requant_kernels.hpp "${kernel_needs}")
requant_install_pc_file(requant-runtime requant/requant.hpp "${kernel_needs}" LIBS -pthread)
requant_install_pc_file(requant requant/requant_full.hpp "${kernel_needs} eigen3 nlohmann_json" LIBS -pthread)

get_property(fetched GLOBAL PROPERTY REQUANT_FETCHED)
if(fetched)
  list(JOIN fetched ", " fetched)
  install(CODE "message(WARNING \"These were downloaded for this build, and are not installed with requant: ${fetched}. \
find_package(requant) needs installed copies.\")")
endif()

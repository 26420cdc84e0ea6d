# The C interface: one shared library, which holds the compiled one and exports only what requant.h declares.
add_library(requant-c SHARED conversions.cpp errors.cpp model.cpp quantizing.cpp running.cpp threads.cpp)
add_library(requant::c ALIAS requant-c)
set_target_properties(requant-c PROPERTIES EXPORT_NAME c SOVERSION 1 UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(requant-c PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(requant-c PRIVATE requant-commands)
if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
  target_link_options(requant-c PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--exclude-libs,ALL)
endif()

if(REQUANT_INSTALL)
  add_dependencies(requant-cli requant-c) # so that all that is installed has been built
  install(DIRECTORY include/ TYPE INCLUDE COMPONENT library)
  install(TARGETS requant-c EXPORT requant-c-targets COMPONENT library)
  install(EXPORT requant-c-targets NAMESPACE requant:: DESTINATION ${config_dir} COMPONENT library)
  file(RELATIVE_PATH library_dir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
  requant_install_pc_file(requant-c requant/requant.h "" LIBS "-L\${prefix}/${library_dir} -lrequant-c")
endif()

requant_dependency(CLI11 CLI11::CLI11 include
  c/cli11/cli11_2.4.1+ds.orig.tar.xz 0b8fbf2398875f15f30a675c7f412123a2aaa38df2863e991de72004fd5f1292)

# stb installs no package file. A copy without the second resizer is from before 2024, and lacks fixes to its decoders.
find_path(STB_RESIZE2_INCLUDE_DIR stb_image_resize2.h PATH_SUFFIXES stb)
if(STB_RESIZE2_INCLUDE_DIR)
  add_library(requant::stb INTERFACE IMPORTED)
  target_include_directories(requant::stb INTERFACE ${STB_RESIZE2_INCLUDE_DIR})
else()
  requant_fetch_headers(requant::stb . libs/libstb/libstb_0.0~git20241109.5c20573+ds.orig.tar.xz
    a3a5820445a7dd063516bb542a5cd54ced8efc9c5a30bfbaae1bab6dec2c1a74)
endif()

# Makes requant::NAME of an installed C library.
function(find_c_library name header package)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    message(FATAL_ERROR "The command needs lib${name}. On Debian: sudo apt-get install ${package}")
  endif()
  add_library(requant::${name} UNKNOWN IMPORTED)
  set_target_properties(requant::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

find_c_library(csv csv.h libcsv-dev)
find_c_library(sndfile sndfile.h libsndfile1-dev)

# All of the command but its start, which the C interface and the Python package share. The files are compiled as one,
# since their time goes into the same headers. Those that hold CLI11 and stb stay apart.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|signals)\\.cpp$")
add_library(requant-commands STATIC ${sources})
set_target_properties(requant-commands PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
set_source_files_properties(grammar.cpp stb.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(stb.cpp PROPERTIES COMPILE_OPTIONS -w)
if(NOT MSVC AND CMAKE_BUILD_TYPE STREQUAL Release) # only stb has hot loops
  target_compile_options(requant-commands PRIVATE -O1)
  set_source_files_properties(grammar.cpp PROPERTIES COMPILE_OPTIONS -O0)
  set_property(SOURCE stb.cpp APPEND PROPERTY COMPILE_OPTIONS -O2)
endif()
target_include_directories(requant-commands INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(requant-commands PUBLIC requant-linked-program
  PRIVATE CLI11::CLI11 requant::stb requant::csv requant::sndfile)

add_executable(requant-cli main.cpp signals.cpp)
set_target_properties(requant-cli PROPERTIES OUTPUT_NAME requant)
target_link_libraries(requant-cli PRIVATE requant-commands)
add_dependencies(requant-cli requant-compiled_shared) # so that all that is installed has been built

if(REQUANT_INSTALL)
  install(TARGETS requant-cli COMPONENT command)
  if(PROJECT_IS_TOP_LEVEL)
    include(packages.cmake)
  endif()
endif()

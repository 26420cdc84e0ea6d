cmake_minimum_required(VERSION 3.25)

file(STRINGS include/requant/core/config.hpp version_line REGEX "define REQUANT_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(requant VERSION ${version} DESCRIPTION "Integer-only neural networks" LANGUAGES CXX)

option(REQUANT_BUILD_EXAMPLES "Build the command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(REQUANT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(REQUANT_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(REQUANT_WARNINGS_AS_ERRORS "Fail the build of this project's own programs on a warning" OFF)
set(REQUANT_ARCH_FLAGS "-march=native" CACHE STRING "Instruction-set flags of this project's own programs")

# ---- Dependencies: an installed copy if there is one, else a download. All are header-only but zlib. ----------------

include(FetchContent)

# Makes `target` an interface library over the folder `include_dir` of the archive at `url`.
function(requant_fetch_headers target url include_dir)
  string(MAKE_C_IDENTIFIER ${target} name)
  string(TOLOWER ${name} name)
  message(STATUS "requant: ${target} is not installed; fetching ${url}")
  FetchContent_Declare(${name} URL ${url} DOWNLOAD_EXTRACT_TIMESTAMP ON SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(${name})
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${${name}_SOURCE_DIR}/${include_dir})
endfunction()

function(requant_dependency package target url include_dir)
  if(NOT TARGET ${target})
    find_package(${package} QUIET ${ARGN})
  endif()
  if(NOT TARGET ${target})
    requant_fetch_headers(${target} ${url} ${include_dir})
  endif()
endfunction()

requant_dependency(xsimd xsimd https://github.com/xtensor-stack/xsimd/archive/refs/tags/13.2.0.tar.gz include)
if(xsimd_DIR AND NOT TARGET xtl)
  # Debian's xsimd names xtl, which only its complex batches use, without looking for it.
  set_property(TARGET xsimd PROPERTY INTERFACE_LINK_LIBRARIES "")
endif()
requant_dependency(Boost Boost::headers
  https://archives.boost.io/release/1.83.0/source/boost_1_83_0.tar.bz2 . CONFIG)

requant_dependency(Eigen3 Eigen3::Eigen https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz . CONFIG)
requant_dependency(nlohmann_json nlohmann_json::nlohmann_json
  https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz single_include)

# protozero installs no package file.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
if(PROTOZERO_INCLUDE_DIR)
  add_library(requant::protozero INTERFACE IMPORTED)
  target_include_directories(requant::protozero INTERFACE ${PROTOZERO_INCLUDE_DIR})
else()
  requant_fetch_headers(requant::protozero https://github.com/mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz include)
endif()

# ---- The library ----------------------------------------------------------------------------------------------------

add_library(requant INTERFACE)
add_library(requant::requant ALIAS requant)
target_compile_features(requant INTERFACE cxx_std_20)
target_include_directories(requant INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(requant INTERFACE xsimd Boost::headers requant::protozero Eigen3::Eigen
  nlohmann_json::nlohmann_json)

if(NOT (REQUANT_BUILD_EXAMPLES OR REQUANT_BUILD_TESTS OR REQUANT_BUILD_BENCHMARKS))
  return()
endif()

# ---- What this project's own programs share -------------------------------------------------------------------------

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}") # the hot loops are vectorised by hand
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER "")
  endif()
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

add_library(requant-program INTERFACE)
target_link_libraries(requant-program INTERFACE requant Threads::Threads ZLIB::ZLIB)
target_compile_definitions(requant-program INTERFACE REQUANT_WITH_ZLIB)
separate_arguments(arch_flags NATIVE_COMMAND "${REQUANT_ARCH_FLAGS}")
target_compile_options(requant-program INTERFACE ${arch_flags}
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wold-style-cast -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic -Wno-ignored-attributes -Wno-restrict>
  $<$<BOOL:${REQUANT_WARNINGS_AS_ERRORS}>:-Werror>)

# The built-in operators, compiled once, a source file for each family.
file(GLOB family_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include/requant/ops
  include/requant/ops/*/family.hpp)
set(generated ${PROJECT_BINARY_DIR}/operators)
foreach(header IN LISTS family_headers)
  cmake_path(GET header PARENT_PATH family)
  file(CONFIGURE OUTPUT ${generated}/${family}.cpp CONTENT [[
#include <requant/ops/@header@>
#include <requant/runtime/register.hpp>

void add_@family@_family(requant::registry& operators) {
  requant::register_family(operators, requant::ops::@family@_family{});
}
]] @ONLY)
  list(APPEND family_sources ${generated}/${family}.cpp)
  string(APPEND declarations "void add_${family}_family(requant::registry&);\n")
  string(APPEND calls "    add_${family}_family(all);\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/builtin.cpp CONTENT [[
#include <requant/runtime/builtin.hpp>

@declarations@
const requant::registry& requant::builtin_operators() {
  static const registry operators = [] {
    registry all;
@calls@    return all;
  }();
  return operators;
}
]] @ONLY)

# So are the tables that name much code: the importers' rules, and the refinements.
function(add_table name options header function table)
  set(source ${PROJECT_BINARY_DIR}/tables/${name}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT [[
#include <requant/@header@s.hpp>
#include <requant/@header@_table.hpp>

auto requant::detail::@function@() -> decltype(@function@()) { return @table@; }
]] @ONLY)
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${options}")
  target_sources(requant-operators PRIVATE ${source})
endfunction()

add_library(requant-operators STATIC EXCLUDE_FROM_ALL)
add_table(refinements "" pipeline/refine/method refinement_methods "refinement_table()")
add_table(compass -O0 io/compass/rule compass::rule_families rule_table)
add_table(onnx -O0 io/onnx/rule onnx::rule_families rule_table)
target_sources(requant-operators PRIVATE ${generated}/builtin.cpp ${family_sources})
target_compile_definitions(requant-operators PUBLIC REQUANT_PRECOMPILED_OPERATORS REQUANT_PRECOMPILED_TABLES)
target_link_libraries(requant-operators PUBLIC requant-program)

enable_testing()
if(REQUANT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(REQUANT_BUILD_TESTS)
  add_subdirectory(tests)
endif()
if(REQUANT_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

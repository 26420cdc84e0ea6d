cmake_minimum_required(VERSION 3.25)

file(STRINGS include/requant/core/config.hpp version_line REGEX "define REQUANT_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(requant VERSION ${version} DESCRIPTION "Integer-only neural networks" LANGUAGES CXX)

include(CMakeDependentOption)
option(REQUANT_KERNELS_ONLY "Offer only requant::kernels, with no rules that install" OFF)
option(REQUANT_RUNTIME_ONLY "Look only for what requant::runtime needs" OFF)
cmake_dependent_option(REQUANT_BUILD_EXAMPLES "Build the command and the examples" ${PROJECT_IS_TOP_LEVEL}
  "NOT REQUANT_RUNTIME_ONLY" OFF)
cmake_dependent_option(REQUANT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL} "NOT REQUANT_RUNTIME_ONLY" OFF)
cmake_dependent_option(REQUANT_BUILD_BENCHMARKS "Build the benchmarks" OFF "NOT REQUANT_RUNTIME_ONLY" OFF)
cmake_dependent_option(REQUANT_BUILD_LIBRARY "Build requant::compiled, even if nothing here needs it" OFF
  "NOT REQUANT_RUNTIME_ONLY" OFF)
cmake_dependent_option(REQUANT_BUILD_PYTHON "Build the Python package; needs nanobind" OFF REQUANT_BUILD_EXAMPLES OFF)
option(REQUANT_INSTALL "Add the rules that install and package" ${PROJECT_IS_TOP_LEVEL})
option(REQUANT_WARNINGS_AS_ERRORS "Fail the build of this project's own programs on a warning" OFF)
set(REQUANT_ARCH_FLAGS "-march=native" CACHE STRING "Instruction-set flags of the kernels' tests and benchmarks")

# ---- The library ----------------------------------------------------------------------------------------------------

include(GNUInstallDirs)
include(.cmake/dependencies.cmake)

# requant_kernels.hpp
add_library(requant-kernels INTERFACE)
add_library(requant::kernels ALIAS requant-kernels)
target_compile_features(requant-kernels INTERFACE cxx_std_20)
target_include_directories(requant-kernels INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
if(REQUANT_USES_XSIMD)
  target_link_libraries(requant-kernels INTERFACE $<BUILD_INTERFACE:xsimd>)
endif()
if(REQUANT_KERNELS_ONLY)
  return()
endif()

# requant.hpp
add_library(requant-runtime INTERFACE)
add_library(requant::runtime ALIAS requant-runtime)
target_link_libraries(requant-runtime INTERFACE requant-kernels Boost::headers)
if(Threads_FOUND)
  target_link_libraries(requant-runtime INTERFACE $<BUILD_INTERFACE:Threads::Threads>)
endif()

# requant_full.hpp
add_library(requant INTERFACE)
add_library(requant::requant ALIAS requant)
target_link_libraries(requant INTERFACE
  requant-runtime requant::protozero requant::flatbuffers Eigen3::Eigen nlohmann_json::nlohmann_json)

# Compressed .npz files. It is a target of its own since it is the one thing to link.
add_library(requant-zlib INTERFACE)
add_library(requant::zlib ALIAS requant-zlib)
target_compile_definitions(requant-zlib INTERFACE REQUANT_WITH_ZLIB)
target_link_libraries(requant-zlib INTERFACE ZLIB::ZLIB)

if(REQUANT_INSTALL)
  include(.cmake/install.cmake)
endif()

if(NOT (REQUANT_BUILD_LIBRARY OR REQUANT_BUILD_EXAMPLES OR REQUANT_BUILD_TESTS OR REQUANT_BUILD_BENCHMARKS))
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
if(SKBUILD) # pip starts a compiler on every core, and each takes up to 3 GB
  cmake_host_system_information(RESULT mebibytes QUERY TOTAL_PHYSICAL_MEMORY)
  math(EXPR fitting "${mebibytes} / 3072 + 1")
  set_property(GLOBAL APPEND PROPERTY JOB_POOLS compilers=${fitting})
  set(CMAKE_JOB_POOL_COMPILE compilers)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

add_library(requant-strict INTERFACE)
if(NOT MSVC)
  target_compile_options(requant-strict INTERFACE
    -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wold-style-cast
    $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic -Wno-ignored-attributes -Wno-restrict>
    $<$<BOOL:${REQUANT_WARNINGS_AS_ERRORS}>:-Werror>)
  # GCC spends an eighth of its time collecting garbage, unless it may hold 2 GB first.
  target_compile_options(requant-strict INTERFACE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=2000000>)
endif()

add_subdirectory(examples/library)

# For a program that links the compiled library, and so runs on every CPU of its family.
add_library(requant-linked-program INTERFACE)
target_link_libraries(requant-linked-program INTERFACE requant::compiled requant-zlib requant-strict)

# For one that instantiates kernels itself, for this machine's CPU.
add_library(requant-program INTERFACE)
target_link_libraries(requant-program INTERFACE requant requant-zlib requant-strict)
separate_arguments(arch_flags NATIVE_COMMAND "${REQUANT_ARCH_FLAGS}")
target_compile_options(requant-program INTERFACE ${arch_flags})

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

# The compiled library's interpreter and kernels, without its files and quantizer, for a cross compiler that has only
# the system's headers. tests/other_cpus.sh and tests/webassembly.sh build it.
cmake_minimum_required(VERSION 3.25)
project(requant-other-cpus LANGUAGES CXX)

option(EMULATE_X86 "Have SIMDe stand in for AVX-512 and VNNI" OFF)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(library ${root}/examples/library)
set(CMAKE_CXX_EXTENSIONS OFF)

add_library(requant-runtime INTERFACE)
target_compile_features(requant-runtime INTERFACE cxx_std_20)
target_include_directories(requant-runtime INTERFACE ${root}/include ${root}/tests)
target_compile_options(requant-runtime INTERFACE -idirafter/usr/include
  $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=2000000>)

file(GLOB operators ${library}/ops_*.cpp)
add_library(interpreter OBJECT ${library}/runtime.cpp ${library}/builtin_operators.cpp ${operators})
set_target_properties(interpreter PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(interpreter PUBLIC REQUANT_SEPARATE_COMPILATION)
target_compile_options(interpreter PRIVATE -ffp-contract=off)
target_link_libraries(interpreter PUBLIC requant-runtime)

include(${library}/kernels.cmake)
function(add_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE interpreter)
  add_kernel_tables(${name})
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL wasm32)
    target_sources(${name} PRIVATE wasi_support.cpp)
  endif()
endfunction()

add_program(replay replay.cpp)
add_program(time-sets ${root}/bench/time_sets.cpp)

if(EMULATE_X86)
  foreach(name IN LISTS REQUANT_ISAS)
    get_target_property(options requant-set-${name} COMPILE_OPTIONS)
    list(FILTER options EXCLUDE REGEX "^-m")
    list(APPEND options -march=x86-64-v3 -Wno-psabi -include ${CMAKE_CURRENT_SOURCE_DIR}/emulated_x86.hpp)
    set_target_properties(requant-set-${name} PROPERTIES COMPILE_OPTIONS "${options}")
  endforeach()
  get_target_property(sources requant-kernel-choice SOURCES)
  list(TRANSFORM sources REPLACE ".*/cpu.cpp" ${CMAKE_CURRENT_SOURCE_DIR}/emulated_cpu.cpp)
  set_target_properties(requant-kernel-choice PROPERTIES SOURCES "${sources}")
endif()

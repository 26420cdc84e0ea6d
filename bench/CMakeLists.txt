# One Google Benchmark program, bin/bench-kernels, so that any two contenders can be interleaved.
# kernels.sh builds this folder alone, which needs only xsimd beside Google Benchmark.
cmake_minimum_required(VERSION 3.25)
if(NOT TARGET requant-program)
  project(requant-benchmarks LANGUAGES CXX)
  set(REQUANT_KERNELS_ONLY ON)
  add_subdirectory(.. requant)
  set(REQUANT_ARCH_FLAGS -march=native CACHE STRING "")
  separate_arguments(arch_flags NATIVE_COMMAND "${REQUANT_ARCH_FLAGS}")
  add_library(requant-program INTERFACE)
  target_link_libraries(requant-program INTERFACE requant::kernels)
  target_compile_definitions(requant-program INTERFACE NDEBUG)
  target_compile_options(requant-program INTERFACE -O2 ${arch_flags} $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
endif()

find_package(benchmark REQUIRED)

add_executable(bench-kernels harness.cpp port_limits.cpp dense_kernels.cpp elementwise_kernels.cpp nonlinear_kernels.cpp
  float_kernels.cpp)
target_link_libraries(bench-kernels PRIVATE requant-program benchmark::benchmark_main)

# Adds peers/NAME.cpp if HEADER is installed and mentions SYMBOL, which tells the supported interface from others.
# CMAKE_PREFIX_PATH names the places to search before the system's.
function(add_peer name)
  cmake_parse_arguments(PARSE_ARGV 1 peer "" "HEADER;SYMBOL;LIBRARY" "")
  find_path(${name}_INCLUDE_DIR ${peer_HEADER})
  if(${name}_INCLUDE_DIR)
    file(STRINGS ${${name}_INCLUDE_DIR}/${peer_HEADER} mentions REGEX ${peer_SYMBOL})
  endif()
  if(peer_LIBRARY)
    find_library(${name}_LIBRARY ${peer_LIBRARY})
  endif()
  if(NOT mentions OR (peer_LIBRARY AND NOT ${name}_LIBRARY))
    message(STATUS "requant: benchmarking without ${name}: no supported version is installed")
    return()
  endif()
  target_sources(bench-kernels PRIVATE peers/${name}.cpp)
  target_include_directories(bench-kernels SYSTEM PRIVATE ${${name}_INCLUDE_DIR})
  if(peer_LIBRARY)
    # A peer from outside the system may need the newer C++ library that is installed beside it.
    cmake_path(GET ${name}_LIBRARY PARENT_PATH folder)
    target_link_directories(bench-kernels PRIVATE ${folder})
    target_link_libraries(bench-kernels PRIVATE ${${name}_LIBRARY})
  endif()
endfunction()

add_peer(xnnpack HEADER xnnpack.h SYMBOL xnn_create_convolution2d_nhwc_qc8 LIBRARY XNNPACK)
add_peer(gemmlowp HEADER gemmlowp/internal/output.h SYMBOL OutputPipelineEvalImpl)

# oneDNN is held to one thread through OpenMP, so it must be a build that uses OpenMP.
find_package(OpenMP QUIET)
if(OpenMP_CXX_FOUND)
  add_peer(onednn HEADER oneapi/dnnl/dnnl.h SYMBOL dnnl_primitive_attr_set_scales_mask LIBRARY dnnl)
  target_link_libraries(bench-kernels PRIVATE ${OpenMP_CXX_LIBRARIES})
else()
  message(STATUS "requant: benchmarking without onednn: the compiler has no OpenMP")
endif()

if(TARGET requant-linked-program)
  add_executable(bench-streaming streaming.cpp)
  target_link_libraries(bench-streaming PRIVATE requant-linked-program benchmark::benchmark_main)
endif()

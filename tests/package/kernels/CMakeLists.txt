# A user's project that takes only the kernels: from SOURCE if that is given, and else from an installed copy.
cmake_minimum_required(VERSION 3.25)
project(kernels CXX)

if(SOURCE)
  set(REQUANT_KERNELS_ONLY ON)
  add_subdirectory(${SOURCE} requant)
else()
  find_package(requant REQUIRED COMPONENTS kernels)
endif()

add_library(table STATIC ../../../examples/kernels_only.cpp)
target_link_libraries(table PRIVATE requant::kernels)

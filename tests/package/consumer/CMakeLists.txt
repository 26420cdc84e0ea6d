# A user's project, which takes requant in one of CMake's three ways.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(WAY STREQUAL "find_package")
  find_package(requant ${WANTED_VERSION} REQUIRED ${COMPONENTS})
  # An imported target's headers would count as the system's, and their warnings would be hidden.
  set_target_properties(requant::runtime PROPERTIES SYSTEM OFF)
elseif(WAY STREQUAL "add_subdirectory")
  add_subdirectory(${SOURCE} requant)
elseif(WAY STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(requant GIT_REPOSITORY ${SOURCE} GIT_TAG main)
  FetchContent_MakeAvailable(requant)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)

add_executable(classify EXCLUDE_FROM_ALL classify.cpp)
if(NOT RUNTIME_ONLY)
  target_link_libraries(classify PRIVATE requant::requant requant::zlib)
endif()

add_executable(rectify EXCLUDE_FROM_ALL rectify.cpp)
target_link_libraries(rectify PRIVATE requant::runtime)

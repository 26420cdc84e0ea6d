# A user's project, which takes requant in one of four ways.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(WAY STREQUAL "find_package")
  find_package(requant ${WANTED_VERSION} REQUIRED ${COMPONENTS})
  # An imported target's headers would count as the system's, and their warnings would be hidden.
  set_target_properties(requant::runtime PROPERTIES SYSTEM OFF)
elseif(WAY STREQUAL "pkg-config")
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(runtime REQUIRED IMPORTED_TARGET requant-runtime)
  pkg_check_modules(full REQUIRED IMPORTED_TARGET requant>=0.1)
  pkg_check_modules(eigen REQUIRED IMPORTED_TARGET eigen3)
  pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
  set_target_properties(PkgConfig::full PROPERTIES SYSTEM OFF)
  target_link_libraries(PkgConfig::full INTERFACE PkgConfig::eigen) # which stays the system's
  target_compile_definitions(PkgConfig::zlib INTERFACE REQUANT_WITH_ZLIB)
  add_library(requant::runtime ALIAS PkgConfig::runtime)
  add_library(requant::requant ALIAS PkgConfig::full)
  add_library(requant::zlib ALIAS PkgConfig::zlib)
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

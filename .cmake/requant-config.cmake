# What find_package(requant) reads. Each component is the target requant::COMPONENT, and only the dependencies of those
# that are asked for need be installed.
#
#   kernels    requant_kernels.hpp
#   runtime    requant.hpp
#   requant    requant_full.hpp; the default
#   zlib       adds compressed .npz files to it
#   compiled   all of it as a static library, and requant::compiled_shared; if they were built
#   c          requant.h and its shared library, which need nothing else; if they were built
cmake_policy(VERSION 3.16...3.25)

file(GLOB requant_c_FOUND "${CMAKE_CURRENT_LIST_DIR}/requant-c-targets.cmake")
if(requant_c_FOUND)
  include("${requant_c_FOUND}")
  set(requant_c_FOUND TRUE)
  if("${requant_FIND_COMPONENTS}" STREQUAL "c") # the project need not have a C++ compiler
    return()
  endif()
endif()

find_package(Threads QUIET)
include("${CMAKE_CURRENT_LIST_DIR}/uses-xsimd.cmake")
set(_requant_needs_kernels "")
if(REQUANT_USES_XSIMD)
  set(_requant_needs_kernels xsimd)
endif()
set(_requant_needs_runtime ${_requant_needs_kernels} Boost)
set(_requant_needs_compiled ${_requant_needs_runtime} ZLIB librequant-compiled)
set(_requant_needs_requant ${_requant_needs_runtime} Eigen3 nlohmann_json protozero flatbuffers)
set(_requant_needs_zlib ZLIB)
set(_requant_needs_c librequant-c)

# Sets requant_COMPONENT_FOUND, and lists in _requant_missing what it lacks.
macro(_requant_find_component component)
  set(_requant_missing "")
  foreach(_requant_need IN LISTS _requant_needs_${component})
    if(_requant_need STREQUAL "protozero")
      include("${CMAKE_CURRENT_LIST_DIR}/find-protozero.cmake")
      set(protozero_FOUND "${PROTOZERO_INCLUDE_DIR}")
    elseif(_requant_need STREQUAL "flatbuffers")
      include("${CMAKE_CURRENT_LIST_DIR}/find-flatbuffers.cmake")
      set(flatbuffers_FOUND "${FLATBUFFERS_INCLUDE_DIR}")
    elseif(_requant_need MATCHES "^lib(requant-.+)")
      file(GLOB ${_requant_need}_FOUND "${CMAKE_CURRENT_LIST_DIR}/${CMAKE_MATCH_1}-targets.cmake")
    elseif(_requant_need STREQUAL "ZLIB")
      find_package(ZLIB QUIET)
    else()
      find_package(${_requant_need} QUIET CONFIG)
    endif()
    if(NOT ${_requant_need}_FOUND)
      list(APPEND _requant_missing ${_requant_need})
    endif()
  endforeach()
  if(DEFINED _requant_needs_${component} AND NOT _requant_missing)
    set(requant_${component}_FOUND TRUE)
  else()
    set(requant_${component}_FOUND FALSE)
  endif()
endmacro()

set(_requant_components ${requant_FIND_COMPONENTS})
if(NOT "${_requant_components}" MATCHES "kernels|runtime|requant|compiled")
  list(APPEND _requant_components requant)
endif()

foreach(_requant_component IN LISTS _requant_components)
  _requant_find_component(${_requant_component})
  set(_requant_required requant_FIND_REQUIRED_${_requant_component})
  if(requant_${_requant_component}_FOUND OR (DEFINED ${_requant_required} AND NOT ${_requant_required}))
    continue()
  endif()
  set(requant_FOUND FALSE)
  if(_requant_missing)
    list(JOIN _requant_missing ", " _requant_missing)
    set(requant_NOT_FOUND_MESSAGE "requant::${_requant_component} needs what is not installed: ${_requant_missing}")
  else()
    set(requant_NOT_FOUND_MESSAGE
      "${_requant_component} is no component; there are kernels, runtime, requant, zlib, compiled and c")
  endif()
  return()
endforeach()

if(NOT TARGET requant::runtime)
  include("${CMAKE_CURRENT_LIST_DIR}/requant-targets.cmake")
  if(REQUANT_USES_XSIMD)
    include("${CMAKE_CURRENT_LIST_DIR}/mend-xsimd.cmake")
    target_link_libraries(requant::kernels INTERFACE xsimd)
  endif()
  if(Threads_FOUND)
    target_link_libraries(requant::runtime INTERFACE Threads::Threads)
  endif()
endif()

_requant_find_component(compiled)
if(requant_compiled_FOUND AND NOT TARGET requant::compiled)
  include("${CMAKE_CURRENT_LIST_DIR}/requant-compiled-targets.cmake")
endif()

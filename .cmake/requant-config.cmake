# What find_package(requant) reads. Each component is the target requant::COMPONENT, and only the dependencies of those
# that are asked for need be installed.
#
#   runtime   requant.hpp
#   requant   requant_full.hpp; the default
#   zlib      adds compressed .npz files to it
cmake_policy(VERSION 3.16...3.25)

find_package(Threads QUIET)
set(_requant_needs_runtime xsimd Boost)
set(_requant_needs_requant ${_requant_needs_runtime} Eigen3 nlohmann_json protozero)
set(_requant_needs_zlib ZLIB)

# Sets requant_COMPONENT_FOUND, and lists in _requant_missing what it lacks.
macro(_requant_find_component component)
  set(_requant_missing "")
  foreach(_requant_need IN LISTS _requant_needs_${component})
    if(_requant_need STREQUAL "protozero")
      include("${CMAKE_CURRENT_LIST_DIR}/find-protozero.cmake")
      set(protozero_FOUND "${PROTOZERO_INCLUDE_DIR}")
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
if(NOT "runtime" IN_LIST _requant_components AND NOT "requant" IN_LIST _requant_components)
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
    set(requant_NOT_FOUND_MESSAGE "${_requant_component} is no component; there are runtime, requant and zlib")
  endif()
  return()
endforeach()

include("${CMAKE_CURRENT_LIST_DIR}/mend-xsimd.cmake")
if(NOT TARGET requant::runtime)
  include("${CMAKE_CURRENT_LIST_DIR}/requant-targets.cmake")
  if(Threads_FOUND)
    target_link_libraries(requant::runtime INTERFACE Threads::Threads)
  endif()
endif()

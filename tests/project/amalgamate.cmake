# Generates single_include/ from include/.
#
#   cmake -P tests/project/amalgamate.cmake             writes the headers
#   cmake -DCHECK=ON -P tests/project/amalgamate.cmake  fails if they are stale
cmake_minimum_required(VERSION 3.25)
cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")

set(definitions_include "#ifdef REQUANT_WITH_DEFINITIONS\n(#include <requant/[^>]+>\n)+#endif\n")

# Appends `header` to the global property `part`, which is `declarations` or `definitions`, after the library's headers
# that it includes. Those that it includes only for their definitions join the list `postponed`.
function(paste header part)
  get_property(pasted GLOBAL PROPERTY pasted)
  get_property(pasted_in_part GLOBAL PROPERTY pasted_${part})
  get_property(declared GLOBAL PROPERTY pasted_declarations)
  if(header IN_LIST pasted_in_part OR header IN_LIST declared)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY pasted ${header})
  set_property(GLOBAL APPEND PROPERTY pasted_${part} ${header})

  file(READ ${root}/include/${header} contents)
  string(REGEX MATCHALL "${definitions_include}" conditional "${contents}")
  string(REGEX MATCHALL "requant/[^>]+" conditional "${conditional}")
  string(REGEX REPLACE "${definitions_include}" "" contents "${contents}")
  string(REGEX MATCHALL "\n#include <requant/[^>]+>" includes "${contents}")
  foreach(include IN LISTS includes)
    string(REGEX MATCH "requant/[^>]+" needed "${include}")
    paste(${needed} ${part})
  endforeach()
  set_property(GLOBAL APPEND PROPERTY postponed ${conditional})

  string(REGEX REPLACE "#include <requant/[^>]+>\n|#pragma once\n" "" contents "${contents}")
  if(header IN_LIST pasted) # a smaller single header has it among its definitions
    set(contents "#ifndef REQUANT_WITH_DEFINITIONS\n${contents}#endif\n")
  endif()
  string(REGEX REPLACE "\n\n\n+" "\n\n" contents "${contents}")
  set_property(GLOBAL APPEND_STRING PROPERTY ${part} "\n// ---- ${header} ----\n${contents}")
endfunction()

function(paste_postponed)
  get_property(postponed GLOBAL PROPERTY postponed)
  while(postponed)
    set_property(GLOBAL PROPERTY postponed "")
    foreach(header IN LISTS postponed)
      paste(${header} definitions)
    endforeach()
    get_property(postponed GLOBAL PROPERTY postponed)
  endwhile()
endfunction()

# Each header repeats the smaller ones under the same guards, so a file may include any of them together.
set(generated "// Generated from include/requant/ by tests/project/amalgamate.cmake. Do not edit.\n")
string(APPEND generated "// SPDX-License-Identifier: Apache-2.0\n")
foreach(name requant_kernels requant requant_full)
  set_property(GLOBAL PROPERTY declarations "")
  set_property(GLOBAL PROPERTY definitions "")
  paste(requant/${name}.hpp declarations)
  paste_postponed()
  get_property(declarations GLOBAL PROPERTY declarations)
  get_property(definitions GLOBAL PROPERTY definitions)
  string(TOUPPER "${name}_HPP" guard)
  string(APPEND generated "\n#ifndef ${guard}\n#define ${guard}\n${declarations}")
  if(definitions)
    string(APPEND generated "\n#ifdef REQUANT_WITH_DEFINITIONS\n${definitions}\n#endif  // REQUANT_WITH_DEFINITIONS\n")
  endif()
  string(APPEND generated "\n#endif  // ${guard}\n")

  set(path ${root}/single_include/requant/${name}.hpp)
  if(CHECK)
    file(READ ${path} committed)
    if(NOT committed STREQUAL generated)
      message(FATAL_ERROR "single_include/requant/${name}.hpp is stale: run cmake -P tests/project/amalgamate.cmake")
    endif()
  else()
    file(WRITE ${path} "${generated}")
  endif()
endforeach()

# Generates single_include/ from include/.
#
#   cmake -P tests/project/amalgamate.cmake             writes the headers
#   cmake -DCHECK=ON -P tests/project/amalgamate.cmake  fails if they are stale
cmake_minimum_required(VERSION 3.25)
cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")

# Appends `header` to the global property `text`, once, after the library's headers that it includes.
function(paste header)
  get_property(pasted GLOBAL PROPERTY pasted)
  if(header IN_LIST pasted)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY pasted ${header})
  file(READ ${root}/include/${header} contents)
  string(REGEX MATCHALL "\n#include <requant/[^>]+>" includes "${contents}")
  foreach(include IN LISTS includes)
    string(REGEX MATCH "requant/[^>]+" needed "${include}")
    paste(${needed})
  endforeach()
  string(REGEX REPLACE "#include <requant/[^>]+>\n|#pragma once\n" "" contents "${contents}")
  string(REGEX REPLACE "\n\n\n+" "\n\n" contents "${contents}")
  set_property(GLOBAL APPEND_STRING PROPERTY text "\n// ---- ${header} ----\n${contents}")
endfunction()

# The library leaves members to their defaults in braces, which -Wextra reports.
set(quiet "\n#ifdef __GNUC__\n#pragma GCC diagnostic push\n")
string(APPEND quiet "#pragma GCC diagnostic ignored \"-Wmissing-field-initializers\"\n#endif\n")
set(loud "\n#ifdef __GNUC__\n#pragma GCC diagnostic pop\n#endif\n")

# Each header repeats the smaller ones under the same guards, so a file may include any of them together.
set(generated "// Generated from include/requant/ by tests/project/amalgamate.cmake. Do not edit.\n")
string(APPEND generated "// SPDX-License-Identifier: Apache-2.0\n")
foreach(name requant_kernels requant requant_full)
  set_property(GLOBAL PROPERTY text "")
  paste(requant/${name}.hpp)
  get_property(text GLOBAL PROPERTY text)
  string(TOUPPER "${name}_HPP" guard)
  string(APPEND generated "\n#ifndef ${guard}\n#define ${guard}\n${quiet}${text}${loud}\n#endif  // ${guard}\n")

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

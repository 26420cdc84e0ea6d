# OBJECT is a program that includes the whole library. If the linker would refuse a second copy of anything in it but
# `main`, a header defines something that is not inline.
cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND ${NM} --defined-only --extern-only --portability ${OBJECT}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\n[^ \n]+ [BDRT] " strong "\n${symbols}")
list(TRANSFORM strong REPLACE "\n| . " "")
if(NOT strong STREQUAL "main")
  message(FATAL_ERROR "only main should be defined once and for all, but these are: ${strong}")
endif()

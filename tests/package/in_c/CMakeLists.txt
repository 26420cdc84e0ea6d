# A user's project in C alone.
cmake_minimum_required(VERSION 3.25)
project(in_c C)

find_package(requant REQUIRED COMPONENTS c)
add_executable(quantize-model ${SOURCE})
target_link_libraries(quantize-model PRIVATE requant::c)

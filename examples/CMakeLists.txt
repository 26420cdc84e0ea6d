# The command, and short programs that each show one use of the library.
add_subdirectory(cli)

add_executable(example-kernels-only kernels_only.cpp)
target_link_libraries(example-kernels-only PRIVATE requant-program)
add_test(NAME example-kernels-only COMMAND example-kernels-only)

# The command, and short programs that each show one use of the library.
add_subdirectory(cli)

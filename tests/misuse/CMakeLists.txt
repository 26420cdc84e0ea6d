# A test that passes if `source`, with the macro `case` defined, makes the compiler say `message`.
function(expect_compile_error source case message)
  string(TOLOWER misuse-${case} name)
  string(REPLACE "_" "-" name ${name})
  add_test(NAME ${name} COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -D${case}
      "-I$<JOIN:$<TARGET_PROPERTY:requant,INTERFACE_INCLUDE_DIRECTORIES>,;-I>" ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "error.*${message}")
endfunction()

expect_compile_error(types.cpp ONE_BIT "a quantized integer needs at least 2 bits")
expect_compile_error(types.cpp TOO_MANY_BITS "a quantized integer has at most 48 bits")
expect_compile_error(types.cpp UNSIGNED_SUM "are biases and sums, which are signed")
expect_compile_error(types.cpp PACKED_SUMS "quantized_type")
expect_compile_error(kernels.cpp BLOCKS_WITHOUT_SIZE "a scheme with a scale for each block needs a block_size")
expect_compile_error(kernels.cpp SIZE_WITHOUT_BLOCKS "a block_size needs granularity::per_block")
expect_compile_error(kernels.cpp ENCODING_WITHOUT_CODES "an encoding needs its codes")
expect_compile_error(kernels.cpp NOT_AN_ARITHMETIC "arithmetic_policy")

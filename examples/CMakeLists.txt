# The command, the C interface, the Python package, and short programs that each show one use of the library.
add_subdirectory(cli)
add_subdirectory(library/c)
if(REQUANT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

enable_language(C)
add_executable(example-c quantize_model.c)
set_target_properties(example-c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(example-c PRIVATE requant::c)
add_test(NAME example-c COMMAND example-c ${CMAKE_CURRENT_SOURCE_DIR}/fashion)
set_tests_properties(example-c PROPERTIES PASS_REGULAR_EXPRESSION "^[34][0-9]\\.[0-9] dB")

add_executable(example-kernels-only kernels_only.cpp)
target_link_libraries(example-kernels-only PRIVATE requant-program)
add_test(NAME example-kernels-only COMMAND example-kernels-only)

add_executable(example-stream-audio stream_audio.cpp)
target_compile_options(example-stream-audio PRIVATE -O0)
target_link_libraries(example-stream-audio PRIVATE requant-linked-program)
add_test(NAME example-stream-audio COMMAND example-stream-audio)
set_tests_properties(example-stream-audio PROPERTIES PASS_REGULAR_EXPRESSION "^sound at 230 ms\nsilence at 440 ms\n$")

add_executable(example-plugins plugins.cpp)
target_compile_options(example-plugins PRIVATE -O0)
target_link_libraries(example-plugins PRIVATE requant-linked-program)
add_test(NAME example-plugins COMMAND example-plugins ${CMAKE_CURRENT_BINARY_DIR})
set_tests_properties(example-plugins PROPERTIES PASS_REGULAR_EXPRESSION "^3 0 1 above 0.5: 3\n")

add_executable(example-kernel-benchmark kernel_benchmark.cpp)
target_link_libraries(example-kernel-benchmark PRIVATE requant-program)
add_test(NAME example-kernel-benchmark COMMAND example-kernel-benchmark)

set(fashion ${CMAKE_CURRENT_SOURCE_DIR}/fashion)
add_custom_command(OUTPUT fashion.hpp DEPENDS requant-cli ${fashion}/model.onnx
  COMMAND requant-cli quantize ${fashion}/model.onnx --calib ${fashion}/calibration.npy -o fashion.hpp)
add_executable(example-generated-model generated_model.cpp fashion.hpp)
target_include_directories(example-generated-model PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(example-generated-model PRIVATE -fno-exceptions -fno-rtti)
target_link_libraries(example-generated-model PRIVATE requant-program)
add_test(NAME example-generated-model COMMAND example-generated-model)
set_tests_properties(example-generated-model PROPERTIES PASS_REGULAR_EXPRESSION "^class 1\n")

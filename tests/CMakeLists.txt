requant_dependency(doctest doctest::doctest .
  d/doctest/doctest_2.4.11.orig.tar.gz 632ed2c05a7f53fa961381497bf8069093f0d6628c5f26286161fbd32a560186)

add_library(test-main STATIC support/main.cpp)
target_link_libraries(test-main PUBLIC doctest::doctest requant-strict)
target_compile_features(test-main PUBLIC cxx_std_20)
target_include_directories(test-main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test-main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

# Tests find their fixtures from the project's root, where they run.
# Each folder with files named *_test.cpp is one test. A program's files are compiled as one, since each would spend most
# of its time in the same headers; so folders that share a program keep their names in a namespace, FOLDER_tests.
function(add_test_program program optimisation)
  add_executable(${program})
  set_target_properties(${program} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${program} PRIVATE ${optimisation})
  target_link_libraries(${program} PRIVATE test-main ${ARGN})
endfunction()

add_test_program(test-pipeline -O0 requant-linked-program)
add_test_program(test-runtime -O0 requant-linked-program)
if(TARGET requant-c)
  add_test_program(test-c_interface -O0 requant-linked-program requant::c)
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
if(NOT TARGET requant-c)
  list(FILTER test_sources EXCLUDE REGEX ^c_interface/)
endif()
foreach(source IN LISTS test_sources)
  cmake_path(GET source PARENT_PATH folder)
  string(REPLACE "/" "-" name ${folder})
  if(folder MATCHES "^(simd|quant|kernels|c_interface)")
    set(program test-${name})
  elseif(folder MATCHES "^(core|graph|ops|runtime|files|data)")
    set(program test-runtime)
  else()
    set(program test-pipeline)
  endif()
  if(NOT TARGET ${program})
    add_test_program(${program} "-O1;-UNDEBUG" requant-program) # with the kernels' assertions
  endif()
  target_sources(${program} PRIVATE ${source})
  if(NOT TEST ${name})
    add_test(NAME ${name} COMMAND ${program} --source-file=*tests/${folder}/* --source-file-exclude=*tests/${folder}/*/*
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endif()
endforeach()

set_tests_properties(conformance PROPERTIES SKIP_REGULAR_EXPRESSION "Skipped: ")

add_executable(test-pinned-record pinned/record.cpp)
target_include_directories(test-pinned-record PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(test-pinned-record PRIVATE -O0)
target_link_libraries(test-pinned-record PRIVATE requant-linked-program)

# tests/cortex_m/run.sh runs the same program on emulated cores.
add_executable(test-static-kernels cortex_m/sweep.cpp)
target_include_directories(test-static-kernels PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(test-static-kernels PRIVATE -O1 -UNDEBUG)
target_link_libraries(test-static-kernels PRIVATE requant-program)
add_test(NAME static-kernels COMMAND test-static-kernels)

add_executable(test-single-operators lowering/write_single_operators.cpp)
target_include_directories(test-single-operators PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(test-single-operators PRIVATE -O0)
target_link_libraries(test-single-operators PRIVATE requant-linked-program)

if(TARGET requant-cli)
  foreach(group IN ITEMS usage bad_input state pictures labels sounds inputs fashion compass lower finetune calibration
      integer_only)
    add_test(NAME command-${group} COMMAND ${CMAKE_COMMAND} -DREQUANT=$<TARGET_FILE:requant-cli> -DGROUP=${group}
      -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/command/${group} -P ${CMAKE_CURRENT_SOURCE_DIR}/cli/command_test.cmake)
  endforeach()

  add_test(NAME library-sealed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/library/sealed.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(library-sealed PROPERTIES SKIP_REGULAR_EXPRESSION "Skipped: ")

  add_executable(test-generated-prepare generated/prepare.cpp)
  target_include_directories(test-generated-prepare PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(test-generated-prepare PRIVATE -O0)
  target_link_libraries(test-generated-prepare PRIVATE requant-linked-program)
  add_test(NAME generated COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/generated/run.sh $<TARGET_FILE_DIR:requant-cli>
    ${CMAKE_CURRENT_BINARY_DIR}/generated native)
  add_test(NAME generated-c COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/generated/from_c.sh $<TARGET_FILE_DIR:requant-cli>
    ${CMAKE_CURRENT_BINARY_DIR}/generated-c)
  set_tests_properties(generated generated-c PROPERTIES ENVIRONMENT
    "CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=-idirafter $<JOIN:$<TARGET_PROPERTY:xsimd,INTERFACE_INCLUDE_DIRECTORIES>, -idirafter >")
endif()

foreach(check IN ITEMS layers operator_names documented_code amalgamate)
  add_test(NAME project-${check}
    COMMAND ${CMAKE_COMMAND} -DCHECK=ON -P ${CMAKE_CURRENT_SOURCE_DIR}/project/${check}.cmake)
endforeach()

# The examples as a user builds them: on the single headers, with no flags for the CPU and nothing to link.
add_library(single-headers INTERFACE)
target_include_directories(single-headers BEFORE INTERFACE ${PROJECT_SOURCE_DIR}/single_include)
target_compile_options(single-headers INTERFACE -O0)
target_link_libraries(single-headers INTERFACE requant)

function(add_single_header_example name expected_output)
  add_executable(example-${name} ${PROJECT_SOURCE_DIR}/examples/${name}.cpp)
  target_link_libraries(example-${name} PRIVATE single-headers)
  add_test(NAME example-${name} COMMAND example-${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(example-${name} PROPERTIES PASS_REGULAR_EXPRESSION ${expected_output})
endfunction()

add_single_header_example(custom_runtime "^5 4 5\n0.5 -2 0.5\nthe file is cut short\nunsupported operators: Add ")
target_compile_options(example-custom_runtime PRIVATE -fno-exceptions -fno-rtti)
add_single_header_example(quantize_model "^[34][0-9]\\.[0-9]+ dB")

# A file may include both single headers, and so may any number of files in one program.
target_compile_options(example-quantize_model PRIVATE -include ${PROJECT_SOURCE_DIR}/single_include/requant/requant.hpp)
add_test(NAME project-one_definition COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
  -DOBJECT=$<TARGET_OBJECTS:example-quantize_model> -P ${CMAKE_CURRENT_SOURCE_DIR}/project/one_definition.cmake)

add_subdirectory(fuzz)
add_subdirectory(misuse)

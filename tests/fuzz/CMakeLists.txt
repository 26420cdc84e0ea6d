# The ordinary tests replay the fuzzers' seeds. run.sh builds the fuzzers themselves.
option(REQUANT_BUILD_FUZZERS "Add the libFuzzer programs, fuzz-TARGET" OFF)

target_sources(test-pipeline PRIVATE targets/arrays.cpp targets/models.cpp targets/scoping.cpp targets/statistics.cpp)
if(NOT REQUANT_BUILD_FUZZERS)
  return()
endif()

get_property(parts GLOBAL PROPERTY REQUANT_PARTS)
foreach(part IN LISTS parts)
  target_compile_options(${part} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

# Makes a program for each of the targets that targets/GROUP.cpp defines.
function(add_fuzzers group)
  add_library(fuzz-${group}-targets OBJECT EXCLUDE_FROM_ALL targets/${group}.cpp)
  target_include_directories(fuzz-${group}-targets PUBLIC ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(fuzz-${group}-targets PUBLIC -fsanitize=fuzzer-no-link)
  target_link_libraries(fuzz-${group}-targets PUBLIC requant-linked-program)
  foreach(target IN LISTS ARGN)
    add_executable(fuzz-${target} EXCLUDE_FROM_ALL entry.cpp)
    target_compile_definitions(fuzz-${target} PRIVATE REQUANT_FUZZ_TARGET=${target})
    target_link_libraries(fuzz-${target} PRIVATE fuzz-${group}-targets)
    target_link_options(fuzz-${target} PRIVATE -fsanitize=fuzzer)
  endforeach()
endfunction()

add_executable(fuzz-seeds EXCLUDE_FROM_ALL write_seeds.cpp)
target_include_directories(fuzz-seeds PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(fuzz-seeds PRIVATE -O0)
target_link_libraries(fuzz-seeds PRIVATE requant-linked-program)

add_fuzzers(arrays npy npz pickle)
add_fuzzers(scoping scoping)
add_fuzzers(models onnx tflite circle rq compass)
add_fuzzers(statistics statistics)
foreach(target IN ITEMS onnx rq compass)
  target_sources(fuzz-${target} PRIVATE mutate.cpp)
endforeach()

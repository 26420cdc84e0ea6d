requant_dependency(CLI11 CLI11::CLI11 include
  c/cli11/cli11_2.4.1+ds.orig.tar.xz 0b8fbf2398875f15f30a675c7f412123a2aaa38df2863e991de72004fd5f1292)

# stb installs no package file. A copy without the second resizer is from before 2024, and lacks fixes to its decoders.
find_path(STB_RESIZE2_INCLUDE_DIR stb_image_resize2.h PATH_SUFFIXES stb)
if(STB_RESIZE2_INCLUDE_DIR)
  add_library(requant::stb INTERFACE IMPORTED)
  target_include_directories(requant::stb INTERFACE ${STB_RESIZE2_INCLUDE_DIR})
else()
  requant_fetch_headers(requant::stb . libs/libstb/libstb_0.0~git20241109.5c20573+ds.orig.tar.xz
    a3a5820445a7dd063516bb542a5cd54ced8efc9c5a30bfbaae1bab6dec2c1a74)
endif()

# Makes requant::NAME of an installed C library.
function(find_c_library name header package)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    message(FATAL_ERROR "The command needs lib${name}. On Debian: sudo apt-get install ${package}")
  endif()
  add_library(requant::${name} UNKNOWN IMPORTED)
  set_target_properties(requant::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

find_c_library(csv csv.h libcsv-dev)
find_c_library(sndfile sndfile.h libsndfile1-dev)

add_executable(requant-cli)
set_target_properties(requant-cli PROPERTIES OUTPUT_NAME requant)
target_link_libraries(requant-cli PRIVATE requant-operators requant::csv requant::sndfile)

# Sources that include the same headers are compiled as one, since that is where their time goes.
function(add_command_part name options)
  add_library(cli-${name} OBJECT ${ARGN})
  set_target_properties(cli-${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 OPTIMIZE_DEPENDENCIES ON)
  target_compile_options(cli-${name} PRIVATE ${options})
  target_link_libraries(cli-${name} PRIVATE requant-operators CLI11::CLI11 requant::stb requant::csv requant::sndfile)
  target_sources(requant-cli PRIVATE $<TARGET_OBJECTS:cli-${name}>)
endfunction()

# The linker keeps the first copy of an inline function, so the most optimised parts come first. The later ones run
# once, and optimising them fully would only multiply their time to compile.
add_command_part(quantizing "" quantize.cpp calibrate.cpp budget.cpp refinements.cpp finetune.cpp data.cpp run.cpp)
add_command_part(pictures "" image_file.cpp picture_input.cpp sound_input.cpp)
add_command_part(labels -O1 labels.cpp label_table.cpp text_table.cpp)
add_command_part(stb -w stb.cpp)
add_command_part(models -O1 models.cpp eval.cpp report.cpp)
add_command_part(tools -O0 bench.cpp cfg.cpp export.cpp inspect.cpp isas.cpp lower.cpp signals.cpp stream.cpp)
add_command_part(grammar -O0 main.cpp)

# Whatever the flags' names, they imply x86-64-v3 if they define these macros.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  try_compile(needs_x86_64_v3
    SOURCE_FROM_CONTENT level.cpp "int main() { return __x86_64__ + __AVX2__ + __FMA__ + __BMI2__; }"
    COMPILE_DEFINITIONS ${arch_flags} NO_CACHE)
endif()
if(needs_x86_64_v3)
  add_library(cli-cpu-check OBJECT cpu_check.cpp)
  target_compile_options(cli-cpu-check PRIVATE -march=x86-64 -mno-avx)
  target_link_libraries(requant-cli PRIVATE cli-cpu-check)
endif()

if(REQUANT_INSTALL)
  install(TARGETS requant-cli COMPONENT command)
  if(PROJECT_IS_TOP_LEVEL)
    include(packages.cmake)
  endif()
endif()

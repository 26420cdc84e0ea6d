requant_dependency(CLI11 CLI11::CLI11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz include)

# stb installs no package file.
find_path(STB_INCLUDE_DIR stb_image_resize.h PATH_SUFFIXES stb)
if(STB_INCLUDE_DIR)
  add_library(requant::stb INTERFACE IMPORTED)
  target_include_directories(requant::stb INTERFACE ${STB_INCLUDE_DIR})
else()
  requant_fetch_headers(requant::stb https://github.com/nothings/stb/archive/8b5f1f3.tar.gz .)
endif()

add_executable(requant-cli)
set_target_properties(requant-cli PROPERTIES OUTPUT_NAME requant)
target_link_libraries(requant-cli PRIVATE requant-operators)

# Sources that include the same headers are compiled as one, since that is where their time goes.
function(add_command_part name options)
  add_library(cli-${name} OBJECT ${ARGN})
  set_target_properties(cli-${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 OPTIMIZE_DEPENDENCIES ON)
  target_compile_options(cli-${name} PRIVATE ${options})
  target_link_libraries(cli-${name} PRIVATE requant-operators CLI11::CLI11 requant::stb)
  target_sources(requant-cli PRIVATE $<TARGET_OBJECTS:cli-${name}>)
endfunction()

# The linker keeps the first copy of an inline function, so the most optimised parts come first. The later ones run
# once, and optimising them fully would only multiply their time to compile.
add_command_part(quantizing "" quantize.cpp calibrate.cpp budget.cpp refinements.cpp finetune.cpp data.cpp run.cpp)
add_command_part(pictures "" image_file.cpp image_folder.cpp)
add_command_part(stb -w stb.cpp)
add_command_part(models -O1 models.cpp eval.cpp report.cpp)
add_command_part(tools -O0 bench.cpp cfg.cpp export.cpp inspect.cpp isas.cpp lower.cpp stream.cpp)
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

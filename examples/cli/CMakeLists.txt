requant_dependency(CLI11 CLI11::CLI11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz include)

# stb installs no package file.
find_path(STB_INCLUDE_DIR stb_image_resize.h PATH_SUFFIXES stb)
if(STB_INCLUDE_DIR)
  add_library(requant::stb INTERFACE IMPORTED)
  target_include_directories(requant::stb INTERFACE ${STB_INCLUDE_DIR})
else()
  requant_fetch_headers(requant::stb https://github.com/nothings/stb/archive/8b5f1f3.tar.gz .)
endif()

# The linker keeps the first copy of an inline function, so the files that run models come first. The rest run once,
# and optimising them fully would only multiply their time to compile.
add_executable(requant-cli
  quantize.cpp calibrate.cpp refinements.cpp run.cpp data.cpp image_file.cpp image_folder.cpp stb.cpp
  budget.cpp eval.cpp models.cpp report.cpp
  bench.cpp export.cpp finetune.cpp inspect.cpp isas.cpp stream.cpp main.cpp)
set_source_files_properties(budget.cpp eval.cpp models.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(bench.cpp export.cpp finetune.cpp inspect.cpp isas.cpp stream.cpp main.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(stb.cpp PROPERTIES COMPILE_OPTIONS -w)

set_target_properties(requant-cli PROPERTIES OUTPUT_NAME requant)
target_link_libraries(requant-cli PRIVATE requant-operators CLI11::CLI11 requant::stb)

# The compiled library: the definitions that REQUANT_SEPARATE_COMPILATION leaves out of a program's own files.
include(kernels.cmake)

# None of these files has flags for a CPU, so any of them may give the linker its copy of an inline function.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(requant-objects OBJECT ${sources})
set_target_properties(requant-objects PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
target_compile_definitions(requant-objects PRIVATE REQUANT_SEPARATE_COMPILATION)
target_compile_options(requant-objects PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang>:-fno-semantic-interposition>)
target_link_libraries(requant-objects PRIVATE requant requant-zlib requant-strict)

# What runs once for a model is optimised less, which saves much of the time to compile. The hot loops are elsewhere.
if(NOT MSVC AND CMAKE_BUILD_TYPE STREQUAL Release)
  set_source_files_properties(analysis.cpp evaluate.cpp files.cpp lowering.cpp model_files.cpp onnx_reader.cpp passes.cpp
    quantize.cpp targets.cpp PROPERTIES COMPILE_OPTIONS -O1)
  set_source_files_properties(builtin_operators.cpp compass_job.cpp compass_reader.cpp compass_writer.cpp
    onnx_import_rules.cpp writers.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()

function(add_compiled_library name type)
  add_library(requant-${name} ${type} $<TARGET_OBJECTS:requant-objects>)
  add_library(requant::${name} ALIAS requant-${name})
  add_kernel_tables(requant-${name})
  set_target_properties(requant-${name} PROPERTIES EXPORT_NAME ${name} WINDOWS_EXPORT_ALL_SYMBOLS ON)
  target_compile_definitions(requant-${name} INTERFACE REQUANT_SEPARATE_COMPILATION)
  target_link_libraries(requant-${name} PUBLIC requant-runtime PRIVATE ZLIB::ZLIB)
endfunction()

add_compiled_library(compiled STATIC)
add_compiled_library(compiled_shared SHARED)
set_target_properties(requant-compiled_shared PROPERTIES OUTPUT_NAME requant-compiled-shared SOVERSION ${PROJECT_VERSION})

if(REQUANT_INSTALL)
  install(TARGETS requant-compiled requant-compiled_shared EXPORT requant-compiled-targets COMPONENT library)
  install(EXPORT requant-compiled-targets NAMESPACE requant:: DESTINATION ${config_dir} COMPONENT library)
  file(RELATIVE_PATH library_dir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
  requant_install_pc_file(requant-compiled requant/requant_full.hpp "${kernel_needs} zlib"
    CFLAGS -DREQUANT_SEPARATE_COMPILATION LIBS "-L\${prefix}/${library_dir} -lrequant-compiled -pthread")
endif()

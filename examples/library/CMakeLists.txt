# The compiled library: the definitions that REQUANT_SEPARATE_COMPILATION leaves out of a program's own files.
include(kernels.cmake)

# The sources of a part are compiled as one, since each would spend a third of its time on what they share. A part takes
# under a minute, so an edit rebuilds quickly. What runs once for a model is optimised less than the rest.
#
# No part has flags for a CPU, so any of them may give the linker its copy of an inline function.
function(add_part name optimisation)
  set(part requant-part-${name})
  add_library(${part} OBJECT ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${name})
  set_target_properties(${part} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
  target_compile_definitions(${part} PRIVATE REQUANT_SEPARATE_COMPILATION)
  target_compile_options(${part} PRIVATE
    $<$<CXX_COMPILER_ID:GNU,Clang>:-fno-semantic-interposition -ffp-contract=off $<$<CONFIG:Release>:${optimisation}>>)
  target_link_libraries(${part} PRIVATE requant requant-zlib requant-strict)
  set_property(GLOBAL APPEND PROPERTY REQUANT_PARTS ${part})
endfunction()

# The most optimised come first, since the linker keeps the first copy that it meets.
add_part(runtime -O2 runtime.cpp builtin_operators.cpp ops_movement.cpp ops_reduction.cpp ops_vision.cpp)
add_part(layers -O2 ops_arithmetic.cpp ops_linear.cpp ops_pooling.cpp ops_recurrent.cpp)
add_part(calibration -O2 calibrate.cpp refine.cpp learned.cpp matrices.cpp)
add_part(quantizer -O1 analysis.cpp passes.cpp files.cpp onnx_reader.cpp evaluate.cpp quantize.cpp)
add_part(formats -O0 onnx_import_rules.cpp writers.cpp compass_reader.cpp compass_writer.cpp compass_job.cpp)
add_part(devices -O0 model_files.cpp lowering.cpp targets.cpp
  tflite_reader.cpp tflite_writer.cpp circle_writer.cpp tosa.cpp akida.cpp cpp_writer.cpp)

function(add_compiled_library name type)
  get_property(objects GLOBAL PROPERTY REQUANT_PARTS)
  list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
  add_library(requant-${name} ${type} ${objects})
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

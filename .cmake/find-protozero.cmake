# Makes requant::protozero if protozero, which has no package file, is installed.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
if(PROTOZERO_INCLUDE_DIR AND NOT TARGET requant::protozero)
  add_library(requant::protozero INTERFACE IMPORTED)
  target_include_directories(requant::protozero INTERFACE ${PROTOZERO_INCLUDE_DIR})
endif()

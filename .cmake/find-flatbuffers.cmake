# Makes requant::flatbuffers if its headers are installed. Its own package would also link a library that is not needed.
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/verifier.h)
if(FLATBUFFERS_INCLUDE_DIR AND NOT TARGET requant::flatbuffers)
  add_library(requant::flatbuffers INTERFACE IMPORTED)
  target_include_directories(requant::flatbuffers INTERFACE ${FLATBUFFERS_INCLUDE_DIR})
endif()

# The library's dependencies: an installed copy if there is one, else a download. All are header-only but zlib.
include(FetchContent)

# Makes `target` an interface library over the folder `include_dir` of a source archive of Debian 13. Debian's signed
# index lists the same hashes, and the archives move to the second address when the release ends.
function(requant_fetch_headers target include_dir archive sha256)
  string(MAKE_C_IDENTIFIER ${target} name)
  string(TOLOWER ${name} name)
  message(STATUS "requant: ${target} is not installed; fetching ${archive}")
  FetchContent_Declare(${name}
    URL https://deb.debian.org/debian/pool/main/${archive} https://archive.debian.org/debian/pool/main/${archive}
    URL_HASH SHA256=${sha256} DOWNLOAD_EXTRACT_TIMESTAMP ON SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(${name})
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${${name}_SOURCE_DIR}/${include_dir})
  set_property(GLOBAL APPEND PROPERTY REQUANT_FETCHED ${target})
endfunction()

function(requant_dependency package target include_dir archive sha256)
  if(NOT TARGET ${target})
    find_package(${package} QUIET ${ARGN})
  endif()
  if(NOT TARGET ${target})
    requant_fetch_headers(${target} ${include_dir} ${archive} ${sha256})
  endif()
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/uses-xsimd.cmake)
if(REQUANT_USES_XSIMD)
  requant_dependency(xsimd xsimd include
    x/xsimd/xsimd_13.2.0.orig.tar.gz edd8cd3d548c185adc70321c53c36df41abe64c1fe2c67bc6d93c3ecda82447a)
  include(${CMAKE_CURRENT_LIST_DIR}/mend-xsimd.cmake)
endif()

if(REQUANT_KERNELS_ONLY)
  return()
endif()

find_package(Threads QUIET) # a bare-metal target has none, and only thread_pool needs them

requant_dependency(Boost Boost::headers libs/hana/include
  b/boost1.83/boost1.83_1.83.0.orig.tar.xz 404df4b4072fc7f2d4483d4fc2d61ff6f554dd80c9a812652684d5952e881c91 CONFIG)

if(REQUANT_RUNTIME_ONLY)
  return()
endif()

requant_dependency(Eigen3 Eigen3::Eigen .
  e/eigen3/eigen3_3.4.0.orig.tar.bz2 b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626 CONFIG)
requant_dependency(nlohmann_json nlohmann_json::nlohmann_json single_include
  n/nlohmann-json3/nlohmann-json3_3.11.3.orig.tar.gz 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)

include(${CMAKE_CURRENT_LIST_DIR}/find-protozero.cmake)
if(NOT TARGET requant::protozero)
  requant_fetch_headers(requant::protozero include
    p/protozero/protozero_1.8.1.orig.tar.gz 6c7a896f1dc08435e8cd4f3780ff688cd0bfce6890599b755f6f3cb36398dc25)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/find-flatbuffers.cmake)
if(NOT TARGET requant::flatbuffers)
  requant_fetch_headers(requant::flatbuffers include
    f/flatbuffers/flatbuffers_23.5.26+dfsg.orig.tar.xz 0d309fd2c47bbbebd450e68d1419c336d53d1b8f5ce47e1f1f7f28f452fc6f3b)
endif()

find_package(ZLIB QUIET)

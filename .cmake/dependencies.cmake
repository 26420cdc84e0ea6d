# The library's dependencies: an installed copy if there is one, else a download. All are header-only but zlib.
include(FetchContent)

# Makes `target` an interface library over the folder `include_dir` of the archive at `url`.
function(requant_fetch_headers target url include_dir)
  string(MAKE_C_IDENTIFIER ${target} name)
  string(TOLOWER ${name} name)
  message(STATUS "requant: ${target} is not installed; fetching ${url}")
  FetchContent_Declare(${name} URL ${url} DOWNLOAD_EXTRACT_TIMESTAMP ON SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(${name})
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${${name}_SOURCE_DIR}/${include_dir})
  set_property(GLOBAL APPEND PROPERTY REQUANT_FETCHED ${target})
endfunction()

function(requant_dependency package target url include_dir)
  if(NOT TARGET ${target})
    find_package(${package} QUIET ${ARGN})
  endif()
  if(NOT TARGET ${target})
    requant_fetch_headers(${target} ${url} ${include_dir})
  endif()
endfunction()

find_package(Threads QUIET) # a bare-metal target has none, and only thread_pool needs them

requant_dependency(xsimd xsimd https://github.com/xtensor-stack/xsimd/archive/refs/tags/13.2.0.tar.gz include)
include(${CMAKE_CURRENT_LIST_DIR}/mend-xsimd.cmake)
requant_dependency(Boost Boost::headers
  https://archives.boost.io/release/1.83.0/source/boost_1_83_0.tar.bz2 . CONFIG)

if(REQUANT_RUNTIME_ONLY)
  return()
endif()

requant_dependency(Eigen3 Eigen3::Eigen https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz . CONFIG)
requant_dependency(nlohmann_json nlohmann_json::nlohmann_json
  https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz single_include)

include(${CMAKE_CURRENT_LIST_DIR}/find-protozero.cmake)
if(NOT TARGET requant::protozero)
  requant_fetch_headers(requant::protozero https://github.com/mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz include)
endif()

find_package(ZLIB QUIET)

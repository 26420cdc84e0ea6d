# The .tar.gz and the .deb that cpack makes: the command, and all else that is installed.
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_VENDOR requant)
set(CPACK_PACKAGE_CONTACT "requant maintainers" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
string(TOLOWER "requant-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" CPACK_PACKAGE_FILE_NAME)

set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "requant turns a float neural network into an integer-only one and runs it.
This package has the command, and the C++20 library as headers and compiled.")
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The headers need these, and the command does not.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
  "libxsimd-dev (>= 8), libboost-dev, libprotozero-dev, libflatbuffers-dev, \
libeigen3-dev, nlohmann-json3-dev, zlib1g-dev")

set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)

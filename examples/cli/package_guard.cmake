# cpack runs this before it makes each package.
if(CPACK_REQUANT_FLAGS MATCHES "-m(arch|cpu)=native" AND NOT REQUANT_ALLOW_NATIVE)
  message(FATAL_ERROR "This build is for this machine's CPU, and may crash on others. examples/cli/make_packages.sh "
    "makes packages to hand out; 'cpack -D REQUANT_ALLOW_NATIVE=ON' packs this build all the same.")
endif()

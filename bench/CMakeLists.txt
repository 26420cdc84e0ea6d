# Each source file here is one Google Benchmark program, bin/bench-NAME.
find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench-${name} ${source})
  target_link_libraries(bench-${name} PRIVATE requant-program benchmark::benchmark_main)
endforeach()

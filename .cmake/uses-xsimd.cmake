# Sets REQUANT_USES_XSIMD if there are vector kernels for the compiler's CPU. The condition is that of simd/arch.hpp.
include(CheckCXXSourceCompiles)
set(_requant_try_type ${CMAKE_TRY_COMPILE_TARGET_TYPE})
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY) # a bare-metal program does not link without its board's files
check_cxx_source_compiles([[
#if !defined(__SSE2__) && !defined(_M_X64) && !defined(__aarch64__)
#error "no vector kernels"
#endif
]] REQUANT_USES_XSIMD)
set(CMAKE_TRY_COMPILE_TARGET_TYPE ${_requant_try_type})

// Whether the standard library has threads. It has none on bare metal, nor in the "win32" build of MinGW's GCC 12.
#pragma once

#include <version>

#if defined(__STDCPP_THREADS__) && (!defined(__GLIBCXX__) || defined(_GLIBCXX_HAS_GTHREADS))
#define REQUANT_HAS_STD_THREADS
#endif

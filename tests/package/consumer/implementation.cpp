// With separate compilation, the one source file that holds the library's definitions.
#define REQUANT_IMPLEMENTATION
#include <requant/requant_full.hpp>

// The flatbuffers library, which only .tflite, .circle and .tosa files need. A program compiles without it.
#pragma once

#if __has_include(<flatbuffers/flatbuffers.h>)
#include <flatbuffers/flatbuffers.h>
#define REQUANT_HAS_FLATBUFFERS
#endif

#include <requant/core/error.hpp>

namespace requant::detail {

[[noreturn]] inline void fail_without_flatbuffers() {
  fail("this format needs the headers of flatbuffers, and the program was compiled without them");
}

}  // namespace requant::detail

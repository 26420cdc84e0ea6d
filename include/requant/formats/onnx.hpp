// ONNX files. docs/onnx.md says what is supported.
#pragma once

#include <requant/formats/onnx/read.hpp>
#include <requant/formats/onnx/write.hpp>

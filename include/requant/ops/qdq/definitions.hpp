// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/qdq/conv_integer.hpp>
#include <requant/ops/qdq/linear_quantization.hpp>

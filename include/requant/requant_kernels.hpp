// Kernels, schemes and tables: no graph, no heap and no exception. Needs xsimd.
#pragma once

#include <requant/core/dtype.hpp>
#include <requant/core/packed.hpp>
#include <requant/core/qint.hpp>
#include <requant/core/small_float.hpp>
#include <requant/kernels/add.hpp>
#include <requant/kernels/convolution.hpp>
#include <requant/kernels/divide.hpp>
#include <requant/kernels/float_convolution.hpp>
#include <requant/kernels/float_normalise.hpp>
#include <requant/kernels/float_softmax.hpp>
#include <requant/kernels/lookup.hpp>
#include <requant/kernels/multiply.hpp>
#include <requant/kernels/normalise.hpp>
#include <requant/kernels/pooling.hpp>
#include <requant/kernels/quantize.hpp>
#include <requant/kernels/requantize.hpp>
#include <requant/kernels/schemes.hpp>
#include <requant/kernels/softmax.hpp>
#include <requant/kernels/strided_copy.hpp>
#include <requant/kernels/table_softmax.hpp>
#include <requant/kernels/unpacked_convolution.hpp>
#include <requant/quant/arithmetic.hpp>
#include <requant/quant/math.hpp>
#include <requant/quant/scheme.hpp>
#include <requant/quant/table.hpp>

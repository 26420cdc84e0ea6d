// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/linear/conv.hpp>
#include <requant/ops/linear/conv_transpose.hpp>
#include <requant/ops/linear/matmul.hpp>
#include <requant/ops/linear/streaming.hpp>
#include <requant/ops/linear/target_layers.hpp>

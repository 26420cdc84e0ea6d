// Those kernels of the set REQUANT_SET that use its dot products. choice.cpp takes the others from the set that it
// extends.
#include <requant/kernels/table/dense.ipp>

#include "kernel_table.hpp"

using requant::detail::dense_kernels;
using requant::detail::kernel_table;
using requant::detail::product_kernels;

extern "C" constexpr kernel_table REQUANT_TABLE =
    kernel_table::with_only<requant::REQUANT_SET, dense_kernels, product_kernels>();

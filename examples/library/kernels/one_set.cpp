// The kernels of the set REQUANT_SET, compiled with its flags. The table is constant data, so nothing here runs until
// it is chosen.
#include <requant/kernels/table/bytes.ipp>
#include <requant/kernels/table/conversion.ipp>
#include <requant/kernels/table/dense.ipp>
#include <requant/kernels/table/elementwise.ipp>
#include <requant/kernels/table/float_dense.ipp>
#include <requant/kernels/table/gates.ipp>
#include <requant/kernels/table/pooling.ipp>
#include <requant/kernels/table/rows.ipp>
#include <requant/kernels/table/statistics.ipp>
#include <requant/kernels/table/vectors.ipp>
#include <requant/kernels/table/wide.ipp>

#include "kernel_table.hpp"

using requant::detail::kernel_table;

extern "C" constexpr kernel_table REQUANT_TABLE = kernel_table::of<requant::REQUANT_SET>();

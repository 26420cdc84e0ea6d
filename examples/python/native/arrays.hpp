// Between arrays and tensors. All of it needs the interpreter's lock.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

#include <requant/graph/tensor.hpp>

namespace binding {

namespace nb = nanobind;

using array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// Refers to the array's elements, so it must not outlive the array, nor be written to.
requant::tensor view_of(const array& given);

requant::tensor copy_of(const array& given);

/// NumPy arrays that take the tensors' elements over. NumPy has no bfloat16, so that becomes float32.
nb::list arrays_of(std::vector<requant::tensor> tensors);

}  // namespace binding

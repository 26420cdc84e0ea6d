// The float kernel of a node's convolution or matrix product.
#pragma once

#include <requant/graph/plan_context.hpp>
#include <requant/kernels/table/float_dense.hpp>

namespace requant::detail {

/// A node that is held to `scalar` for the sake of its bits still gets the plan's vectors, with those bits.
REQUANT_LAZY float_layer float_kernel_for(const plan_context& context, const convolution_shape& geometry,
                                          float_clamp limits = {}) {
  const isa set = context.plan_instruction_set();
  const auto& section = kernels_for<float_dense_kernels>(set);
  if (context.instruction_set() == set) return section.choose(geometry, limits);
  return section.choose_with_scalar_bits(geometry, limits);
}

}  // namespace requant::detail

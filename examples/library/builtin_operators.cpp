// Joins the groups of operators. It stands for runtime/builtin.ipp, which would compile them all in one file.
#include <requant/runtime/builtin.hpp>

#include "operator_groups.hpp"

const requant::registry& requant::builtin_operators() {
  static const registry operators = [] {
    registry all;
    detail::add_arithmetic_group(all);
    detail::add_linear_group(all);
    detail::add_movement_group(all);
    detail::add_pooling_group(all);
    detail::add_recurrent_group(all);
    detail::add_reduction_group(all);
    detail::add_vision_group(all);
    return all;
  }();
  return operators;
}

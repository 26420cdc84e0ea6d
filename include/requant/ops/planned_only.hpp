// The base of the operators that leave nothing to run.
#pragma once

#include <requant/graph/operator.hpp>

namespace requant::detail {

/// An operator whose shape rule gives its outputs outright.
struct planned_only {
  using signatures = forms<signature<any_type>>;

  step prepare(auto, plan_context&) const {
    return [](const frame&) {};
  }
};

}  // namespace requant::detail

// From a graph and concrete input shapes to a program.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include <requant/runtime/program.hpp>

namespace requant::detail {

REQUANT_API std::shared_ptr<const program> plan_region(const region& part, std::vector<operand> inputs,
                                                       const planning_settings& settings);

/// Refuses a shape that the input's declaration rules out.
REQUANT_API void check_input_shape(const value& input, const shape& given);

/// Plans a whole graph, whose inputs must allow these shapes.
REQUANT_API std::shared_ptr<const program> plan_graph(const std::shared_ptr<const graph>& model,
                                                      std::span<const shape> input_shapes,
                                                      const planning_settings& settings);

/// Refuses a graph whose structure is broken.
REQUANT_API std::shared_ptr<const graph> share_checked(graph model);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/planner.ipp>
#endif

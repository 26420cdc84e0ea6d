// What the table of refinements says of each.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <requant/quantize/calibrate/method_parameters.hpp>
#include <requant/quantize/refine/refinement_job.hpp>

namespace requant::detail {

struct refinement_method {
  std::string_view name;
  refinement_stage stage;
  std::vector<method_parameter> parameters;
  void (*apply)(refinement_job& job, std::span<const double> numbers);  ///< gets a number for every parameter
};

}  // namespace requant::detail

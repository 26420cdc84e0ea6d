// What a requant_model is.
#pragma once

#include "cli/calls.hpp"
#include "conversions.hpp"

struct requant_model {
  explicit requant_model(cli::held_model given);

  cli::held_model held;
  c_interface::tensor_infos inputs;
  c_interface::tensor_infos outputs;
};
